// Numbers. Each bound is an automaton that compares decimal digits exactly, and the rule is what all of them accept.
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "chat/schema_compiler.h"

// Parsers commonly hold integers in 64 bits, so nothing longer is written. Twenty decimals are past a double's reach.
#define INTEGER_SYNTAX "^(0|-?[1-9]\\d{0,18})$"
#define DECIMAL_SYNTAX "^(?!-0(\\.0*)?$)-?(0|[1-9]\\d{0,17})(\\.\\d{1,20})?$"
#define MANTISSA "[1-9] (\".\" [0-9]{1,20})? [eE]"
enum { DECIMALS = 20 };

struct bound {
    bool present, exclusive;
    long double value;
};

struct comparison {
    char digits[2 * DBL_MAX_10_EXP + 64]; // of the bound's magnitude, with no point
    int whole, decimals;                  // how many are before and after the point
    bool negative, exclusive;
    int side; // 1 if numbers must lie above the bound, -1 if below
};

struct comparison_state {
    int negative, in_decimals;
    int place; // digits read in this part, as far as they matter
    int order; // of the magnitudes so far
};

// Multiples of factor / 10^decimals.
struct multiple {
    long long factor;
    int decimals;
};

struct multiple_state {
    long long remainder;
    int decimals; // read so far, or -1 before the point
    int divisible;
};

static int precision_of(double number) {
    char text[32];
    int digits = 1;
    for (; digits < DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*e", digits - 1, number);
        if (strtod(text, NULL) == number)
            break;
    }
    return digits;
}

// The fewest decimals that give `number` back exactly.
static int decimals_of(double number) {
    char text[32];
    int digits = precision_of(number);
    snprintf(text, sizeof text, "%.*e", digits - 1, number);
    return MAX(digits - 1 - (int)strtol(strchr(text, 'e') + 1, NULL, 10), 0);
}

const char *real_literal(struct compiler *compiler, double number) {
    int decimals = decimals_of(number);
    if (decimals > DECIMALS || fabs(number) > 1e15)
        return gbnf_format(compiler->gbnf, "\"%.*e\"", precision_of(number) - 1, number);
    return gbnf_format(compiler->gbnf, "(\"%.*f\"%s)", decimals, number, decimals ? "" : " \".0\"?");
}

static void tighten(struct bound *bound, const json_t *number, bool exclusive, int side) {
    if (!json_is_number(number))
        return;
    long double value = json_is_real(number) ? json_real_value(number) : (long double)json_integer_value(number);
    if (!bound->present || side * value > side * bound->value || (value == bound->value && exclusive))
        *bound = (struct bound){true, exclusive, value};
}

static struct bound bound_of(const struct shape *shape, int side) {
    struct bound bound = {0};
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *exclusive = schema_keyword(shape->parts[i], side > 0 ? "exclusiveMinimum" : "exclusiveMaximum");
        tighten(&bound, schema_keyword(shape->parts[i], side > 0 ? "minimum" : "maximum"), json_is_true(exclusive),
                side);
        tighten(&bound, exclusive, true, side);
    }
    return bound;
}

bool number_fits(const struct shape *shape, long double number) {
    for (int side = -1; side <= 1; side += 2) {
        struct bound bound = bound_of(shape, side);
        if (bound.present && (side * number < side * bound.value || (number == bound.value && bound.exclusive)))
            return false;
    }
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *step = schema_keyword(shape->parts[i], "multipleOf");
        long double times = step ? number / json_number_value(step) : 0;
        if (fabsl(times - roundl(times)) > 4 * DBL_EPSILON * fabsl(times)) // 0.3 is a multiple of 0.1
            return false;
    }
    return true;
}

static int order_so_far(const struct comparison *bound, struct comparison_state state) {
    if (!state.in_decimals && state.place < bound->whole)
        return -1;
    return state.order;
}

static struct comparison_state after_digit(const struct comparison *bound, struct comparison_state state, int digit) {
    int size = state.in_decimals ? bound->decimals : bound->whole;
    int other = state.place < size ? bound->digits[state.place + (state.in_decimals ? bound->whole : 0)] : '0';
    if (!state.in_decimals && state.place == size)
        state.order = 1;
    else if (!state.order)
        state.order = (digit > other) - (digit < other);
    state.place = state.in_decimals && state.order ? 0 : MIN(state.place + 1, size);
    return state;
}

static bool visit_comparison(struct explorer *explorer, struct text name, void *context) {
    const struct comparison *bound = context;
    struct comparison_state state = *(const struct comparison_state *)name.data;
    int order = order_so_far(bound, state);
    struct comparison_state signed_state = {.negative = true};
    struct comparison_state decimal_state = {state.negative, true, 0, order};
    explorer_add_edge(explorer, '-', '-', BYTES_OF(signed_state));
    explorer_add_edge(explorer, '.', '.', BYTES_OF(decimal_state));
    for (int digit = '0'; digit <= '9'; digit++) {
        struct comparison_state next = after_digit(bound, state, digit);
        explorer_add_edge(explorer, (uint32_t)digit, (uint32_t)digit, BYTES_OF(next));
    }
    if (!order && (state.in_decimals ? state.place : 0) < bound->decimals)
        order = -1;
    order = (state.negative ? -1 : 1) * (state.negative == bound->negative ? order : 1);
    return order == bound->side || (!order && !bound->exclusive);
}

static struct automaton bound_automaton(struct bound bound, int side, bool integer, long *budget) {
    // A decimal a hair from the bound would be read as the bound itself, so the next double takes its place.
    if (bound.exclusive && !integer && fabsl(bound.value) < DBL_MAX)
        bound = (struct bound){.value = nextafter((double)bound.value, side * DBL_MAX)};
    struct comparison comparison = {.negative = bound.value < 0, .exclusive = bound.exclusive, .side = side};
    comparison.decimals = decimals_of((double)bound.value);
    snprintf(comparison.digits, sizeof comparison.digits, "%.*Lf", comparison.decimals, fabsl(bound.value));
    comparison.whole = (int)strcspn(comparison.digits, ".");
    char *point = comparison.digits + comparison.whole;
    memmove(point, point + 1, (size_t)comparison.decimals);
    struct comparison_state start = {0};
    return automaton_explore(BYTES_OF(start), visit_comparison, &comparison, budget);
}

static bool visit_multiple(struct explorer *explorer, struct text name, void *context) {
    const struct multiple *multiple = context;
    struct multiple_state state = *(const struct multiple_state *)name.data;
    struct multiple_state after_point = {state.remainder, 0, false};
    explorer_add_edge(explorer, '-', '-', name);
    if (multiple->decimals && state.decimals < 0)
        explorer_add_edge(explorer, '.', '.', BYTES_OF(after_point));
    // The next step multiplies by ten, after which remainders that differ by `period` are alike.
    long long period = multiple->factor / (multiple->factor % 2 ? 1 : 2) / (multiple->factor % 5 ? 1 : 5);
    for (int digit = 0; digit <= 9 && state.decimals < multiple->decimals; digit++) {
        long long remainder = (10 * state.remainder + digit) % multiple->factor;
        struct multiple_state next = {remainder % period, state.decimals + (state.decimals >= 0), false};
        for (int place = MAX(next.decimals, 0); place < multiple->decimals; place++)
            remainder = 10 * remainder % multiple->factor;
        next.divisible = remainder == 0;
        explorer_add_edge(explorer, (uint32_t)('0' + digit), (uint32_t)('0' + digit), BYTES_OF(next));
    }
    return state.divisible;
}

static struct automaton multiple_automaton(double step, long *budget) {
    int decimals = decimals_of(step);
    double factor = round(step * pow(10, decimals));
    if (decimals > DECIMALS || factor > 1e9)
        return (struct automaton){.too_large = true};
    struct multiple multiple = {(long long)factor, decimals};
    struct multiple_state start = {.decimals = -1};
    return automaton_explore(BYTES_OF(start), visit_multiple, &multiple, budget);
}

// `bounds` holds the lower one and the upper one.
static struct automaton digits_automaton(struct compiler *compiler, const struct shape *shape, bool integer,
                                         const struct bound bounds[2]) {
    struct automaton digits;
    if (!pattern_compile(compiler, NULL, integer ? TEXT(INTEGER_SYNTAX) : TEXT(DECIMAL_SYNTAX), NULL, &digits))
        return (struct automaton){.too_large = true};
    for (int i = 0; i < 2; i++) {
        int side = i ? -1 : 1;
        struct bound widest = {.present = integer, .value = -side * (long double)INT64_MAX};
        struct bound bound = bounds[i].present && side * bounds[i].value >= side * widest.value ? bounds[i] : widest;
        if (bound.present)
            automaton_intersect(&digits, bound_automaton(bound, side, integer, compiler->budget), compiler->budget);
    }
    for (int i = 0; i < shape->part_count; i++) {
        double step = json_number_value(schema_keyword(shape->parts[i], "multipleOf"));
        if (step)
            automaton_intersect(&digits, multiple_automaton(step, compiler->budget), compiler->budget);
    }
    return digits;
}

static const char *unbounded_rule(struct gbnf *gbnf, bool integer) {
    return gbnf_rule(gbnf, "\"-\"? (\"0\" | [1-9] [0-9]{0,17})%s",
                     integer ? "" : " (\".\" [0-9]{1,20})? ([eE] [+-]? [0-9]{1,2})?");
}

static const char *bounded_rule(struct compiler *compiler, const struct shape *shape, bool integer,
                                const struct bound bounds[2]) {
    struct automaton digits = digits_automaton(compiler, shape, integer, bounds);
    if (digits.too_large)
        schema_refuse(compiler, shape_place(shape), "multipleOf is too large to be enforced");
    struct buffer alternatives = {0};
    alternatives_add(&alternatives, digits.too_large ? unbounded_rule(compiler->gbnf, integer)
                                                     : automaton_rule(compiler->gbnf, &digits, NO_QUOTE, UNBOUNDED));
    automaton_free(&digits);
    // An exponent is offered where every number of that form fits.
    if (!integer && !shape_keyword(shape, "multipleOf") && number_fits(shape, 1)) {
        if (number_fits(shape, 1e-99))
            alternatives_add(&alternatives, MANTISSA " \"-\" (\"0\"? [1-9] | [1-9] [0-9])");
        if (number_fits(shape, 1e100))
            alternatives_add(&alternatives, MANTISSA " \"+\"? [0-9]{1,2}");
    }
    return alternatives_rule(compiler, &alternatives);
}

const char *number_rule(struct compiler *compiler, const struct shape *shape, bool integer) {
    struct bound bounds[2] = {bound_of(shape, 1), bound_of(shape, -1)};
    bool stepped = shape_keyword(shape, "multipleOf") != NULL;
    if (!integer && !stepped && !bounds[0].present && !bounds[1].present)
        return unbounded_rule(compiler->gbnf, false);
    char key[160];
    snprintf(key, sizeof key, "number %d %d %d %La %d %d %La", integer, bounds[0].present, bounds[0].exclusive,
             bounds[0].value, bounds[1].present, bounds[1].exclusive, bounds[1].value);
    const char *unshared = NULL;
    const char **rule = stepped ? &unshared : gbnf_memo(compiler->gbnf, text_of(key));
    *rule = *rule ? *rule : bounded_rule(compiler, shape, integer, bounds);
    return *rule ? *rule
                 : schema_never(compiler, shape_place(shape), "no number of up to 18 digits is within the bounds");
}
