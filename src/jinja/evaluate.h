// Running the tree: expressions, statements, loops and macros.
#pragma once

#include "jinja/syntax.h"

// The variables of one run of a scope. Only code of that scope assigns to them, so they need no pins.
struct frame {
    const struct frame *parent;
    struct value slots[];
};

struct closure {
    const struct node *node;
    const struct frame *frame;
};

static inline const struct value *jj_slot(const struct frame *frame, unsigned hops, unsigned slot) {
    while (hops--)
        frame = frame->parent;
    return &frame->slots[slot];
}

// evaluate.c
struct value jj_evaluate(struct render *r, const struct frame *frame, const struct node *node);

// Writes the value without first building it, where that is possible.
void jj_emit(struct render *r, const struct frame *frame, const struct node *node);

// execute.c
struct frame *jj_enter(struct render *r, const struct frame *parent, const struct scope *scope);
void jj_bind(struct render *r, struct frame *frame, const struct node *target, struct value value);
void jj_execute(struct render *r, struct frame *frame, const struct node *statements);
void jj_run_block(struct render *r, const struct frame *frame, const struct node *block);

// calls.c
struct value jj_call(struct render *r, const struct frame *frame, const struct node *node);
struct value jj_apply(struct render *r, const struct frame *frame, const struct node *node);

// loops.c
void jj_run_loop(struct render *r, const struct frame *frame, const struct node *node, struct value items,
                 int64_t depth);
struct value jj_recurse(struct render *r, const struct loop *loop, const struct call *call);
size_t jj_loop_length(struct render *r, struct loop *loop);
