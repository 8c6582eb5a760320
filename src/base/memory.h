// Allocation that never returns NULL: the process stops with a message when a small allocation fails.
// Sizes that a client controls are bounded before they get here. Cache payloads use blob.h, which may fail.
#pragma once

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#undef MIN // some systems define these in headers that others include
#undef MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// Passes on what another allocator returned, or stops the process if that is NULL.
void *alloc_required(void *memory) __attribute__((returns_nonnull));

// Each result belongs to the caller, who releases it with free().
void *alloc_zeroed(size_t count, size_t item_size) __attribute__((returns_nonnull));
void *alloc_copy(const void *data, size_t size) __attribute__((returns_nonnull));
char *alloc_string(const char *string) __attribute__((returns_nonnull));

// Returns `items`, moved if need be, with room for `needed` items. Capacity doubles, so appending is amortized.
void *alloc_grow(void *items, size_t *capacity, size_t needed, size_t item_size) __attribute__((returns_nonnull));
