// The state of one render: its limits, its heap and its output. Names shared by this folder's files start with jj_.
// A failure jumps straight back to the entry point, so nothing but the heap and `out` may own memory meanwhile.
#pragma once

#include <jansson.h>
#include <setjmp.h>
#include <stdint.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"

struct jinja;

struct limits {
    size_t steps;  // before the allowance that grows with the input
    size_t memory; // bytes of live values
    size_t text;   // bytes of the output, or of one string; below 4 GiB
    size_t stack;  // bytes
};

// A position in the heap.
struct heap_mark {
    struct heap_block *block;
    size_t used;
    size_t pins;
};

enum flow { FLOW_NORMAL, FLOW_BREAK, FLOW_CONTINUE };

struct render {
    struct limits limits;
    struct buffer *out; // borrowed; strings are also built at its end and then taken off
    size_t out_start;
    struct heap_block *blocks; // owned, newest first
    struct heap_block *spare;  // owned; spares a loop that crosses the end of a block a malloc for each turn
    size_t heap_bytes;
    size_t pins; // counts the changes that may have made an older value point to a newer one
    size_t steps;
    size_t input_bytes;
    size_t input_width; // items in the largest array or object
    uintptr_t stack_base;
    unsigned builtins_running;
    enum flow flow;
    int line;
    json_t *parsed; // owned; what from_json is importing, or NULL
    time_t now;
    struct error *error;
    jmp_buf escape;
};

// jinja_render with other limits.
bool jj_render_within(const struct jinja *template, const json_t *variables, time_t now, struct limits limits,
                      struct buffer *out, struct error *error);

_Noreturn void jj_fail(struct render *r, const char *format, ...) __attribute__((format(printf, 2, 3)));

// The arguments for "%.*s", cut short so that a long name cannot crowd out the rest of a message.
#define SHOWN(text) (int)MIN((text).size, 200), (text).data

static inline void jj_spend(struct render *r, size_t steps) {
    r->steps += steps;
    if (r->steps > r->limits.steps)
        jj_fail(r, "the template takes more than %zu steps", r->limits.steps);
}

// For bytes that are copied or compared in bulk, about 32 in the time of a step.
static inline void jj_spend_bulk(struct render *r, size_t bytes) {
    jj_spend(r, bytes / 32);
}

// Every recursive function starts with this.
static inline void jj_descend(struct render *r) {
    jj_spend(r, 1);
    if (r->stack_base - (uintptr_t)__builtin_frame_address(0) > r->limits.stack)
        jj_fail(r, "calls, expressions or values are nested too deeply");
}

// Not zeroed. It lasts until the render ends, or until a rewind to an earlier mark.
void *jj_alloc(struct render *r, size_t count, size_t item_size) __attribute__((returns_nonnull));
struct heap_mark jj_mark(const struct render *r);

// Releases what was allocated since `mark`, unless something was pinned meanwhile.
void jj_rewind(struct render *r, struct heap_mark mark);
void jj_free_heap(struct render *r);

void jj_check_size(struct render *r, size_t size);
void jj_write(struct render *r, struct text text);
void jj_write_repeated(struct render *r, struct text text, int64_t count);
