// Python's arithmetic operators. Integers have 64 bits, and a result that needs more is an error.
#include <math.h>
#include <string.h>

#include "jinja/value.h"

static bool power_overflows(int64_t base, int64_t exponent, int64_t *result) {
    for (*result = 1; exponent; exponent /= 2) {
        if (exponent % 2 && __builtin_mul_overflow(*result, base, result))
            return true;
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base))
            return true;
    }
    return false;
}

static bool overflows(enum operation operation, int64_t a, int64_t b, int64_t *result) {
    switch (operation) {
    case ADD:
        return __builtin_add_overflow(a, b, result);
    case SUBTRACT:
        return __builtin_sub_overflow(a, b, result);
    case MULTIPLY:
        return __builtin_mul_overflow(a, b, result);
    case POWER:
        return power_overflows(a, b, result);
    default:
        if (b == -1) // C's division of the lowest integer would trap
            return __builtin_mul_overflow(a, operation == MODULO ? 0 : -1, result);
        bool rounded_up = a % b && (a < 0) != (b < 0);
        *result = operation == MODULO ? a % b + (rounded_up ? b : 0) : a / b - rounded_up;
        return false;
    }
}

static double floor_divide(double a, double b, bool want_remainder) {
    double remainder = fmod(a, b), quotient = (a - remainder) / b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        remainder += b;
        quotient -= 1;
    }
    if (want_remainder)
        return remainder != 0 ? remainder : copysign(0, b);
    return quotient != 0 ? round(quotient) : copysign(0, a / b);
}

static double real_power(struct render *r, double a, double b) {
    double result = pow(a, b);
    if (!isfinite(result) && isfinite(a) && isfinite(b))
        jj_fail(r, "%g to the power of %g is out of range", a, b);
    return result;
}

static struct value calculate(struct render *r, enum operation operation, struct value a, struct value b) {
    double x = jj_real(a), y = jj_real(b);
    if (y == 0 && (operation == DIVIDE || operation == FLOOR_DIVIDE || operation == MODULO))
        jj_fail(r, "division by zero");
    if (jj_is_integer(a) && jj_is_integer(b) && operation != DIVIDE && (operation != POWER || y >= 0)) {
        int64_t result;
        if (overflows(operation, a.integer, b.integer, &result))
            jj_fail(r, "the result does not fit an integer of 64 bits");
        return jj_integer(result);
    }
    switch (operation) {
    case ADD:
        return jj_float(x + y);
    case SUBTRACT:
        return jj_float(x - y);
    case MULTIPLY:
        return jj_float(x * y);
    case DIVIDE:
        return jj_float(x / y);
    case POWER:
        return jj_float(real_power(r, x, y));
    default:
        return jj_float(floor_divide(x, y, operation == MODULO));
    }
}

static struct value add_strings(struct render *r, struct value a, struct value b) {
    bool markup = a.markup || b.markup;
    struct value parts[] = {markup ? jj_escape(r, a) : a, markup ? jj_escape(r, b) : b};
    struct value sum = jj_join_strings(r, parts, 2);
    sum.markup = markup;
    return sum;
}

static struct value repeat(struct render *r, struct value sequence, int64_t times) {
    if (sequence.type == TYPE_STRING) {
        size_t start = r->out->size;
        jj_write_repeated(r, jj_text(sequence), times);
        struct value string = jj_take(r, start);
        string.markup = sequence.markup;
        return string;
    }
    size_t count = sequence.list->count, total;
    if (__builtin_mul_overflow(count, MAX(times, 0), &total))
        total = SIZE_MAX;
    struct value list = jj_list(r, sequence.type, total);
    for (size_t at = 0; at < total; at += count)
        memcpy(list.list->items + at, sequence.list->items, count * sizeof sequence);
    return list;
}

static bool can_repeat(struct value sequence, struct value times) {
    return (sequence.type == TYPE_STRING || jj_is_array(sequence)) && jj_is_integer(times);
}

struct value jj_operate(struct render *r, enum operation operation, struct value a, struct value b) {
    static const char *const signs[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (jj_is_number(a) && jj_is_number(b))
        return calculate(r, operation, a, b);
    if (operation == ADD && a.type == TYPE_STRING && b.type == TYPE_STRING)
        return add_strings(r, a, b);
    if (operation == ADD && jj_is_array(a) && a.type == b.type)
        return jj_join_lists(r, a, b);
    if (operation == MULTIPLY && can_repeat(a, b))
        return repeat(r, a, b.integer);
    if (operation == MULTIPLY && can_repeat(b, a))
        return repeat(r, b, a.integer);
    if (operation == MODULO && a.type == TYPE_STRING)
        return jj_format_percent(r, a, b);
    jj_need_defined(r, a);
    jj_need_defined(r, b);
    jj_fail(r, "cannot apply %s to %s and %s", signs[operation], jj_type_name(a), jj_type_name(b));
}
