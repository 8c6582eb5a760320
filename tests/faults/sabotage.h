// Ways to spoil a snapshot that leave it well formed, so that only its logits can tell.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "engine/snapshot.h"

enum { START_UP_PROBE_TOKENS = 6 }; // left sound, or the engine would notice the fault as it opens

static bool fault_is(const char *name) {
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

static struct blob *copy_of(const struct blob *blob) {
    struct blob *copy = alloc_required(blob_new(blob->size));
    memcpy(copy->data, blob->data, blob->size);
    return copy;
}

// Spoiling gives each token the values of the one before it, and leaves its keys and its position.
static struct row_runs copy_runs(const struct row_runs *runs, bool spoil) {
    struct row_runs copy = {0};
    for (size_t i = 0; i < runs->count; i++) {
        struct row_run run = runs->items[i];
        struct blob *rows = copy_of(run.rows);
        size_t row_bytes = rows->size / (size_t)run.count, half = row_bytes / 2;
        for (int row = 1; spoil && row < run.count; row++)
            memcpy(rows->data + row * row_bytes + half, run.rows->data + (row - 1) * row_bytes + half,
                   row_bytes - half);
        row_runs_add(&copy, run.first, run.count, rows);
    }
    return copy;
}

// Halves every float that is of a size to matter. Counts and types, read as floats, are far smaller.
static void fade_state(struct blob *state) {
    for (size_t at = 0; at + sizeof(float) <= state->size; at += sizeof(float)) {
        float value;
        memcpy(&value, state->data + at, sizeof value);
        if (value * value > 1e-12F && value * value < 1e12F)
            value /= 2;
        memcpy(state->data + at, &value, sizeof value);
    }
}

// A copy, which the caller frees. FAULT is rows, window, state or lost.
static struct snapshot sabotage(const struct snapshot *sound) {
    bool due = sound->length > START_UP_PROBE_TOKENS;
    if (due && fault_is("lost"))
        return (struct snapshot){0};
    struct snapshot copy = {
        .length = sound->length,
        .rows = copy_runs(&sound->rows, due && fault_is("rows")),
        .window = copy_runs(&sound->window, due && fault_is("window")),
        .state = sound->state ? copy_of(sound->state) : NULL,
        .logits = blob_retain(sound->logits),
    };
    if (due && copy.state && fault_is("state"))
        fade_state(copy.state);
    return copy;
}
