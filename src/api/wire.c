#include "api/wire.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

enum {
    MAX_DEPTH = 256,      // a schema nested 64 deep takes about 130 levels
    MAX_VALUES = 2000000, // jansson spends up to 300 bytes on each; the longest contexts hold a million tokens
    INT64_DIGITS = 19,
};

// No UTF-8 holds this byte, so a string that starts with it cannot come from a client.
#define VERBATIM_MARK "\xff"

struct scan {
    struct text body;
    struct buffer mended; // the body up to `copied`, with large integers made reals
    size_t copied;
};

// The offset of the quote that closes the string opened at `at`, or one at or past the end.
static size_t skip_string(struct text body, size_t at) {
    for (const char *quote; (quote = memchr(body.data + at + 1, '"', body.size - at - 1));) {
        size_t backslashes = 0;
        while (quote[-1 - (ptrdiff_t)backslashes] == '\\') // the opening quote ends this
            backslashes++;
        at = (size_t)(quote - body.data);
        if (backslashes % 2 == 0)
            return at;
    }
    return body.size;
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

// Schemas made from 64-bit unsigned types carry bounds that jansson refuses. Returns the number's last offset.
static size_t mend_number(struct scan *scan, size_t from) {
    size_t to = from;
    bool integer = true;
    for (; to < scan->body.size && scan->body.data[to] && strchr("0123456789.eE+-", scan->body.data[to]); to++)
        integer &= is_digit(scan->body.data[to]);
    const char *most = from > 0 && scan->body.data[from - 1] == '-' ? "9223372036854775808" : "9223372036854775807";
    size_t digits = to - from;
    if (integer && digits >= INT64_DIGITS &&
        (digits > INT64_DIGITS || memcmp(scan->body.data + from, most, INT64_DIGITS) > 0)) {
        buffer_append_text(&scan->mended, text_slice(scan->body, scan->copied, to));
        buffer_append_string(&scan->mended, ".0");
        scan->copied = to;
    }
    return to - 1;
}

static bool scan_body(struct scan *scan, struct error *error) {
    int depth = 0;
    int values = 0;
    for (size_t at = 0; at < scan->body.size; at++) {
        char byte = scan->body.data[at];
        bool opens = byte == '[' || byte == '{';
        if (byte == '"')
            at = skip_string(scan->body, at);
        else if (is_digit(byte))
            at = mend_number(scan, at);
        depth += opens - (byte == ']' || byte == '}');
        values += opens || byte == ',';
        if (depth > MAX_DEPTH)
            return fail(error, ERROR_INVALID, "the body is nested more than %d deep", MAX_DEPTH);
        if (values > MAX_VALUES)
            return fail(error, ERROR_INVALID, "the body holds more than %d values", MAX_VALUES);
    }
    return true;
}

static json_t *parse_object(struct text body, struct error *error) {
    json_error_t cause;
    json_t *value = json_loadb(body.data, body.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &cause);
    if (json_is_object(value))
        return value;
    if (value)
        fail(error, ERROR_INVALID, "the body must be a JSON object");
    else
        fail(error, ERROR_INVALID, "the body is not valid JSON: %s (line %d, column %d)", cause.text, cause.line,
             cause.column);
    json_decref(value);
    return NULL;
}

json_t *wire_read(struct text body, struct error *error) {
    const struct text byte_order_mark = TEXT("\xef\xbb\xbf");
    if (text_starts_with(body, byte_order_mark))
        body = text_slice(body, byte_order_mark.size, body.size);
    struct scan scan = {.body = body};
    json_t *value = NULL;
    if (scan_body(&scan, error)) {
        if (scan.copied > 0)
            buffer_append_text(&scan.mended, text_slice(body, scan.copied, body.size));
        value = parse_object(scan.copied > 0 ? buffer_text(&scan.mended) : body, error);
    }
    buffer_free(&scan.mended);
    return value;
}

static void write_escape(struct buffer *out, unsigned char byte) {
    if (byte == '"' || byte == '\\')
        buffer_printf(out, "\\%c", byte);
    else if (byte == '\n')
        buffer_append_string(out, "\\n");
    else
        buffer_printf(out, "\\u%04x", byte);
}

void wire_write_string(struct buffer *out, struct text text) {
    buffer_append_byte(out, '"');
    size_t from = 0;
    for (size_t at = 0; at < text.size; at++) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        utf8_append_repaired(out, text_slice(text, from, at), true);
        write_escape(out, byte);
        from = at + 1;
    }
    utf8_append_repaired(out, text_slice(text, from, text.size), true);
    buffer_append_byte(out, '"');
}

// A whole number gets ".0", so that a typed client reads a real.
static void write_digits(struct buffer *out, const char *digits) {
    buffer_append_string(out, digits);
    if (!strpbrk(digits, ".e"))
        buffer_append_string(out, ".0");
}

void wire_write_float(struct buffer *out, float value) {
    value = fminf(fmaxf(value, -FLT_MAX), FLT_MAX);
    char digits[32];
    int precision = FLT_DIG;
    do
        snprintf(digits, sizeof digits, "%.*g", precision, value);
    while (precision++ < FLT_DECIMAL_DIG && strtof(digits, NULL) != value);
    write_digits(out, digits);
}

static void write_real(struct buffer *out, double value) {
    char digits[32];
    int precision = DBL_DIG;
    do
        snprintf(digits, sizeof digits, "%.*g", precision, value);
    while (precision++ < DBL_DECIMAL_DIG && strtod(digits, NULL) != value);
    write_digits(out, digits);
}

static void write_value(struct buffer *out, json_t *value);

static void write_object(struct buffer *out, json_t *object) {
    const char *separator = "";
    const char *key;
    json_t *member;
    buffer_append_byte(out, '{');
    json_object_foreach(object, key, member) {
        buffer_append_string(out, separator);
        wire_write_string(out, text_of(key));
        buffer_append_byte(out, ':');
        write_value(out, member);
        separator = ",";
    }
    buffer_append_byte(out, '}');
}

static void write_array(struct buffer *out, json_t *array) {
    buffer_append_byte(out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0)
            buffer_append_byte(out, ',');
        write_value(out, json_array_get(array, i));
    }
    buffer_append_byte(out, ']');
}

static void write_value(struct buffer *out, json_t *value) {
    struct text string = wire_text(value);
    if (json_is_object(value))
        write_object(out, value);
    else if (json_is_array(value))
        write_array(out, value);
    else if (text_starts_with(string, TEXT(VERBATIM_MARK)))
        buffer_append_text(out, text_slice(string, 1, string.size));
    else if (json_is_string(value))
        wire_write_string(out, string);
    else if (json_is_integer(value))
        buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        write_real(out, json_real_value(value));
    else if (json_is_boolean(value))
        buffer_append_string(out, json_is_true(value) ? "true" : "false");
    else
        buffer_append_string(out, "null");
}

void wire_write(struct buffer *out, json_t *value) {
    write_value(out, value);
    json_decref(value);
}

static json_t *marked(const char *open, struct text json, const char *close) {
    struct buffer buffer = {0};
    buffer_printf(&buffer, VERBATIM_MARK "%s", open);
    buffer_append_text(&buffer, json);
    buffer_append_string(&buffer, close);
    json_t *string = json_stringn_nocheck(buffer.data, buffer.size);
    buffer_free(&buffer);
    return string;
}

json_t *wire_verbatim(struct text json) {
    return marked("", json, "");
}

json_t *wire_list(struct buffer *items) {
    json_t *list = marked("[", buffer_text(items), "]");
    buffer_free(items);
    return list;
}

struct text wire_text(const json_t *value) {
    return json_is_string(value) ? (struct text){json_string_value(value), json_string_length(value)} : TEXT("");
}
