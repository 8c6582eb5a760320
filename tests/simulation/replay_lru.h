// The caches that a replay is measured against. They count bytes and hold nothing, and have no overhead.
#pragma once

#include "engine/engine.h"
#include "simulation/replay_trace.h"

struct lru_settings {
    size_t budget;
    int grid;         // tokens between checkpoints; a multiple of TRACE_BLOCK
    bool renews_path; // a request renews every checkpoint that it passes, and not only the one that it resumes at
    bool keeps_ends;  // it also takes a checkpoint at the end of each prompt and reply
};

// The prompt tokens that such a cache reads. Beside its budget, it can go on from the sequences that the slots hold.
long lru_tokens_read(const struct trace *trace, const struct engine_shape *shape, struct lru_settings settings);

// The same for a cache that keeps everything and resumes anywhere.
long unlimited_tokens_read(const struct trace *trace);
