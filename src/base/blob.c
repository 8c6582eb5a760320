#include "base/blob.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory.h"

enum {
    PAGE_BYTES = 4096,
    HUGE_PAGE_BYTES = 2 << 20,
    WASTE_SHARE = 8, // a last huge page is taken whole if that adds no more than an eighth
};

static struct blob *adopt(struct blob *blob, size_t size) {
    if (blob) {
        atomic_init(&blob->owners, 1);
        blob->size = size;
    }
    return blob;
}

struct blob *blob_new(size_t size) {
    return adopt(malloc(sizeof(struct blob) + size), size);
}

struct blob *blob_new_resident(size_t size) {
    size_t bytes = sizeof(struct blob) + size, waste = -bytes % HUGE_PAGE_BYTES;
    bytes += waste <= bytes / WASTE_SHARE ? waste : 0;
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : PAGE_BYTES, bytes) != 0)
        return NULL;
#ifdef MADV_POPULATE_WRITE
    madvise(memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    madvise(memory, bytes - bytes % PAGE_BYTES, MADV_POPULATE_WRITE);
#endif
    return adopt(memory, size);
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
