#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// Large enough to make malloc rare, small enough that a short request does not notice zeroing it.
enum { BLOCK_BYTES = 16 * 1024 };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) char data[];
};

void *arena_alloc(struct arena *arena, size_t size) {
    size = (size + alignof(max_align_t) - 1) / alignof(max_align_t) * alignof(max_align_t);
    struct arena_block *block = arena->blocks;
    if (!block || size > block->capacity - block->used) {
        // A large item gets a block of its own behind the one being filled.
        bool alone = block && size > BLOCK_BYTES / 4;
        struct arena_block **link = alone ? &block->next : &arena->blocks;
        size_t capacity = alone ? size : MAX(size, BLOCK_BYTES);
        block = alloc_zeroed(1, sizeof *block + capacity);
        block->capacity = capacity;
        block->next = *link;
        *link = block;
    }
    block->used += size;
    arena->bytes += size;
    return block->data + block->used - size;
}

struct text arena_copy(struct arena *arena, struct text text) {
    char *copy = arena_alloc(arena, text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    return (struct text){copy, text.size};
}

void arena_free(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->bytes = 0;
}
