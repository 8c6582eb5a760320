// The methods of lists and dicts. They change the render's own copies, never the input.
#include <string.h>

#include "jinja/builtins.h"

static struct value append(struct render *r, const struct call *call) {
    jj_insert(r, call->self.list, call->self.list->count, call->args[0]);
    return NONE;
}

static struct value extend(struct render *r, const struct call *call) {
    struct list added = *jj_items(r, call->args[0]); // a copy, since a list may extend itself
    for (size_t i = 0; i < added.count; i++)
        jj_insert(r, call->self.list, call->self.list->count, added.items[i]);
    return NONE;
}

static struct value insert(struct render *r, const struct call *call) {
    int64_t count = (int64_t)call->self.list->count, index = jj_need_integer(r, call->args[0]);
    jj_insert(r, call->self.list, (size_t)(index < 0 ? MAX(index + count, 0) : MIN(index, count)), call->args[1]);
    return NONE;
}

static struct value pop_item(struct render *r, const struct call *call) {
    struct list *list = call->self.list;
    int64_t wanted = jj_integer_or(r, call->args[0], -1);
    size_t index = (size_t)wanted + (wanted < 0 ? list->count : 0);
    if (index >= list->count)
        jj_fail(r, "the list has no such item to pop");
    return jj_remove(r, list, index);
}

static struct value index_of(struct render *r, const struct call *call) {
    for (size_t i = 0; i < call->self.list->count; i++)
        if (jj_equal(r, call->self.list->items[i], call->args[0]))
            return jj_integer((int64_t)i);
    jj_fail(r, "the value is not in the list");
}

static struct value remove_item(struct render *r, const struct call *call) {
    jj_remove(r, call->self.list, (size_t)index_of(r, call).integer);
    return NONE;
}

static struct value count_items(struct render *r, const struct call *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list->count; i++)
        count += jj_equal(r, call->self.list->items[i], call->args[0]);
    return jj_integer(count);
}

static struct value copy_list(struct render *r, const struct call *call) {
    return jj_sublist(r, call->self, 0, call->self.list->count);
}

static struct value become(struct render *r, struct value list, struct value contents) {
    *list.list = *contents.list;
    jj_pin(r, contents);
    return NONE;
}

static struct value clear_list(struct render *r, const struct call *call) {
    return become(r, call->self, jj_list(r, TYPE_LIST, 0));
}

static struct value reverse(struct render *r, const struct call *call) {
    return become(r, call->self, jj_slice(r, call->self, (struct value[]){NONE, NONE, jj_integer(-1)}));
}

static struct value sort(struct render *r, const struct call *call) {
    struct value args[] = {jj_boolean(jj_truth(call->args[0])), jj_boolean(true)};
    struct call filter = {.self = call->self, .args = args, .count = COUNT_OF(args)};
    return become(r, call->self, jj_invoke(r, jj_filter_named(TEXT("sort")), &filter));
}

const struct builtin jj_list_methods[] = {
    {"append", append, {"item"}, .required = 1},
    {"extend", extend, {"items"}, .required = 1},
    {"insert", insert, {"index", "item"}, .required = 2},
    {"pop", pop_item, .parameters = {"index"}},
    {"remove", remove_item, {"item"}, .required = 1},
    {"index", index_of, {"item"}, .required = 1},
    {"count", count_items, {"item"}, .required = 1},
    {"sort", sort, .parameters = {"reverse"}},
    {.name = "copy", .run = copy_list},
    {.name = "clear", .run = clear_list},
    {.name = "reverse", .run = reverse},
    {0},
};

static struct value view(struct render *r, const struct call *call) {
    return jj_view(r, call->self.dict, call->variant);
}

// With the variant set, this is setdefault.
static struct value get(struct render *r, const struct call *call) {
    const struct entry *entry = jj_find(r, call->self.dict, call->args[0]);
    if (entry)
        return entry->value;
    struct value fallback = call->args[1].type == TYPE_MISSING ? NONE : call->args[1];
    if (call->variant)
        jj_assign(r, call->self.dict, call->args[0], fallback);
    return fallback;
}

static struct value pop_key(struct render *r, const struct call *call) {
    struct dict *dict = call->self.dict;
    struct entry *entry = jj_find(r, dict, call->args[0]);
    if (!entry && call->args[1].type == TYPE_MISSING)
        jj_fail(r, "the dict has no such key to pop");
    if (!entry)
        return call->args[1];
    struct value value = entry->value;
    dict->count--;
    memmove(entry, entry + 1, (size_t)(dict->entries + dict->count - entry) * sizeof *entry);
    return value;
}

static void merge(struct render *r, struct dict *dict, const struct dict *other) {
    for (size_t i = 0; i < other->count; i++)
        jj_put(r, dict, other->entries[i].key, other->entries[i].value);
}

static void merge_pairs(struct render *r, struct dict *dict, struct value pairs) {
    jj_need_defined(r, pairs);
    const struct list *list = jj_items(r, pairs);
    for (size_t i = 0; i < list->count; i++) {
        const struct list *pair = jj_items(r, list->items[i]);
        if (pair->count != 2)
            jj_fail(r, "expected a key and a value, not %zu items", pair->count);
        jj_put(r, dict, pair->items[0], pair->items[1]);
    }
}

// Pins nothing.
void jj_update(struct render *r, struct dict *dict, const struct call *call) {
    if (call->count > 1)
        jj_fail(r, "expected at most one argument without a name");
    if (call->count && call->args[0].type == TYPE_DICT)
        merge(r, dict, call->args[0].dict);
    else if (call->count)
        merge_pairs(r, dict, call->args[0]);
    if (call->named)
        merge(r, dict, call->named);
}

static struct value update(struct render *r, const struct call *call) {
    jj_update(r, call->self.dict, call);
    r->pins++;
    return NONE;
}

static struct value copy_dict(struct render *r, const struct call *call) {
    const struct dict *dict = call->self.dict;
    struct value copy = jj_dict(r, dict->count);
    memcpy(copy.dict->entries, dict->entries, dict->count * sizeof *dict->entries);
    copy.dict->count = dict->count;
    return copy;
}

static struct value clear_dict(struct render *r, const struct call *call) {
    (void)r;
    call->self.dict->count = 0;
    return NONE;
}

const struct builtin jj_dict_methods[] = {
    {"keys", view, .variant = VIEW_KEYS},
    {"values", view, .variant = VIEW_VALUES},
    {"items", view, .variant = VIEW_ITEMS},
    {"get", get, {"key", "default"}, .required = 1},
    {"setdefault", get, {"key", "default"}, .required = 1, .variant = true},
    {"pop", pop_key, {"key", "default"}, .required = 1},
    {"update", update, .variadic = true},
    {.name = "copy", .run = copy_dict},
    {.name = "clear", .run = clear_dict},
    {0},
};
