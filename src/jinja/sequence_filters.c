// The filters that work through the items of a sequence.
#include "jinja/builtins.h"

static struct value path_step(struct text name) {
    enum { MOST_DIGITS = 18 }; // cannot overflow
    int64_t index = 0;
    for (size_t i = 0; i < name.size; i++) {
        if (i == MOST_DIGITS || name.data[i] < '0' || name.data[i] > '9')
            return jj_string(name);
        index = index * 10 + (name.data[i] - '0');
    }
    return name.size ? jj_integer(index) : jj_string(name);
}

static struct value or_else(struct value value, struct value fallback) {
    return value.type == TYPE_UNDEFINED && jj_given(fallback) ? fallback : value;
}

// Follows a path such as "function.name" or "0". Without a path the result is the item itself.
static struct value follow(struct render *r, struct value item, struct value path, struct value fallback) {
    jj_spend(r, 1);
    if (path.type != TYPE_STRING)
        return jj_given(path) ? or_else(jj_item(r, item, path), fallback) : item;
    for (size_t from = 0, to; from <= path.size; from = to + 1) {
        to = jj_search(r, jj_text(path), TEXT("."), from);
        to = MIN(to, path.size);
        item = or_else(jj_item(r, item, path_step(text_slice(jj_text(path), from, to))), fallback);
    }
    return item;
}

static struct value fold_case(struct render *r, struct value key, struct value case_sensitive) {
    if (key.type != TYPE_STRING || jj_truth(case_sensitive))
        return key;
    return jj_recase(r, &(struct call){.self = key, .variant = CASE_LOWER});
}

static struct value key_of(struct render *r, struct value item, struct value path, struct value case_sensitive) {
    return fold_case(r, follow(r, item, path, NONE), case_sensitive);
}

static struct value to_list(struct render *r, const struct call *call) {
    struct list items = *jj_items(r, call->self);
    if (call->self.type == TYPE_LIST)
        return jj_sublist(r, call->self, 0, items.count);
    return jj_list_of(r, TYPE_LIST, items.items, items.count);
}

static struct value first(struct render *r, const struct call *call) {
    if (call->self.type == TYPE_GENERATOR && call->self.list->count)
        return jj_remove(r, call->self.list, 0);
    if (call->self.type == TYPE_STRING)
        return jj_item(r, jj_string(jj_text(call->self)), jj_integer(0));
    const struct list *items = jj_items(r, call->self);
    return items->count ? items->items[0] : jj_undefined(TEXT("first item"));
}

static struct value last(struct render *r, const struct call *call) {
    if (call->self.type == TYPE_GENERATOR)
        jj_fail_type(r, "a sequence", call->self);
    if (call->self.type == TYPE_STRING)
        return jj_item(r, call->self, jj_integer(-1));
    const struct list *items = jj_items(r, call->self);
    return items->count ? items->items[items->count - 1] : jj_undefined(TEXT("last item"));
}

static struct value reverse(struct render *r, const struct call *call) {
    struct value bounds[] = {NONE, NONE, jj_integer(-1)};
    if (call->self.type == TYPE_STRING)
        return jj_slice(r, call->self, bounds);
    struct value reversed = jj_slice(r, to_list(r, call), bounds);
    reversed.type = call->self.type == TYPE_GENERATOR ? TYPE_LIST : TYPE_GENERATOR;
    return reversed;
}

static struct value join(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    size_t start = r->out->size;
    for (size_t i = 0; i < items->count; i++) {
        if (i && call->args[0].type != TYPE_MISSING)
            jj_print(r, call->args[0]);
        jj_print(r, follow(r, items->items[i], call->args[1], NONE));
    }
    return jj_take(r, start);
}

static struct value sum(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    struct value total = call->args[1].type == TYPE_MISSING ? jj_integer(0) : call->args[1];
    if (total.type == TYPE_STRING)
        jj_fail(r, "'sum' cannot add strings; use 'join'");
    for (size_t i = 0; i < items->count; i++)
        total = jj_operate(r, ADD, total, follow(r, items->items[i], call->args[0], NONE));
    return total;
}

static struct value extreme(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    struct entry best = {.value = jj_undefined(TEXT("item of an empty sequence"))};
    for (size_t i = 0; i < items->count; i++) {
        struct value key = key_of(r, items->items[i], call->args[1], call->args[0]);
        if (i == 0 || jj_compare(r, call->variant, key, best.key))
            best = (struct entry){key, items->items[i]};
    }
    return best.value;
}

static struct value unique(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    struct value kept = jj_list(r, TYPE_GENERATOR, 0), seen = jj_dict(r, 0);
    for (size_t i = 0; i < items->count; i++)
        if (jj_put(r, seen.dict, key_of(r, items->items[i], call->args[1], call->args[0]), NONE))
            jj_push(r, kept.list, items->items[i]);
    return kept;
}

// A list with a key for each of the paths, which commas part.
static struct value keys_of(struct render *r, struct value item, struct value paths, struct value case_sensitive) {
    struct value keys = jj_list(r, TYPE_LIST, 0);
    if (paths.type != TYPE_STRING)
        jj_push(r, keys.list, key_of(r, item, paths, case_sensitive));
    for (size_t from = 0, to; paths.type == TYPE_STRING && from <= paths.size; from = to + 1) {
        to = jj_search(r, jj_text(paths), TEXT(","), from);
        to = MIN(to, paths.size);
        jj_push(r, keys.list, key_of(r, item, jj_string(text_slice(jj_text(paths), from, to)), case_sensitive));
    }
    return keys;
}

static struct value sorted_values(struct render *r, struct entry *entries, size_t count, struct value reversed) {
    jj_sort(r, entries, count, jj_truth(reversed));
    struct value list = jj_list(r, TYPE_LIST, count);
    for (size_t i = 0; i < count; i++)
        list.list->items[i] = entries[i].value;
    return list;
}

static struct value sort(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    struct entry *entries = jj_alloc(r, items->count, sizeof *entries);
    for (size_t i = 0; i < items->count; i++)
        entries[i] = (struct entry){keys_of(r, items->items[i], call->args[2], call->args[1]), items->items[i]};
    return sorted_values(r, entries, items->count, call->args[0]);
}

static struct value pairs_of(struct render *r, struct value dict) {
    if (dict.type != TYPE_DICT)
        jj_fail_type(r, "a dict", dict);
    return jj_view(r, dict.dict, VIEW_ITEMS);
}

static struct value dict_items(struct render *r, const struct call *call) {
    struct value pairs = call->self.type == TYPE_UNDEFINED ? jj_list(r, TYPE_LIST, 0) : pairs_of(r, call->self);
    pairs.type = TYPE_GENERATOR;
    return pairs;
}

static struct value dict_sort(struct render *r, const struct call *call) {
    const struct list *pairs = pairs_of(r, call->self).list;
    struct text by = call->args[1].type == TYPE_MISSING ? TEXT("key") : jj_need_string(r, call->args[1]);
    bool by_value = text_equal(by, TEXT("value"));
    if (!by_value && !text_equal(by, TEXT("key")))
        jj_fail(r, "'dictsort' sorts by key or by value");
    struct entry *entries = jj_alloc(r, pairs->count, sizeof *entries);
    for (size_t i = 0; i < pairs->count; i++)
        entries[i] =
            (struct entry){fold_case(r, pairs->items[i].list->items[by_value], call->args[0]), pairs->items[i]};
    return sorted_values(r, entries, pairs->count, call->args[2]);
}

// Each group is a pair of the key and the items.
static struct value group(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    struct value path = call->args[0], fallback = call->args[1], groups = jj_list(r, TYPE_LIST, 0), members = NONE;
    struct entry *entries = jj_alloc(r, items->count, sizeof *entries);
    for (size_t i = 0; i < items->count; i++)
        entries[i] =
            (struct entry){fold_case(r, follow(r, items->items[i], path, fallback), call->args[2]), items->items[i]};
    jj_sort(r, entries, items->count, false);
    for (size_t i = 0; i < items->count; i++) {
        if (i == 0 || !jj_equal(r, entries[i].key, entries[i - 1].key)) {
            members = jj_list(r, TYPE_LIST, 0);
            struct value pair = jj_pair(r, follow(r, entries[i].value, path, fallback), members);
            pair.list->is_group = true;
            jj_push(r, groups.list, pair);
        }
        jj_push(r, members.list, entries[i].value);
    }
    return groups;
}

static struct value batch(struct render *r, const struct call *call) {
    const struct list *items = jj_items(r, call->self);
    int64_t size = jj_need_integer(r, call->args[0]);
    if (size < 1)
        jj_fail(r, "a batch needs a size of at least 1");
    struct value batches = jj_list(r, TYPE_GENERATOR, 0);
    for (size_t from = 0; from < items->count; from += (size_t)size) {
        struct value row = jj_list_of(r, TYPE_LIST, items->items + from, MIN((size_t)size, items->count - from));
        while (jj_given(call->args[1]) && row.list->count < (size_t)size)
            jj_push(r, row.list, call->args[1]);
        jj_push(r, batches.list, row);
    }
    return batches;
}

// The filter or test that argument `index` names. The arguments after it go to `*inner`.
static const struct builtin *delegate(struct render *r, const struct call *call, size_t index, bool is_test,
                                      struct call *inner) {
    const char *kind = is_test ? "test" : "filter";
    if (index >= call->count)
        jj_fail(r, "the name of a %s is missing", kind);
    jj_spend(r, 16);
    struct text name = jj_need_string(r, call->args[index]);
    const struct builtin *builtin = is_test ? jj_lookup(jj_tests, name) : jj_filter_named(name);
    if (!builtin)
        jj_fail(r, "there is no %s named '%.*s'", kind, SHOWN(name));
    *inner = (struct call){.args = call->args + index + 1, .count = call->count - index - 1, .named = call->named};
    return builtin;
}

static struct value map(struct render *r, const struct call *call) {
    if (!jj_truth(call->self))
        return jj_list(r, TYPE_GENERATOR, 0);
    struct value path = call->count ? MISSING : jj_named(r, call, "attribute"), fallback = jj_named(r, call, "default");
    const struct list *items = jj_items(r, call->self);
    struct call inner;
    const struct builtin *filter = path.type == TYPE_MISSING ? delegate(r, call, 0, false, &inner) : NULL;
    struct value mapped = jj_list(r, TYPE_GENERATOR, items->count);
    for (size_t i = 0; i < items->count; i++) {
        inner.self = items->items[i];
        mapped.list->items[i] = filter ? jj_invoke(r, filter, &inner) : follow(r, inner.self, path, fallback);
    }
    return mapped;
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static struct value select_items(struct render *r, const struct call *call) {
    struct value kept = jj_list(r, TYPE_GENERATOR, 0);
    if (!jj_truth(call->self))
        return kept;
    size_t paths = call->variant & BY_ATTRIBUTE ? 1 : 0;
    if (call->count < paths)
        jj_fail(r, "the name of an attribute is missing");
    const struct list *items = jj_items(r, call->self);
    struct call inner;
    const struct builtin *test = call->count > paths && items->count ? delegate(r, call, paths, true, &inner) : NULL;
    for (size_t i = 0; i < items->count; i++) {
        inner.self = follow(r, items->items[i], paths ? call->args[0] : NONE, NONE);
        if (jj_truth(test ? jj_invoke(r, test, &inner) : inner.self) != (call->variant & REJECTS))
            jj_push(r, kept.list, items->items[i]);
    }
    return kept;
}

const struct builtin jj_sequence_filters[] = {
    {.name = "list", .run = to_list},
    {.name = "first", .run = first},
    {.name = "last", .run = last},
    {.name = "reverse", .run = reverse},
    {.name = "items", .run = dict_items},
    {"join", join, .parameters = {"d", "attribute"}},
    {"sum", sum, .parameters = {"attribute", "start"}},
    {"min", extreme, {"case_sensitive", "attribute"}, .variant = IS_LESS},
    {"max", extreme, {"case_sensitive", "attribute"}, .variant = IS_GREATER},
    {"unique", unique, .parameters = {"case_sensitive", "attribute"}},
    {"sort", sort, .parameters = {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", dict_sort, .parameters = {"case_sensitive", "by", "reverse"}},
    {"groupby", group, {"attribute", "default", "case_sensitive"}, .required = 1},
    {"batch", batch, {"linecount", "fill_with"}, .required = 1},
    {"map", map, .variadic = true},
    {"select", select_items, .variadic = true},
    {"reject", select_items, .variant = REJECTS, .variadic = true},
    {"selectattr", select_items, .variant = BY_ATTRIBUTE, .variadic = true},
    {"rejectattr", select_items, .variant = BY_ATTRIBUTE | REJECTS, .variadic = true},
    {0},
};
