// Python's str and repr, and HTML escaping.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jinja/unicode.h"
#include "jinja/value.h"

// Holds any integer, escape or shortest float.
enum { NUMBER_BYTES = 32 };

static void print_integer(struct render *r, int64_t integer) {
    char digits[NUMBER_BYTES];
    (void)snprintf(digits, sizeof digits, "%" PRId64, integer);
    jj_spend(r, 8);
    jj_write(r, text_of(digits));
}

// The fewest digits that read back as `real`.
static void print_float(struct render *r, double real) {
    if (!isfinite(real)) {
        jj_write(r, text_of(isnan(real) ? "nan" : real < 0 ? "-inf" : "inf"));
        return;
    }
    char digits[NUMBER_BYTES];
    int decimals = -1;
    do {
        jj_spend(r, 32);
        (void)snprintf(digits, sizeof digits, "%.*e", ++decimals, real);
    } while (strtod(digits, NULL) != real);
    int exponent = (int)strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16) // where Python writes no exponent
        (void)snprintf(digits, sizeof digits, "%.*f", MAX(decimals - exponent, 1), real);
    jj_write(r, text_of(digits));
}

static void print_escape(struct render *r, uint32_t character) {
    char escape[NUMBER_BYTES];
    if (character == '\n' || character == '\r' || character == '\t')
        (void)snprintf(escape, sizeof escape, "\\%c", character == '\n' ? 'n' : character == '\r' ? 'r' : 't');
    else if (character >= ' ' && character < 0x7f)
        (void)snprintf(escape, sizeof escape, "\\%c", (int)character);
    else if (character <= 0xff)
        (void)snprintf(escape, sizeof escape, "\\x%02x", character);
    else
        (void)snprintf(escape, sizeof escape, character <= 0xffff ? "\\u%04x" : "\\U%08x", character);
    jj_spend(r, 8);
    jj_write(r, text_of(escape));
}

static void print_quoted(struct render *r, struct text text) {
    struct text quote =
        memchr(text.data, '\'', text.size) && !memchr(text.data, '"', text.size) ? TEXT("\"") : TEXT("'");
    jj_spend(r, text.size);
    jj_write(r, quote);
    size_t written = 0;
    for (size_t at = 0; at < text.size;) {
        size_t start = at;
        uint32_t character = jj_next_character(text, &at);
        if (character != (uint32_t)quote.data[0] && character != '\\' && jj_in_class(character, CLASS_PRINTABLE))
            continue;
        jj_write(r, text_slice(text, written, start));
        print_escape(r, character);
        written = at;
    }
    jj_write(r, text_slice(text, written, text.size));
    jj_write(r, quote);
}

static void print_items(struct render *r, const char *open, const struct list *list, const char *close) {
    jj_write(r, text_of(open));
    for (size_t i = 0; i < list->count; i++) {
        if (i)
            jj_write(r, TEXT(", "));
        jj_print_repr(r, list->items[i]);
    }
    jj_write(r, text_of(close));
}

static void print_entries(struct render *r, const char *open, const struct dict *dict, const char *close) {
    jj_write(r, text_of(open));
    for (size_t i = 0; i < dict->count; i++) {
        if (i)
            jj_write(r, TEXT(", "));
        jj_print_repr(r, dict->entries[i].key);
        jj_write(r, TEXT(": "));
        jj_print_repr(r, dict->entries[i].value);
    }
    jj_write(r, text_of(close));
}

static void print_range(struct render *r, const struct range *range) {
    struct value bounds[] = {jj_integer(range->start), jj_integer(range->stop), jj_integer(range->step)};
    print_items(r, "range(", &(struct list){.items = bounds, .count = range->step == 1 ? 2 : 3}, ")");
}

void jj_print_repr(struct render *r, struct value value) {
    jj_descend(r);
    switch (value.type) {
    case TYPE_NONE:
        jj_write(r, TEXT("None"));
        break;
    case TYPE_UNDEFINED:
        jj_write(r, TEXT("Undefined"));
        break;
    case TYPE_BOOLEAN:
        jj_write(r, value.integer ? TEXT("True") : TEXT("False"));
        break;
    case TYPE_INTEGER:
        print_integer(r, value.integer);
        break;
    case TYPE_FLOAT:
        print_float(r, value.real);
        break;
    case TYPE_STRING:
        jj_write(r, text_of(value.markup ? "Markup(" : ""));
        print_quoted(r, jj_text(value));
        jj_write(r, text_of(value.markup ? ")" : ""));
        break;
    case TYPE_LIST:
        print_items(r, "[", value.list, "]");
        break;
    case TYPE_TUPLE:
        print_items(r, "(", value.list, value.list->count == 1 ? ",)" : ")");
        break;
    case TYPE_VIEW:
        jj_write(r, text_of(value.list->view));
        print_items(r, "([", value.list, "])");
        break;
    case TYPE_RANGE:
        print_range(r, value.range);
        break;
    case TYPE_DICT:
        print_entries(r, "{", value.dict, "}");
        break;
    case TYPE_NAMESPACE:
        print_entries(r, "<Namespace {", value.dict, "}>");
        break;
    default: // Python shows an address for these
        jj_write(r, TEXT("<"));
        jj_write(r, text_of(jj_type_name(value)));
        jj_write(r, TEXT(">"));
    }
}

void jj_print(struct render *r, struct value value) {
    if (value.type == TYPE_STRING)
        jj_write(r, jj_text(value));
    else if (value.type != TYPE_UNDEFINED)
        jj_print_repr(r, value);
}

struct value jj_to_string(struct render *r, struct value value) {
    if (value.type == TYPE_STRING)
        return value;
    size_t start = r->out->size;
    jj_print(r, value);
    return jj_take(r, start);
}

struct value jj_escape(struct render *r, struct value value) {
    static const char *const entities[] = {
        ['"'] = "&#34;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;"};
    if (value.markup)
        return value;
    struct text text = jj_text(jj_to_string(r, value));
    size_t start = r->out->size, written = 0;
    jj_spend(r, text.size / 4);
    for (size_t at = 0; at < text.size; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte >= COUNT_OF(entities) || !entities[byte])
            continue;
        jj_write(r, text_slice(text, written, at));
        jj_write(r, text_of(entities[byte]));
        written = at + 1;
    }
    jj_write(r, text_slice(text, written, text.size));
    struct value escaped = jj_take(r, start);
    escaped.markup = true;
    return escaped;
}
