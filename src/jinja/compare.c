// Equality, order, membership and sorting, by Python's rules.
#include <string.h>

#include "jinja/unicode.h"
#include "jinja/value.h"

// How many items at the start of the two lists are equal.
static size_t common_prefix(struct render *r, const struct list *a, const struct list *b) {
    jj_descend(r);
    size_t i = 0;
    while (i < a->count && i < b->count && jj_equal(r, a->items[i], b->items[i]))
        i++;
    return i;
}

static bool lists_equal(struct render *r, const struct list *a, const struct list *b) {
    return a == b || (a->count == b->count && common_prefix(r, a, b) == a->count);
}

static bool dicts_equal(struct render *r, const struct dict *a, const struct dict *b) {
    jj_descend(r);
    if (a->count != b->count)
        return false;
    for (size_t i = 0; a != b && i < a->count; i++) {
        const struct entry *other = jj_find(r, b, a->entries[i].key);
        if (!other || !jj_equal(r, a->entries[i].value, other->value))
            return false;
    }
    return true;
}

bool jj_equal(struct render *r, struct value a, struct value b) {
    jj_spend(r, 1);
    if (a.type != b.type)
        return jj_is_number(a) && jj_is_number(b) && jj_real(a) == jj_real(b);
    switch (a.type) {
    case TYPE_NONE:
    case TYPE_UNDEFINED:
        return true;
    case TYPE_BOOLEAN:
    case TYPE_INTEGER:
        return a.integer == b.integer;
    case TYPE_FLOAT:
        return a.real == b.real;
    case TYPE_STRING:
        if (a.size != b.size)
            return false;
        jj_spend_bulk(r, a.size);
        return memcmp(a.data, b.data, a.size) == 0;
    case TYPE_LIST:
    case TYPE_TUPLE:
    case TYPE_VIEW:
    case TYPE_RANGE:
        return lists_equal(r, jj_items(r, a), jj_items(r, b));
    case TYPE_DICT:
        return dicts_equal(r, a.dict, b.dict);
    default:
        return a.data == b.data;
    }
}

static bool less(struct render *r, struct value a, struct value b, bool or_equal) {
    jj_descend(r);
    if (jj_is_integer(a) && jj_is_integer(b))
        return or_equal ? a.integer <= b.integer : a.integer < b.integer;
    if (jj_is_number(a) && jj_is_number(b))
        return or_equal ? jj_real(a) <= jj_real(b) : jj_real(a) < jj_real(b);
    if (a.type == TYPE_STRING && b.type == TYPE_STRING) {
        jj_spend_bulk(r, MIN(a.size, b.size));
        int order = memcmp(a.data, b.data, MIN(a.size, b.size));
        return order ? order < 0 : a.size < b.size + or_equal;
    }
    if (jj_is_array(a) && a.type == b.type) {
        size_t i = common_prefix(r, a.list, b.list);
        if (i == a.list->count || i == b.list->count)
            return a.list->count < b.list->count + or_equal;
        return less(r, a.list->items[i], b.list->items[i], or_equal);
    }
    jj_need_defined(r, a);
    jj_need_defined(r, b);
    jj_fail(r, "cannot order %s and %s", jj_type_name(a), jj_type_name(b));
}

static bool contains(struct render *r, struct value whole, struct value part) {
    if (whole.type == TYPE_STRING)
        return jj_search(r, jj_text(whole), jj_need_string(r, part), 0) != TEXT_NOT_FOUND;
    if (whole.type == TYPE_DICT)
        return jj_find(r, whole.dict, part) != NULL;
    const struct list *list = jj_items(r, whole);
    for (size_t i = 0; i < list->count; i++)
        if (jj_equal(r, list->items[i], part))
            return true;
    return false;
}

bool jj_compare(struct render *r, enum comparison comparison, struct value a, struct value b) {
    switch (comparison) {
    case IS_EQUAL:
    case IS_UNEQUAL:
        return jj_equal(r, a, b) == (comparison == IS_EQUAL);
    case IS_LESS:
    case IS_AT_MOST:
        return less(r, a, b, comparison == IS_AT_MOST);
    case IS_GREATER:
    case IS_AT_LEAST:
        return less(r, b, a, comparison == IS_AT_LEAST);
    default:
        return contains(r, b, a) == (comparison == IS_IN);
    }
}

static void merge_sort(struct render *r, struct entry *entries, struct entry *spare, size_t count, bool reverse) {
    if (count < 2)
        return;
    size_t half = count / 2;
    merge_sort(r, entries, spare, half, reverse);
    merge_sort(r, entries + half, spare, count - half, reverse);
    memcpy(spare, entries, half * sizeof *entries);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        bool overtakes =
            right < count && jj_compare(r, reverse ? IS_GREATER : IS_LESS, entries[right].key, spare[left].key);
        entries[to] = overtakes ? entries[right++] : spare[left++];
    }
}

void jj_sort(struct render *r, struct entry *entries, size_t count, bool reverse) {
    merge_sort(r, entries, jj_alloc(r, count / 2, sizeof *entries), count, reverse);
}
