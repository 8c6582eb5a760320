// A borrowed run of bytes. It owns nothing, may hold NULs and need not end in one.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct text {
    const char *data;
    size_t size;
};

#define TEXT(literal) ((struct text){literal, sizeof(literal) - 1})
#define TEXT_NOT_FOUND ((size_t)-1)

struct text text_of(const char *string);
struct text text_slice(struct text text, size_t from, size_t to);
bool text_equal(struct text a, struct text b);
bool text_starts_with(struct text text, struct text prefix);
bool text_ends_with(struct text text, struct text suffix);

// The size of the common prefix.
size_t text_common(struct text a, struct text b);

// The offset of the first `needle` at or after `from`, or TEXT_NOT_FOUND.
size_t text_find(struct text text, struct text needle, size_t from);

// Zeroed, it is empty.
struct byte_set {
    bool has[256];
    int count;
    char latest;
};

void byte_set_add(struct byte_set *set, char byte);

// The offset of the first byte at or after `from` that is in the set, or else the text's size.
size_t text_find_any(struct text text, const struct byte_set *set, size_t from);

// Without ASCII white space at either end.
struct text text_trim(struct text text);
