#include "simulation/replay_lru.h"

#include <stdlib.h>

#include "base/memory.h"

// Each block has two items, its rows and its checkpoint. Those that are stored form a ring with item 0.
struct item {
    int newer, older;
    bool stored;
};

struct lru {
    const struct trace *trace;
    const struct engine_shape *shape;
    struct lru_settings settings;
    struct item *items; // owned
    size_t bytes;
    int *path; // owned; of the present request
    int *live; // owned; the last block of each slot's sequence or 0, the latest first
};

static int rows_of(int block) {
    return 2 * block;
}

static int checkpoint_of(int block) {
    return 2 * block + 1;
}

static size_t item_bytes(const struct lru *lru, int item) {
    return item % 2 ? lru->shape->layout.state_bytes : lru->shape->layout.row_bytes * TRACE_BLOCK;
}

static void drop(struct lru *lru, int item) {
    struct item *items = lru->items;
    if (!items[item].stored)
        return;
    items[items[item].newer].older = items[item].older;
    items[items[item].older].newer = items[item].newer;
    items[item].stored = false;
    lru->bytes -= item_bytes(lru, item);
}

static void renew(struct lru *lru, int item) {
    struct item *items = lru->items;
    drop(lru, item);
    items[item] = (struct item){.older = items[0].older, .stored = true};
    items[items[0].older].newer = item;
    items[0].older = item;
    lru->bytes += item_bytes(lru, item);
}

// The slot whose whole sequence is the longest prefix of the path's first `count` blocks, or -1.
static int live_slot(const struct lru *lru, int count) {
    int best = -1;
    for (int slot = 0, deepest = 0; slot < lru->shape->slots; slot++) {
        int depth = lru->trace->blocks[lru->live[slot]].depth;
        if (depth > deepest && depth <= count && lru->path[depth - 1] == lru->live[slot]) {
            best = slot;
            deepest = depth;
        }
    }
    return best;
}

// The sequence takes `slot`, or else the stalest one. All share one context.
static void go_live(struct lru *lru, int slot, int last) {
    for (slot = slot < 0 ? lru->shape->slots - 1 : slot; slot > 0; slot--)
        lru->live[slot] = lru->live[slot - 1];
    lru->live[0] = last;
    for (int tokens = 0; slot < lru->shape->slots; slot++) {
        tokens += trace_tokens(lru->trace, lru->live[slot]);
        if (tokens > lru->shape->context)
            lru->live[slot] = 0;
    }
}

// Returns the blocks read.
static int serve(struct lru *lru, const struct trace_request *request) {
    int prompt = lru->trace->blocks[request->prompt].depth;
    int end = trace_path(lru->trace, request->reply, lru->path);
    int slot = live_slot(lru, prompt);
    int resume = slot < 0 ? 0 : lru->trace->blocks[lru->live[slot]].depth;
    for (int at = resume; at < prompt && lru->items[rows_of(lru->path[at])].stored; at++)
        resume = lru->items[checkpoint_of(lru->path[at])].stored ? at + 1 : resume;
    go_live(lru, slot, request->reply);

    // From the end backwards, so that a path is evicted from its end and no checkpoint outlives its rows.
    const struct lru_settings *settings = &lru->settings;
    for (int depth = end; depth > 0; depth--) {
        int block = lru->path[depth - 1];
        bool placed =
            depth * TRACE_BLOCK % settings->grid == 0 || (settings->keeps_ends && (depth == prompt || depth == end));
        bool used = lru->items[checkpoint_of(block)].stored && (settings->renews_path || depth >= resume);
        if (used || (placed && depth > resume))
            renew(lru, checkpoint_of(block));
        renew(lru, rows_of(block));
    }
    while (lru->bytes > settings->budget)
        drop(lru, lru->items[0].newer);
    return prompt - resume;
}

long lru_tokens_read(const struct trace *trace, const struct engine_shape *shape, struct lru_settings settings) {
    struct lru lru = {
        .trace = trace,
        .shape = shape,
        .settings = settings,
        .items = alloc_zeroed(2 * trace->block_count, sizeof *lru.items),
        .path = alloc_zeroed((size_t)shape->context / TRACE_BLOCK, sizeof *lru.path),
        .live = alloc_zeroed((size_t)shape->slots, sizeof *lru.live),
    };
    long blocks = 0;
    for (size_t i = 0; i < trace->request_count; i++)
        blocks += serve(&lru, &trace->requests[i]);
    free(lru.items);
    free(lru.path);
    free(lru.live);
    return blocks * TRACE_BLOCK;
}

long unlimited_tokens_read(const struct trace *trace) {
    bool *seen = alloc_zeroed(trace->block_count, sizeof *seen);
    long blocks = 0;
    for (size_t i = 0; i < trace->request_count; i++) {
        const struct trace_request *request = &trace->requests[i];
        for (int block = request->reply; block && !seen[block]; block = trace->blocks[block].parent) {
            seen[block] = true;
            blocks += trace->blocks[block].depth <= trace->blocks[request->prompt].depth;
        }
    }
    free(seen);
    return blocks * TRACE_BLOCK;
}
