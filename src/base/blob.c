#include "base/blob.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

struct blob *blob_new(size_t size) {
    struct blob *blob = malloc(sizeof *blob + size);
    if (blob) {
        atomic_init(&blob->owners, 1);
        blob->size = size;
    }
    return blob;
}

struct blob *blob_copy(const void *data, size_t size) {
    struct blob *blob = alloc_required(blob_new(size));
    memcpy(blob->data, data, size);
    return blob;
}

struct blob *blob_retain(struct blob *blob) {
    if (blob)
        atomic_fetch_add(&blob->owners, 1);
    return blob;
}

void blob_release(struct blob *blob) {
    if (blob && atomic_fetch_sub(&blob->owners, 1) == 1)
        free(blob);
}
