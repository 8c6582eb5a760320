// Sessions in kv-cache-tester's format, merged into one list of requests.
//
// A trace names each whole block of a prompt by a number that holds within its session, so prompts are paths in a tree
// of blocks. It has no text of replies. A reply is taken to be the start of what the next request adds, if that request
// goes on from its prompt, and otherwise to be text that never comes back.
#pragma once

#include "base/error.h"
#include "base/tokens.h"

enum { TRACE_BLOCK = 64 }; // tokens

// Blocks refer to each other by index. Block 0 is the empty prompt.
struct trace_block {
    int parent, child, sibling;
    int depth;  // in blocks
    int64_t id; // the trace's, or 0 in a reply that never comes back
};

struct trace_request {
    double time;
    int prompt, reply; // the block that each ends with; the same if the reply is shorter than a block
    int tool_tokens, system_tokens;
    bool from_user; // and not only a tool's result
};

// A zeroed trace is empty. Both arrays are owned.
struct trace {
    struct trace_block *blocks;
    size_t block_count, block_capacity;
    struct trace_request *requests;
    size_t request_count, request_capacity;
    int too_long; // requests that were left out
};

// Adds a session that starts at `start`, without the requests that would not fit in `context` tokens.
bool trace_add_session(struct trace *trace, const char *path, double start, int context, struct error *error);
void trace_sort(struct trace *trace);
void trace_free(struct trace *trace);

// Fills `path` with the blocks from the first to `last`, and returns how many they are.
int trace_path(const struct trace *trace, int last, int *path);

static inline int trace_tokens(const struct trace *trace, int last) {
    return trace->blocks[last].depth * TRACE_BLOCK;
}
