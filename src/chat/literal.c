// Reads and writes values in the spellings that models use. Reading is linear and goes straight to JSON text, so that
// no number is rounded or refused for its size.
#include "chat/literal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "jinja/jinja.h"

#define GEMMA_QUOTE "<|\"|>"

enum { DEPTH_LIMIT = 256 }; // far above the deepest schema, and far below what the stack holds

static char peek(const struct cursor *cursor) {
    return cursor->at < cursor->text.size ? cursor->text.data[cursor->at] : '\0';
}

void literal_quote(struct text raw, struct buffer *json) {
    struct buffer valid = {0};
    utf8_append_repaired(&valid, raw, true);
    json_t *string = json_stringn_nocheck(buffer_text(&valid).data, valid.size);
    jinja_write_json(string, json);
    json_decref(string);
    buffer_free(&valid);
}

static bool read_hex(struct cursor *cursor, size_t digits, uint32_t *value) {
    char hex[9] = {0};
    for (size_t i = 0; i < digits; i++, cursor->at++) {
        hex[i] = peek(cursor);
        if (!isxdigit((unsigned char)hex[i]))
            return false;
    }
    *value = (uint32_t)strtoul(hex, NULL, 16);
    return true;
}

static bool read_code_point(struct cursor *cursor, size_t digits, struct buffer *raw) {
    uint32_t point = 0, low = 0;
    if (!read_hex(cursor, digits, &point))
        return false;
    struct cursor pair = *cursor;
    if (point >> 10 == 0xD800 >> 10 && cursor_take(&pair, "\\u") && read_hex(&pair, 4, &low) &&
        low >> 10 == 0xDC00 >> 10) {
        point = 0x10000 + ((point & 0x3FF) << 10) + (low & 0x3FF);
        *cursor = pair;
    }
    utf8_append(raw, point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF) ? 0xFFFD : point);
    return true;
}

// After a backslash. One that escapes nothing stays, as in Python.
static bool read_escape(struct cursor *cursor, struct buffer *raw) {
    static const char names[] = "\"'\\/bfnrt", meanings[] = "\"'\\/\b\f\n\r\t";
    char name = peek(cursor);
    size_t digits = name == 'x' ? 2 : name == 'u' ? 4 : name == 'U' ? 8 : 0;
    const char *known = name ? strchr(names, name) : NULL;
    cursor->at += digits || known;
    if (digits)
        return read_code_point(cursor, digits, raw);
    buffer_append(raw, known ? &meanings[known - names] : "\\", 1);
    return true;
}

// Some templates write Python strings without escapes, so an apostrophe ends one only where a value can end.
static bool closes_string(struct cursor cursor, char quote) {
    if (quote == '"')
        return true;
    cursor_skip_blanks(&cursor);
    return strchr(",:)]}", peek(&cursor)) != NULL;
}

static bool read_quoted(struct cursor *cursor, struct buffer *json) {
    char quote = cursor->text.data[cursor->at++];
    struct buffer raw = {0};
    bool ok = true, closed = false;
    while (ok && !closed && cursor->at < cursor->text.size) {
        char byte = cursor->text.data[cursor->at++];
        if (byte == quote && closes_string(*cursor, quote))
            closed = true;
        else if (byte == '\\')
            ok = read_escape(cursor, &raw);
        else
            buffer_append_byte(&raw, byte);
    }
    if (closed)
        literal_quote(buffer_text(&raw), json);
    buffer_free(&raw);
    return closed;
}

// Reads a string with no escapes, and stops before `delimiter`.
static bool read_until(struct cursor *cursor, struct text delimiter, struct buffer *json) {
    size_t end = text_find(cursor->text, delimiter, cursor->at);
    if (end == TEXT_NOT_FOUND)
        return false;
    literal_quote(text_slice(cursor->text, cursor->at, end), json);
    cursor->at = end;
    return true;
}

static bool starts_string(const struct cursor *cursor) {
    return peek(cursor) == '"' || peek(cursor) == '\'' || text_starts_with(cursor_rest(cursor), TEXT(GEMMA_QUOTE));
}

static bool read_string(struct cursor *cursor, struct buffer *json) {
    if (cursor_take(cursor, GEMMA_QUOTE))
        return read_until(cursor, TEXT(GEMMA_QUOTE), json) && cursor_take(cursor, GEMMA_QUOTE);
    return read_quoted(cursor, json);
}

static bool read_digits(struct cursor *cursor) {
    size_t from = cursor->at;
    while (isdigit((unsigned char)peek(cursor)))
        cursor->at++;
    return cursor->at > from;
}

static bool read_number(struct cursor *cursor, struct buffer *json) {
    size_t from = cursor->at;
    cursor_take(cursor, "-");
    if (!cursor_take(cursor, "0") && !read_digits(cursor))
        return false;
    if (cursor_take(cursor, ".") && !read_digits(cursor))
        return false;
    if (cursor_take(cursor, "e") || cursor_take(cursor, "E")) {
        cursor->at += peek(cursor) == '+' || peek(cursor) == '-';
        if (!read_digits(cursor))
            return false;
    }
    buffer_append_text(json, text_slice(cursor->text, from, cursor->at));
    return true;
}

static bool read_value(struct cursor *cursor, int depth, struct buffer *json);

static bool read_key(struct cursor *cursor, struct buffer *json) {
    if (!(starts_string(cursor) ? read_string(cursor, json) : read_until(cursor, TEXT(":"), json)))
        return false;
    buffer_append_string(json, ": ");
    cursor_skip_blanks(cursor);
    return cursor_take(cursor, ":");
}

static bool read_container(struct cursor *cursor, int depth, struct buffer *json) {
    bool object = peek(cursor) == '{';
    const char *close = object ? "}" : "]";
    buffer_append_byte(json, cursor->text.data[cursor->at++]);
    cursor_skip_blanks(cursor);
    for (bool first = true; !cursor_take(cursor, close); first = false) {
        if (!first && !cursor_take(cursor, ","))
            return false;
        buffer_append_string(json, first ? "" : ", ");
        cursor_skip_blanks(cursor);
        if ((object && !read_key(cursor, json)) || !read_value(cursor, depth + 1, json))
            return false;
        cursor_skip_blanks(cursor);
    }
    buffer_append_string(json, close);
    return true;
}

static const struct { const char *json, *python; } WORDS[] = {{"true", "True"}, {"false", "False"}, {"null", "None"}};

static bool read_value(struct cursor *cursor, int depth, struct buffer *json) {
    cursor_skip_blanks(cursor);
    if (peek(cursor) == '{' || peek(cursor) == '[')
        return depth < DEPTH_LIMIT && read_container(cursor, depth, json);
    if (starts_string(cursor))
        return read_string(cursor, json);
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (cursor_take(cursor, WORDS[i].json) || cursor_take(cursor, WORDS[i].python)) {
            buffer_append_string(json, WORDS[i].json);
            return true;
        }
    }
    return read_number(cursor, json);
}

bool literal_read(struct cursor *cursor, struct buffer *json) {
    return read_value(cursor, 0, json);
}

static void write_container(const json_t *value, enum schema_spelling spelling, struct buffer *out) {
    const char *comma = spelling == SPELLING_GEMMA ? "," : ", ", *separator = "", *key;
    json_t *item;
    buffer_append_string(out, json_is_object(value) ? "{" : "[");
    json_object_foreach((json_t *)value, key, item) {
        buffer_append_string(out, separator);
        json_t *name = json_string_nocheck(key);
        if (spelling == SPELLING_GEMMA)
            buffer_append_string(out, key);
        else
            jinja_write_json(name, out);
        json_decref(name);
        buffer_append_string(out, spelling == SPELLING_GEMMA ? ":" : ": ");
        literal_write(item, spelling, out);
        separator = comma;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        buffer_append_string(out, i ? comma : "");
        literal_write(json_array_get(value, i), spelling, out);
    }
    buffer_append_string(out, json_is_object(value) ? "}" : "]");
}

void literal_write(const json_t *value, enum schema_spelling spelling, struct buffer *out) {
    if (spelling != SPELLING_JSON && (json_is_object(value) || json_is_array(value))) {
        write_container(value, spelling, out);
    } else if (spelling == SPELLING_GEMMA && json_is_string(value)) {
        buffer_append_string(out, GEMMA_QUOTE);
        buffer_append(out, json_string_value(value), json_string_length(value));
        buffer_append_string(out, GEMMA_QUOTE);
    } else if (spelling == SPELLING_PYTHON && (json_is_boolean(value) || json_is_null(value))) {
        buffer_append_string(out, WORDS[json_is_null(value) ? 2 : json_is_false(value)].python);
    } else {
        jinja_write_json(value, out);
    }
}

const char *literal_type(const json_t *value) {
    static const char *const names[] = {
        [JSON_OBJECT] = "object", [JSON_ARRAY] = "array",  [JSON_STRING] = "string", [JSON_INTEGER] = "number",
        [JSON_REAL] = "number",   [JSON_TRUE] = "boolean", [JSON_FALSE] = "boolean", [JSON_NULL] = "null",
    };
    return names[json_typeof(value)];
}
