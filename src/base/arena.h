// Many allocations with one owner and one release. A zeroed arena is empty.
#pragma once

#include "base/text.h"

struct arena {
    struct arena_block *blocks; // owned; the one being filled comes first
    size_t bytes;               // handed out so far, for callers that enforce a limit
};

// Zeroed and aligned for any type.
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));

// The copy is followed by a NUL.
struct text arena_copy(struct arena *arena, struct text text);
void arena_free(struct arena *arena);
