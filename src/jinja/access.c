// Attributes, subscripts and slices. As in Jinja2, `a.b` prefers a method and `a['b']` an item, and each falls back
// on the other.
#include "jinja/builtins.h"

const struct builtin *jj_method_of(struct value value, const struct methods *methods) {
    if (!methods)
        return NULL;
    switch (value.type) {
    case TYPE_STRING:
        return methods->string;
    case TYPE_LIST:
        return methods->list;
    case TYPE_TUPLE: // has the methods that lists share with strings: index and count
        return methods->string ? methods->list : NULL;
    case TYPE_DICT:
        return methods->dict;
    case TYPE_LOOP:
        return methods->loop;
    default:
        return NULL;
    }
}

static struct value bind_method(struct render *r, struct value value, const struct builtin *method) {
    if (value.type == TYPE_LOOP && !method->variadic)
        return method->run(r, &(struct call){.self = value, .variant = method->variant});
    struct value *self = jj_alloc(r, 1, sizeof *self);
    *self = value;
    return (struct value){.type = TYPE_FUNCTION, .function = method, .self = self};
}

static struct value absent(struct value key) {
    struct value undefined = jj_undefined(key.type == TYPE_STRING ? jj_text(key) : TEXT("item"));
    undefined.lasting = key.type != TYPE_STRING || key.lasting;
    return undefined;
}

static struct value character_at(struct render *r, struct value string, int64_t index) {
    struct text text = jj_text(string);
    size_t from = jj_character_offset(r, text, index), to = from;
    if (from >= text.size)
        return MISSING;
    jj_next_character(text, &to);
    struct value character = jj_string(text_slice(text, from, to));
    character.markup = string.markup;
    return character;
}

// Or MISSING.
static struct value find_item(struct render *r, struct value value, struct value key) {
    if (value.type == TYPE_DICT || value.type == TYPE_NAMESPACE) {
        const struct entry *entry = key.type == TYPE_LIST || key.type == TYPE_DICT ? NULL : jj_find(r, value.dict, key);
        return entry ? entry->value : MISSING;
    }
    jj_need_defined(r, value);
    if (value.type == TYPE_TUPLE && value.list->is_group && key.type == TYPE_STRING) {
        bool is_list = text_equal(jj_text(key), TEXT("list"));
        key = is_list || text_equal(jj_text(key), TEXT("grouper")) ? jj_integer(is_list) : key;
    }
    if (!jj_is_integer(key))
        return MISSING;
    if (value.type == TYPE_STRING)
        return character_at(r, value, key.integer);
    if (!jj_is_array(value) && value.type != TYPE_RANGE)
        return MISSING;
    size_t count = jj_length(r, value), index = (size_t)key.integer + (key.integer < 0 ? count : 0);
    if (index >= count)
        return MISSING;
    return value.type == TYPE_RANGE ? jj_range_item(value.range, index) : value.list->items[index];
}

struct value jj_attribute(struct render *r, struct value value, struct value name, const struct methods *methods) {
    const struct builtin *method = jj_method_of(value, methods);
    return method ? bind_method(r, value, method) : jj_subscript(r, value, name, NULL);
}

struct value jj_subscript(struct render *r, struct value value, struct value key, const struct methods *methods) {
    struct value item = find_item(r, value, key);
    if (item.type != TYPE_MISSING)
        return item;
    const struct builtin *method = jj_method_of(value, methods);
    return method ? bind_method(r, value, method) : absent(key);
}

struct value jj_item(struct render *r, struct value value, struct value key) {
    struct value item = jj_subscript(r, value, key, NULL);
    if (item.type != TYPE_UNDEFINED || key.type != TYPE_STRING)
        return item;
    jj_spend(r, 16);
    struct methods methods = jj_methods_named(jj_text(key));
    return jj_subscript(r, value, key, &methods);
}

static int64_t clamp_bound(struct value bound, int64_t count, bool backwards, int64_t fallback) {
    if (!jj_given(bound))
        return fallback;
    int64_t index = bound.integer < 0 ? bound.integer + count : bound.integer;
    return MAX(MIN(index, count - backwards), -(int64_t)backwards);
}

static struct value slice_list(struct render *r, struct value list, const struct value bounds[3], int64_t step) {
    int64_t count = (int64_t)list.list->count;
    bool backwards = step < 0;
    step = MAX(MIN(step, count + 1), -count - 1);
    int64_t start = clamp_bound(bounds[0], count, backwards, backwards ? count - 1 : 0);
    int64_t stop = clamp_bound(bounds[1], count, backwards, backwards ? -1 : count);
    int64_t span = backwards ? start - stop : stop - start;
    size_t taken = span > 0 ? (size_t)((span - 1) / (backwards ? -step : step) + 1) : 0;
    if (step == 1)
        return jj_sublist(r, list, (size_t)start, taken);
    struct value slice = jj_list(r, list.type, taken);
    for (size_t i = 0; i < taken; i++, start += step)
        slice.list->items[i] = list.list->items[start];
    return slice;
}

static size_t bound_offset(struct render *r, struct text text, struct value bound, size_t fallback) {
    if (!jj_given(bound))
        return fallback;
    size_t offset = jj_character_offset(r, text, bound.integer);
    return offset != TEXT_NOT_FOUND ? offset : bound.integer < 0 ? 0 : text.size;
}

static struct value substring(struct render *r, struct value string, const struct value bounds[3]) {
    size_t from = bound_offset(r, jj_text(string), bounds[0], 0);
    size_t to = bound_offset(r, jj_text(string), bounds[1], string.size);
    string.data += from;
    string.size = (uint32_t)(MAX(from, to) - from);
    return string;
}

struct value jj_slice(struct render *r, struct value value, const struct value bounds[3]) {
    if (value.type != TYPE_STRING && value.type != TYPE_RANGE && !jj_is_array(value))
        jj_fail_type(r, "something to slice", value);
    for (int i = 0; i < 3; i++)
        if (jj_given(bounds[i]))
            jj_need_integer(r, bounds[i]);
    int64_t step = jj_given(bounds[2]) ? bounds[2].integer : 1;
    if (step == 0)
        jj_fail(r, "a step cannot be zero");
    if (jj_is_array(value))
        return slice_list(r, value, bounds, step);
    if (value.type == TYPE_STRING && step == 1)
        return substring(r, value, bounds);
    struct list items = *jj_items(r, value);
    struct value slice = slice_list(r, (struct value){.type = TYPE_LIST, .list = &items}, bounds, step);
    if (value.type == TYPE_RANGE)
        return slice;
    struct value string =
        slice.list->count ? jj_join_strings(r, slice.list->items, slice.list->count) : jj_string(TEXT(""));
    string.markup = value.markup;
    return string;
}
