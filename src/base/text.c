#include "base/text.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

struct text text_of(const char *string) {
    return (struct text){string, strlen(string)};
}

struct text text_slice(struct text text, size_t from, size_t to) {
    assert(from <= to && to <= text.size);
    return (struct text){from ? text.data + from : text.data, to - from};
}

bool text_equal(struct text a, struct text b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

bool text_starts_with(struct text text, struct text prefix) {
    return text.size >= prefix.size && text_equal(text_slice(text, 0, prefix.size), prefix);
}

bool text_ends_with(struct text text, struct text suffix) {
    return text.size >= suffix.size && text_equal(text_slice(text, text.size - suffix.size, text.size), suffix);
}

size_t text_common(struct text a, struct text b) {
    enum { BLOCK = 256 }; // long enough for memcmp to be fast
    size_t limit = a.size < b.size ? a.size : b.size, at = 0;
    while (at + BLOCK <= limit && memcmp(a.data + at, b.data + at, BLOCK) == 0)
        at += BLOCK;
    while (at < limit && a.data[at] == b.data[at])
        at++;
    return at;
}

size_t text_find(struct text text, struct text needle, size_t from) {
    if (from > text.size || needle.size > text.size - from)
        return TEXT_NOT_FOUND;
    if (needle.size == 0)
        return from;
    const char *found = memmem(text.data + from, text.size - from, needle.data, needle.size);
    return found ? (size_t)(found - text.data) : TEXT_NOT_FOUND;
}

struct text text_trim(struct text text) {
    size_t from = 0;
    size_t to = text.size;
    while (from < to && isspace((unsigned char)text.data[from]))
        from++;
    while (to > from && isspace((unsigned char)text.data[to - 1]))
        to--;
    return text_slice(text, from, to);
}

void byte_set_add(struct byte_set *set, char byte) {
    set->count += !set->has[(unsigned char)byte];
    set->has[(unsigned char)byte] = true;
    set->latest = byte;
}

size_t text_find_any(struct text text, const struct byte_set *set, size_t from) {
    if (set->count == 1 && from < text.size) { // most vocabularies start every control token with '<'
        const char *found = memchr(text.data + from, set->latest, text.size - from);
        return found ? (size_t)(found - text.data) : text.size;
    }
    while (from < text.size && !set->has[(unsigned char)text.data[from]])
        from++;
    return from < text.size ? from : text.size;
}
