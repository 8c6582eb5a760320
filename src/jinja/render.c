// Failure, the heap and the output of a render. The heap is a stack of blocks, so that a loop can drop the garbage
// of each turn at once.
#include "jinja/render.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

// Below the size at which malloc maps fresh pages for every call.
enum { BLOCK_BYTES = 64 * 1024 };

struct heap_block {
    struct heap_block *next;
    size_t used;
    size_t capacity;
    alignas(int64_t) char data[];
};

void jj_fail(struct render *r, const char *format, ...) {
    char cause[sizeof r->error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail(r->error, ERROR_INVALID, "line %d: %s", r->line, cause);
    longjmp(r->escape, 1);
}

static _Noreturn void out_of_memory(struct render *r) {
    jj_fail(r, "the template needs more than %zu MiB of memory", r->limits.memory >> 20);
}

static struct heap_block *add_block(struct render *r, size_t size) {
    size_t capacity = MAX(size, BLOCK_BYTES);
    if (capacity > r->limits.memory - r->heap_bytes)
        out_of_memory(r);
    struct heap_block *block = capacity == BLOCK_BYTES ? r->spare : NULL;
    if (block)
        r->spare = NULL;
    else
        block = malloc(sizeof *block + capacity);
    if (!block)
        jj_fail(r, "out of memory");
    *block = (struct heap_block){.next = r->blocks, .capacity = capacity};
    r->heap_bytes += capacity;
    r->blocks = block;
    return block;
}

void *jj_alloc(struct render *r, size_t count, size_t item_size) {
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > r->limits.memory)
        out_of_memory(r);
    size = (size + alignof(int64_t) - 1) / alignof(int64_t) * alignof(int64_t);
    jj_spend_bulk(r, size);
    struct heap_block *block = r->blocks;
    if (!block || size > block->capacity - block->used)
        block = add_block(r, size);
    block->used += size;
    return block->data + block->used - size;
}

struct heap_mark jj_mark(const struct render *r) {
    return (struct heap_mark){r->blocks, r->blocks ? r->blocks->used : 0, r->pins};
}

void jj_rewind(struct render *r, struct heap_mark mark) {
    if (r->pins != mark.pins)
        return;
    while (r->blocks != mark.block) {
        struct heap_block *block = r->blocks;
        r->blocks = block->next;
        r->heap_bytes -= block->capacity;
        if (!r->spare && block->capacity == BLOCK_BYTES)
            r->spare = block;
        else
            free(block);
    }
    if (mark.block)
        mark.block->used = mark.used;
}

void jj_free_heap(struct render *r) {
    jj_rewind(r, (struct heap_mark){.pins = r->pins});
    json_decref(r->parsed);
    free(r->spare);
    r->spare = NULL;
}

void jj_check_size(struct render *r, size_t size) {
    if (size > r->limits.text)
        jj_fail(r, "the template makes more than %zu MiB of text", r->limits.text >> 20);
}

void jj_write(struct render *r, struct text text) {
    jj_check_size(r, r->out->size - r->out_start + text.size);
    jj_spend(r, 1);
    jj_spend_bulk(r, text.size);
    buffer_append_text(r->out, text);
}

void jj_write_repeated(struct render *r, struct text text, int64_t count) {
    if (count <= 0 || !text.size)
        return;
    jj_check_size(r, (size_t)count);
    jj_check_size(r, (size_t)count * text.size);
    while (count--)
        jj_write(r, text);
}
