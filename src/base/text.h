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

// Without ASCII white space at either end.
struct text text_trim(struct text text);
