// A GBNF grammar compiled to a graph over bytes, and a matcher that follows it token by token.
#pragma once

#include <stdatomic.h>

#include "engine/sampler.h"

enum grammar_op {
    OP_PASS,   // go to `next`
    OP_FAIL,   // no text gets from here to the end of the rule
    OP_BYTE,   // read a byte in `low`..`high`, then `next`
    OP_FORK,   // both `next` and `other`
    OP_CALL,   // match the rule that starts at `other`, then `next`
    OP_RETURN, // the end of a rule
    OP_REPEAT, // count the trips round `other`, and leave by `next` after `low`..`high` of them
    OP_STEP,   // count one step, unless `high` were taken already
};

// Node 0 is the one OP_RETURN, which all rules share.
struct grammar_node {
    uint8_t op;
    bool literal; // an OP_BYTE from a quoted string, which a control token may match
    int next, other;
    int low, high;
};

enum { REPEAT_FOREVER = INT32_MAX };

// Immutable once built. Every node that is not OP_FAIL leads to the end of its rule, so there are no dead ends.
struct grammar {
    atomic_int owners;
    const struct vocab *vocab;  // borrowed
    struct grammar_node *nodes; // owned
    int count;
    size_t capacity;
    int root;
    uint8_t byte_class[256]; // no node tells the bytes of one class apart
    int class_count;
};

// Fills `nodes` and `root`. A NUL follows `gbnf`.
bool grammar_parse(struct grammar *grammar, struct text gbnf, struct error *error);
struct grammar *grammar_retain(const struct grammar *grammar);

// One thread uses a matcher at a time. It keeps its grammar alive.
struct matcher;

struct matcher *matcher_new(const struct grammar *grammar);
void matcher_free(struct matcher *matcher);

// Whether the text so far is a whole match.
bool matcher_complete(const struct matcher *matcher);
bool matcher_allows(struct matcher *matcher, token_id id);

// Both return false, and change nothing, if the grammar forbids it.
bool matcher_accept_token(struct matcher *matcher, token_id id);
bool matcher_accept_text(struct matcher *matcher, struct text text);
