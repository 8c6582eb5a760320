// Making and changing lists, dicts, ranges and joined strings. Adding to either end of a string or list again and
// again takes linear time and memory in all.
#include <string.h>

#include "jinja/unicode.h"
#include "jinja/value.h"

// Returns the start of a run that has `before` unwritten bytes, then `bytes`, then `after` unwritten bytes.
// It grows in place if `*store` allows; otherwise it is a copy, and `*store` is replaced.
static char *widen(struct render *r, struct store **store, struct text bytes, size_t before, size_t after) {
    struct store *old = *store;
    bool front_free = old && (!before || (bytes.data == old->low && before <= (size_t)(old->low - old->begin)));
    bool back_free =
        old && (!after || (bytes.data + bytes.size == old->high && after <= (size_t)(old->end - old->high)));
    if (front_free && back_free) {
        old->low -= before;
        old->high += after;
        return old->begin + (bytes.data - old->begin) - before;
    }
    // Only what has grown before is likely to grow again. A side that has had room keeps it.
    size_t size = before + bytes.size + after;
    size_t room = old ? size / 2 / sizeof(struct value) * sizeof(struct value) : 0;
    size_t front = before || (old && old->low > old->begin) ? room : 0;
    struct store *fresh = jj_alloc(r, 1, sizeof *fresh + front + size + room);
    fresh->begin = (char *)(fresh + 1);
    fresh->low = fresh->begin + front;
    fresh->high = fresh->low + size;
    fresh->end = fresh->high + room;
    memcpy(fresh->low + before, bytes.data, bytes.size);
    *store = fresh;
    return fresh->low;
}

struct value jj_join_strings(struct render *r, const struct value *parts, size_t count) {
    size_t longest = 0, before = 0, total = 0;
    for (size_t i = 0; i < count; total += parts[i++].size) {
        if (parts[i].size > parts[longest].size) {
            longest = i;
            before = total;
        }
    }
    jj_check_size(r, total);
    struct value joined = parts[longest];
    joined.markup = false;
    if (total == joined.size)
        return joined;
    jj_spend_bulk(r, total - joined.size);
    char *at = widen(r, &joined.store, jj_text(joined), before, total - before - joined.size);
    joined.data = at;
    joined.size = (uint32_t)total;
    joined.lasting = false;
    for (size_t i = 0; i < count; at += parts[i++].size)
        if (i != longest)
            memcpy(at, parts[i].data, parts[i].size);
    return joined;
}

struct value jj_list(struct render *r, enum type type, size_t count) {
    struct list *list = jj_alloc(r, 1, sizeof *list);
    *list = (struct list){.items = jj_alloc(r, count, sizeof *list->items), .count = count};
    return (struct value){.type = type, .list = list};
}

struct value jj_list_of(struct render *r, enum type type, const struct value *items, size_t count) {
    struct value list = jj_list(r, type, count);
    memcpy(list.list->items, items, count * sizeof *items);
    return list;
}

struct value jj_pair(struct render *r, struct value first, struct value second) {
    return jj_list_of(r, TYPE_TUPLE, (struct value[]){first, second}, 2);
}

struct value jj_sublist(struct render *r, struct value list, size_t from, size_t count) {
    struct value part = jj_list(r, list.type, 0);
    list.list->shared = true;
    *part.list = *list.list;
    part.list->items += from;
    part.list->count = count;
    return part;
}

static void widen_list(struct render *r, struct list *list, size_t before, size_t after) {
    const struct store *old = list->store;
    size_t item = sizeof *list->items;
    struct text bytes = {(const char *)list->items, list->count * item};
    list->items = (struct value *)widen(r, &list->store, bytes, before * item, after * item);
    list->count += before + after;
    list->shared &= list->store == old;
}

struct value jj_join_lists(struct render *r, struct value left, struct value right) {
    bool in_front = left.list->count < right.list->count;
    struct value longer = in_front ? right : left;
    const struct list *added = in_front ? left.list : right.list;
    struct value joined = jj_sublist(r, longer, 0, longer.list->count);
    jj_spend(r, added->count);
    widen_list(r, joined.list, in_front ? added->count : 0, in_front ? 0 : added->count);
    memcpy(joined.list->items + (in_front ? 0 : left.list->count), added->items, added->count * sizeof *added->items);
    return joined;
}

void jj_push(struct render *r, struct list *list, struct value item) {
    jj_spend(r, 1);
    widen_list(r, list, 0, 1);
    list->items[list->count - 1] = item;
}

static void unshare(struct render *r, struct list *list) {
    if (!list->shared)
        return;
    *list = *jj_list_of(r, TYPE_LIST, list->items, list->count).list;
    r->pins++;
}

void jj_insert(struct render *r, struct list *list, size_t index, struct value item) {
    size_t moved = (list->count - index) * sizeof item;
    if (moved)
        unshare(r, list);
    jj_spend_bulk(r, moved);
    jj_push(r, list, item);
    memmove(list->items + index + 1, list->items + index, moved);
    list->items[index] = item;
    r->pins++;
}

struct value jj_remove(struct render *r, struct list *list, size_t index) {
    struct value item = list->items[index];
    size_t moved = (list->count - index - 1) * sizeof item;
    if (index == 0) {
        list->items++;
    } else if (moved) {
        unshare(r, list);
        jj_spend_bulk(r, moved);
        memmove(list->items + index, list->items + index + 1, moved);
    }
    list->count--;
    if (list->store && !list->shared)
        list->store->high = (char *)(list->items + list->count);
    return item;
}

struct value jj_range(struct render *r, int64_t start, int64_t stop, int64_t step) {
    enum { MAX_RANGE = 100000 }; // as in Jinja2's sandbox
    if (step == 0)
        jj_fail(r, "a step cannot be zero");
    __int128 span = step > 0 ? (__int128)stop - start : (__int128)start - stop;
    __int128 count = span > 0 ? (span - 1) / (step > 0 ? step : -(__int128)step) + 1 : 0;
    if (count > MAX_RANGE)
        jj_fail(r, "a range cannot have more than %d items", MAX_RANGE);
    struct range *range = jj_alloc(r, 1, sizeof *range);
    *range = (struct range){start, stop, step, (size_t)count};
    return (struct value){.type = TYPE_RANGE, .range = range};
}

struct value jj_dict(struct render *r, size_t capacity) {
    struct dict *dict = jj_alloc(r, 1, sizeof *dict);
    *dict = (struct dict){.entries = jj_alloc(r, capacity, sizeof *dict->entries), .capacity = capacity};
    return (struct value){.type = TYPE_DICT, .dict = dict};
}

static void need_hashable(struct render *r, struct value key) {
    jj_descend(r);
    if (key.type == TYPE_LIST || key.type == TYPE_DICT)
        jj_fail(r, "%s cannot be a key", jj_type_name(key));
    for (size_t i = 0; key.type == TYPE_TUPLE && i < key.list->count; i++)
        need_hashable(r, key.list->items[i]);
}

// A scan beats hashing for the few keys of a message or a schema.
struct entry *jj_find(struct render *r, const struct dict *dict, struct value key) {
    bool string = key.type == TYPE_STRING;
    if (!string)
        need_hashable(r, key);
    jj_spend(r, dict->count / 4);
    for (struct entry *entry = dict->entries; entry < dict->entries + dict->count; entry++)
        if ((!string || entry->key.size == key.size) && jj_equal(r, entry->key, key))
            return entry;
    return NULL;
}

bool jj_put(struct render *r, struct dict *dict, struct value key, struct value value) {
    struct entry *entry = jj_find(r, dict, key);
    if (entry) {
        entry->value = value;
        return false;
    }
    if (dict->count == dict->capacity) {
        dict->capacity = 2 * dict->capacity + 2;
        dict->entries = memcpy(jj_alloc(r, dict->capacity, sizeof *entry), dict->entries, dict->count * sizeof *entry);
    }
    dict->entries[dict->count++] = (struct entry){key, value};
    return true;
}

void jj_assign(struct render *r, struct dict *dict, struct value key, struct value value) {
    bool added = jj_put(r, dict, key, value);
    r->pins += added;
    jj_pin(r, value);
}

struct value jj_view(struct render *r, const struct dict *dict, enum view view) {
    static const char *const names[] = {"dict_keys", "dict_values", "dict_items"};
    struct value list = jj_list(r, TYPE_VIEW, dict->count);
    list.list->view = names[view];
    for (size_t i = 0; i < dict->count; i++) {
        struct entry entry = dict->entries[i];
        list.list->items[i] = view == VIEW_KEYS     ? entry.key
                              : view == VIEW_VALUES ? entry.value
                                                    : jj_pair(r, entry.key, entry.value);
    }
    return list;
}

static const struct list *characters(struct render *r, struct text text) {
    struct list *list = jj_list(r, TYPE_LIST, jj_count_characters(r, text)).list;
    for (size_t i = 0, at = 0; i < list->count; i++) {
        size_t start = at;
        jj_next_character(text, &at);
        list->items[i] = jj_string(text_slice(text, start, at));
    }
    return list;
}

const struct list *jj_items(struct render *r, struct value value) {
    struct list *list;
    switch (value.type) {
    case TYPE_LIST:
    case TYPE_TUPLE:
    case TYPE_VIEW:
        return value.list;
    case TYPE_GENERATOR:
        list = jj_sublist(r, value, 0, value.list->count).list;
        value.list->count = 0;
        return list;
    case TYPE_UNDEFINED:
        return jj_list(r, TYPE_LIST, 0).list;
    case TYPE_STRING:
        return characters(r, jj_text(value));
    case TYPE_DICT:
        return jj_view(r, value.dict, VIEW_KEYS).list;
    case TYPE_RANGE:
        list = jj_list(r, TYPE_LIST, value.range->count).list;
        for (size_t i = 0; i < list->count; i++)
            list->items[i] = jj_range_item(value.range, i);
        return list;
    default:
        jj_fail_type(r, "something to iterate over", value);
    }
}
