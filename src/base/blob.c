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

static void *allocate(size_t bytes) {
    if (bytes < HUGE_PAGE_BYTES)
        return malloc(bytes);
    void *memory;
    if (posix_memalign(&memory, HUGE_PAGE_BYTES, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE // with small pages, the faults take longer than copying a checkpoint does
    madvise(memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
#endif
    return memory;
}

struct blob *blob_new(size_t size) {
    return adopt(allocate(sizeof(struct blob) + size), size);
}

struct blob *blob_new_resident(size_t size) {
    size_t bytes = sizeof(struct blob) + size, waste = -bytes % HUGE_PAGE_BYTES;
    bytes += waste <= bytes / WASTE_SHARE ? waste : 0;
    char *memory = allocate(bytes);
#ifdef MADV_POPULATE_WRITE
    size_t skipped = -(uintptr_t)memory % PAGE_BYTES;
    if (memory && bytes > skipped)
        madvise(memory + skipped, (bytes - skipped) / PAGE_BYTES * PAGE_BYTES, MADV_POPULATE_WRITE);
#endif
    return adopt((void *)memory, size);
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
