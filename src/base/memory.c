#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *alloc_required(void *memory) {
    if (!memory) {
        (void)fputs("reprise: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *alloc_zeroed(size_t count, size_t item_size) {
    return alloc_required(calloc(MAX(count, 1), MAX(item_size, 1)));
}

void *alloc_copy(const void *data, size_t size) {
    void *copy = alloc_required(malloc(MAX(size, 1)));
    return size ? memcpy(copy, data, size) : copy;
}

char *alloc_string(const char *string) {
    return alloc_required(strdup(string));
}

void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(MAX(needed, 2 * *capacity), 8);
    return alloc_required(*capacity > SIZE_MAX / item_size ? NULL : realloc(items, *capacity * item_size));
}
