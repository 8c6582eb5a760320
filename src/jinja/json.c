// Writing JSON as Python's json.dumps does.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "jinja/unicode.h"
#include "jinja/value.h"

static void print_escape(struct render *r, uint32_t character) {
    static const char letters[] = {
        ['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f', ['\r'] = 'r', ['"'] = '"', ['\\'] = '\\'};
    if (character < sizeof letters && letters[character]) {
        jj_write(r, (struct text){(char[]){'\\', letters[character]}, 2});
    } else if (character > 0xffff) {
        print_escape(r, 0xd800 + ((character - 0x10000) >> 10));
        print_escape(r, 0xdc00 + (character & 0x3ff));
    } else {
        char escape[sizeof "\\uffff"];
        (void)snprintf(escape, sizeof escape, "\\u%04x", character);
        jj_spend(r, 8);
        jj_write(r, text_of(escape));
    }
}

static void print_string(struct render *r, struct text text, bool ascii) {
    jj_spend(r, text.size / 4);
    jj_write(r, TEXT("\""));
    unsigned highest_plain = ascii ? '~' : 0xff;
    size_t written = 0;
    for (size_t at = 0; at < text.size; at++) {
        unsigned byte = (unsigned char)text.data[at];
        if (byte >= ' ' && byte <= highest_plain && byte != '"' && byte != '\\')
            continue;
        size_t end = at;
        uint32_t character = jj_next_character(text, &end);
        if (character >= STRAY_BYTE)
            continue;
        jj_write(r, text_slice(text, written, at));
        print_escape(r, character);
        written = end;
        at = end - 1;
    }
    jj_write(r, text_slice(text, written, text.size));
    jj_write(r, TEXT("\""));
}

static void separate(struct render *r, const struct json_style *style, bool comma, int64_t depth) {
    if (comma)
        jj_write(r, style->comma);
    if (style->indent.data) {
        jj_write(r, TEXT("\n"));
        jj_write_repeated(r, style->indent, depth);
    }
}

static void print_array(struct render *r, const struct list *list, const struct json_style *style, int64_t depth) {
    jj_write(r, TEXT("["));
    for (size_t i = 0; i < list->count; i++) {
        separate(r, style, i > 0, depth + 1);
        jj_print_json(r, list->items[i], style, depth + 1);
    }
    if (list->count)
        separate(r, style, false, depth);
    jj_write(r, TEXT("]"));
}

static void print_key(struct render *r, const struct value *key, const struct json_style *style) {
    if (key->type == TYPE_STRING) {
        print_string(r, jj_text(*key), style->ascii);
    } else if (key->type == TYPE_NONE || jj_is_number(*key)) {
        jj_write(r, TEXT("\""));
        jj_print_json(r, *key, style, 0);
        jj_write(r, TEXT("\""));
    } else {
        jj_fail_type(r, "a key that JSON can hold", *key);
    }
    jj_write(r, style->colon);
}

static void print_object(struct render *r, const struct dict *dict, const struct json_style *style, int64_t depth) {
    struct entry *entries = dict->entries;
    if (style->sorted) {
        entries = memcpy(jj_alloc(r, dict->count, sizeof *entries), entries, dict->count * sizeof *entries);
        jj_sort(r, entries, dict->count, false);
    }
    jj_write(r, TEXT("{"));
    for (size_t i = 0; i < dict->count; i++) {
        separate(r, style, i > 0, depth + 1);
        print_key(r, &entries[i].key, style);
        jj_print_json(r, entries[i].value, style, depth + 1);
    }
    if (dict->count)
        separate(r, style, false, depth);
    jj_write(r, TEXT("}"));
}

void jj_print_json(struct render *r, struct value value, const struct json_style *style, int64_t depth) {
    jj_descend(r);
    if (value.type == TYPE_STRING)
        print_string(r, jj_text(value), style->ascii);
    else if (value.type == TYPE_DICT)
        print_object(r, value.dict, style, depth);
    else if (jj_is_array(value))
        print_array(r, value.list, style, depth);
    else if (value.type == TYPE_NONE)
        jj_write(r, TEXT("null"));
    else if (value.type == TYPE_BOOLEAN)
        jj_write(r, text_of(value.integer ? "true" : "false"));
    else if (value.type == TYPE_FLOAT && !isfinite(value.real))
        jj_write(r, text_of(isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity"));
    else if (jj_is_number(value))
        jj_print_repr(r, value);
    else
        jj_fail_type(r, "a value that JSON can hold", value);
}
