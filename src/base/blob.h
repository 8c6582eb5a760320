// Large bytes with shared ownership. The maker fills a blob, and nobody changes it once a second owner has it.
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct blob {
    atomic_int owners;
    size_t size;
    alignas(max_align_t) uint8_t data[];
};

// Unwritten bytes with one owner, or NULL if memory is short: a cache can do without.
struct blob *blob_new(size_t size);

// The same, for bytes that are about to be filled in a hurry: page faults would take longer than the filling.
struct blob *blob_new_resident(size_t size);

// A filled blob with one owner. It cannot fail, so it is for megabytes, not gigabytes.
struct blob *blob_copy(const void *data, size_t size) __attribute__((returns_nonnull));

// Both accept NULL, from any thread.
struct blob *blob_retain(struct blob *blob);
void blob_release(struct blob *blob);
