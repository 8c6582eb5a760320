// The context: numbered slots to compute in, and their state moved in and out as snapshots.
// One thread uses it at a time. The simulation links a fake behind this header.
#pragma once

#include "base/error.h"
#include "base/tokens.h"
#include "engine/snapshot.h"

struct engine;
struct engine_options;
struct model;

struct engine_shape {
    struct memory_layout layout;
    int slots;
    int context; // the most tokens in one sequence
    int vocab_size;
    int call_tokens;        // the most tokens in one decode call
    bool mixes_lengths;     // one call may hold spans of different lengths
    bool unified;           // slots draw on one pool of `context` cells, and can share rows
    bool foreign_rows_cost; // attention is slowed by the rows of other slots
    const char *kernels;    // which of our kernels are in use, for people to read
};

// Borrows `model`, which must outlive it.
struct engine *engine_open(const struct model *model, const struct engine_options *options, struct error *error);
void engine_close(struct engine *engine);
const struct engine_shape *engine_shape(const struct engine *engine);
