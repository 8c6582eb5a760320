// The filters that convert or measure a single value.
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "jinja/builtins.h"

static struct value length(struct render *r, const struct call *call) {
    return jj_integer((int64_t)jj_length(r, call->self));
}

static struct value or_default(struct render *r, const struct call *call) {
    (void)r;
    if (call->self.type != TYPE_UNDEFINED && (!jj_truth(call->args[1]) || jj_truth(call->self)))
        return call->self;
    return call->args[0].type == TYPE_MISSING ? jj_string(TEXT("")) : call->args[0];
}

// The number as C's parsers want it: without white space or underscores. It is empty if it cannot be one.
static const char *plain_number(struct render *r, struct value string) {
    jj_spend(r, string.size + 16);
    struct text text = jj_strip_space(jj_text(string), SIDE_BOTH);
    char *copy = jj_alloc(r, text.size + 1, 1), *end = copy;
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '_' && i && i + 1 < text.size && isxdigit((unsigned char)text.data[i - 1]) &&
            isxdigit((unsigned char)text.data[i + 1]))
            continue;
        if (!isalnum((unsigned char)byte) && byte != '.' && byte != '+' && byte != '-')
            return "";
        *end++ = byte;
    }
    *end = '\0';
    return copy;
}

static bool read_real(struct render *r, struct value value, double *real) {
    jj_need_defined(r, value);
    if (jj_is_number(value))
        *real = jj_real(value);
    if (value.type != TYPE_STRING)
        return jj_is_number(value);
    const char *number = plain_number(r, value);
    char *end;
    *real = strtod(number, &end);
    return *number && !*end && !strpbrk(number, "xX");
}

static bool read_integer(struct render *r, struct value string, int64_t base, int64_t *integer) {
    const char *number = plain_number(r, string);
    if (base < 0 || base == 1 || base > 36)
        return false;
    int letter = number[0] == '0' ? tolower((unsigned char)number[1]) : 0;
    if ((letter == 'b' && (base == 0 || base == 2)) || (letter == 'o' && (base == 0 || base == 8))) {
        base = letter == 'b' ? 2 : 8;
        number += 2;
    }
    char *end;
    errno = 0;
    *integer = strtoll(number, &end, base == 0 && letter != 'x' && letter ? 10 : (int)base);
    return *number && !*end && !errno;
}

static struct value to_integer(struct render *r, const struct call *call) {
    int64_t integer;
    double real;
    if (jj_is_integer(call->self))
        return jj_integer(call->self.integer);
    if (call->self.type == TYPE_STRING && read_integer(r, call->self, jj_integer_or(r, call->args[1], 10), &integer))
        return jj_integer(integer);
    if (read_real(r, call->self, &real) && isfinite(real))
        return jj_whole(r, real);
    return call->args[0].type == TYPE_MISSING ? jj_integer(0) : call->args[0];
}

static struct value to_float(struct render *r, const struct call *call) {
    double real;
    if (read_real(r, call->self, &real))
        return jj_float(real);
    return call->args[0].type == TYPE_MISSING ? jj_float(0) : call->args[0];
}

static struct value absolute(struct render *r, const struct call *call) {
    return jj_operate(r, MULTIPLY, call->self, jj_integer(signbit(jj_need_real(r, call->self)) ? -1 : 1));
}

// Halves go to the even side of the exact binary value, which is what printf does too.
static double round_to(struct render *r, double real, int digits) {
    if (digits < 0)
        return nearbyint(real / pow(10, -digits)) * pow(10, -digits);
    size_t size = (size_t)snprintf(NULL, 0, "%.*f", digits, real) + 1;
    char *text = jj_alloc(r, size, 1);
    jj_spend(r, 16 * size);
    (void)snprintf(text, size, "%.*f", digits, real);
    return strtod(text, NULL);
}

static struct value round_number(struct render *r, const struct call *call) {
    enum { MOST_DIGITS = 308 }; // the largest power of ten in a double
    double real = jj_need_real(r, call->self);
    int64_t wanted = jj_integer_or(r, call->args[0], 0);
    int digits = (int)MAX(MIN(wanted, MOST_DIGITS), -MOST_DIGITS);
    struct text method = call->args[1].type == TYPE_MISSING ? TEXT("common") : jj_need_string(r, call->args[1]);
    double scale = pow(10, digits);
    if (text_equal(method, TEXT("ceil")))
        return jj_float(ceil(real * scale) / scale + 0.0); // adding zero drops the sign of a negative zero
    if (text_equal(method, TEXT("floor")))
        return jj_float(floor(real * scale) / scale + 0.0);
    if (!text_equal(method, TEXT("common")))
        jj_fail(r, "the method of 'round' must be common, ceil or floor");
    if (call->self.type == TYPE_FLOAT)
        return jj_float(round_to(r, real, digits));
    return digits < 0 ? jj_whole(r, round_to(r, real, digits)) : jj_integer(call->self.integer);
}

static struct value attribute(struct render *r, const struct call *call) {
    jj_spend(r, 16);
    struct methods methods = jj_methods_named(jj_need_string(r, call->args[0]));
    if (call->self.type == TYPE_DICT && !methods.dict)
        return jj_undefined(jj_text(call->args[0]));
    return jj_attribute(r, call->self, call->args[0], &methods);
}

static struct value from_json(struct render *r, const struct call *call) {
    struct text text = jj_need_string(r, call->self);
    // jansson's tree is on no heap of ours, so its largest possible size is reserved there.
    enum { TREE_BYTES_PER_BYTE = 100 };
    struct heap_mark mark = jj_mark(r);
    jj_alloc(r, MIN(text.size, r->limits.memory), TREE_BYTES_PER_BYTE);
    jj_rewind(r, mark);
    json_error_t error;
    r->parsed = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!r->parsed)
        jj_fail(r, "'from_json' got invalid JSON: %s", error.text);
    struct value value = jj_import(r, r->parsed);
    json_decref(r->parsed);
    r->parsed = NULL;
    return value;
}

const struct builtin jj_value_filters[] = {
    {.name = "length", .run = length},
    {.name = "count", .run = length},
    {"default", or_default, .parameters = {"default_value", "boolean"}},
    {"d", or_default, .parameters = {"default_value", "boolean"}},
    {"int", to_integer, .parameters = {"default", "base"}},
    {"float", to_float, .parameters = {"default"}},
    {.name = "abs", .run = absolute},
    {"round", round_number, .parameters = {"precision", "method"}},
    {"attr", attribute, {"name"}, .required = 1},
    {.name = "from_json", .run = from_json},
    {0},
};
