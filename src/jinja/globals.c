// The functions that every template can call.
#include <string.h>

#include "jinja/builtins.h"

static struct value range(struct render *r, const struct call *call) {
    const struct value *args = call->args;
    int64_t first = jj_need_integer(r, args[0]);
    if (args[1].type == TYPE_MISSING)
        return jj_range(r, 0, first, 1);
    return jj_range(r, first, jj_need_integer(r, args[1]), jj_integer_or(r, args[2], 1));
}

static struct value mapping(struct render *r, const struct call *call) {
    struct value dict = jj_dict(r, call->named ? call->named->count : 0);
    jj_update(r, dict.dict, call);
    dict.type = (uint8_t)call->variant;
    return dict;
}

static struct value raise_exception(struct render *r, const struct call *call) {
    struct text message = jj_text(jj_to_string(r, call->args[0]));
    jj_fail(r, "%.*s", (int)message.size, message.data);
}

static struct value strftime_now(struct render *r, const struct call *call) {
    enum { MAX_DATE_BYTES = 4096 }; // a date is a few words
    struct text pattern = jj_need_string(r, call->args[0]);
    char *terminated = memcpy(jj_alloc(r, pattern.size + 1, 1), pattern.data, pattern.size);
    terminated[pattern.size] = '\0';
    struct tm local;
    if (!localtime_r(&r->now, &local))
        jj_fail(r, "the clock is out of range");
    char *date = jj_alloc(r, MAX_DATE_BYTES, 1);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" // strftime takes no arguments that a pattern could misread
    size_t size = strftime(date, MAX_DATE_BYTES, terminated, &local);
#pragma GCC diagnostic pop
    if (!size && pattern.size)
        jj_fail(r, "the date is empty or longer than %d bytes", MAX_DATE_BYTES);
    jj_spend(r, size);
    return jj_string((struct text){date, size});
}

static struct value next_separator(struct render *r, const struct call *call) {
    (void)r;
    struct value *state = call->self.list->items; // the separator, and whether it is due
    bool due = state[1].integer;
    state[1] = jj_boolean(true);
    return due ? state[0] : jj_string(TEXT(""));
}

static struct value joiner(struct render *r, const struct call *call) {
    static const struct builtin next = {.name = "joiner", .run = next_separator};
    struct value *state = jj_alloc(r, 1, sizeof *state);
    *state = jj_pair(r, call->args[0].type == TYPE_MISSING ? jj_string(TEXT(", ")) : call->args[0], jj_boolean(false));
    return (struct value){.type = TYPE_FUNCTION, .function = &next, .self = state};
}

const struct builtin jj_globals[] = {
    {"range", range, {"start", "stop", "step"}, .required = 1},
    {"dict", mapping, .variant = TYPE_DICT, .variadic = true},
    {"namespace", mapping, .variant = TYPE_NAMESPACE, .variadic = true},
    {"raise_exception", raise_exception, {"message"}, .required = 1},
    {"strftime_now", strftime_now, {"format"}, .required = 1},
    {"joiner", joiner, .parameters = {"sep"}},
    {0},
};
