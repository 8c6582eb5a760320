// The tests that follow `is`.
#include "jinja/builtins.h"

#define BIT(type) (1 << TYPE_##type)

enum {
    NUMBERS = BIT(BOOLEAN) | BIT(INTEGER) | BIT(FLOAT),
    SEQUENCES = BIT(UNDEFINED) | BIT(STRING) | BIT(LIST) | BIT(TUPLE) | BIT(RANGE) | BIT(DICT),
    ITERABLES = SEQUENCES | BIT(VIEW) | BIT(GENERATOR) | BIT(LOOP),
    CALLABLES = BIT(UNDEFINED) | BIT(LOOP) | BIT(MACRO) | BIT(FUNCTION),
};

static struct value has_type(struct render *r, const struct call *call) {
    (void)r;
    return jj_boolean(call->variant >> call->self.type & 1);
}

static struct value is_boolean(struct render *r, const struct call *call) {
    (void)r;
    return jj_boolean(call->self.type == TYPE_BOOLEAN && call->self.integer == call->variant);
}

static struct value is_escaped(struct render *r, const struct call *call) {
    (void)r;
    return jj_boolean(call->self.markup);
}

static struct value leaves_remainder(struct render *r, const struct call *call) {
    struct value divisor = call->args[0].type == TYPE_MISSING ? jj_integer(2) : call->args[0];
    return jj_boolean(jj_equal(r, jj_operate(r, MODULO, call->self, divisor), jj_integer(call->variant)));
}

static struct value compares(struct render *r, const struct call *call) {
    return jj_boolean(jj_compare(r, call->variant, call->self, call->args[0]));
}

static struct value is_same(struct render *r, const struct call *call) {
    struct value a = call->self, b = call->args[0];
    if (a.type != b.type || a.type == TYPE_UNDEFINED)
        return jj_boolean(false);
    return jj_boolean(a.type <= TYPE_STRING ? jj_equal(r, a, b) : a.data == b.data);
}

static struct value has_case(struct render *r, const struct call *call) {
    return jj_invoke(r, jj_lookup(jj_string_methods, call->variant ? TEXT("isupper") : TEXT("islower")), call);
}

static struct value names_builtin(struct render *r, const struct call *call) {
    jj_spend(r, 16);
    struct text name = call->self.type == TYPE_STRING ? jj_text(call->self) : TEXT("");
    return jj_boolean(call->variant ? jj_lookup(jj_tests, name) : jj_filter_named(name));
}

#define COMPARISON(name, comparison)                                                                                   \
    { name, compares, {"other"}, .required = 1, .variant = (comparison) }

const struct builtin jj_tests[] = {
    {"defined", has_type, .variant = ~BIT(UNDEFINED)},
    {"undefined", has_type, .variant = BIT(UNDEFINED)},
    {"none", has_type, .variant = BIT(NONE)},
    {"boolean", has_type, .variant = BIT(BOOLEAN)},
    {"integer", has_type, .variant = BIT(INTEGER)},
    {"float", has_type, .variant = BIT(FLOAT)},
    {"number", has_type, .variant = NUMBERS},
    {"string", has_type, .variant = BIT(STRING)},
    {"mapping", has_type, .variant = BIT(DICT)},
    {"sequence", has_type, .variant = SEQUENCES},
    {"iterable", has_type, .variant = ITERABLES},
    {"callable", has_type, .variant = CALLABLES},
    {"true", is_boolean, .variant = true},
    {"false", is_boolean, .variant = false},
    {.name = "escaped", .run = is_escaped},
    {"odd", leaves_remainder, .variant = 1},
    {"even", leaves_remainder, .variant = 0},
    {"divisibleby", leaves_remainder, {"num"}, .required = 1},
    {"sameas", is_same, {"other"}, .required = 1},
    {"upper", has_case, .variant = true, .stringifies = true},
    {"lower", has_case, .variant = false, .stringifies = true},
    {"test", names_builtin, .variant = true},
    {"filter", names_builtin, .variant = false},
    COMPARISON("in", IS_IN),
    COMPARISON("==", IS_EQUAL),
    COMPARISON("eq", IS_EQUAL),
    COMPARISON("equalto", IS_EQUAL),
    COMPARISON("!=", IS_UNEQUAL),
    COMPARISON("ne", IS_UNEQUAL),
    COMPARISON("<", IS_LESS),
    COMPARISON("lt", IS_LESS),
    COMPARISON("lessthan", IS_LESS),
    COMPARISON("<=", IS_AT_MOST),
    COMPARISON("le", IS_AT_MOST),
    COMPARISON(">", IS_GREATER),
    COMPARISON("gt", IS_GREATER),
    COMPARISON("greaterthan", IS_GREATER),
    COMPARISON(">=", IS_AT_LEAST),
    COMPARISON("ge", IS_AT_LEAST),
    {0},
};
