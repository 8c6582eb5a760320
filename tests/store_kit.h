// Made-up states for the store's tests. Every byte follows from the tokens before it, so a wrong piece shows.
// The fixture of format version 1 was written with these functions, so what they compute must not change.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/path.h"
#include "store/slot_file.h"
#include "store/survey.h"

enum { KIT_VOCABULARY = 50, KIT_STATE = 2, KIT_LOGITS = 3 }; // the last two follow RECORD_ROWS and RECORD_WINDOW

static const struct tenant KIT_TENANT = {{7}};
static const struct memory_layout KIT_LAYOUTS[] = {
    [MEMORY_DENSE] = {MEMORY_DENSE, 24, 0, 0, 0},
    [MEMORY_WINDOW] = {MEMORY_WINDOW, 24, 16, 300, 0},
    [MEMORY_RECURRENT] = {MEMORY_RECURRENT, 0, 0, 0, 400},
    [MEMORY_HYBRID] = {MEMORY_HYBRID, 24, 0, 0, 400},
    [MEMORY_HYBRID_WINDOW] = {MEMORY_HYBRID_WINDOW, 8, 8, 40, 64},
    [MEMORY_OPAQUE] = {MEMORY_OPAQUE, 0, 0, 0, 0},
};

static inline uint64_t kit_mix(uint64_t value) {
    value = (value ^ (value >> 31)) * 0x9E3779B97F4A7C15 + 1;
    return value ^ (value >> 29);
}

static inline void kit_extend(struct tokens *tokens, uint64_t seed, int count) {
    for (int i = 0; i < count; i++) {
        seed = kit_mix(seed);
        tokens_append(tokens, &(token_id){(token_id)(seed % KIT_VOCABULARY)}, 1);
    }
}

static inline struct tokens kit_tokens(uint64_t seed, int count) {
    struct tokens tokens = {0};
    kit_extend(&tokens, seed, count);
    return tokens;
}

static inline struct cache_key kit_key(struct tokens tokens, int count) {
    return (struct cache_key){&KIT_TENANT, tokens.ids, count};
}

// `size` bytes, a multiple of 8, for each of the tokens [first, end).
static inline struct blob *kit_blob(const token_id *tokens, int part, int first, int end, size_t size) {
    struct blob *blob = alloc_required(blob_new((size_t)(end - first) * size));
    uint64_t hash = (uint64_t)part;
    for (int i = 0; i < end; i++) {
        hash = kit_mix(hash + (uint64_t)tokens[i]);
        for (size_t at = 0; i >= first && at < size; at += sizeof hash)
            memcpy(blob->data + (size_t)(i - first) * size + at, &(uint64_t){hash + at}, sizeof hash);
    }
    return blob;
}

static inline size_t kit_state_bytes(const struct memory_layout *layout, int length) {
    return layout->kind == MEMORY_OPAQUE ? 8 * (size_t)length : layout->state_bytes;
}

static inline void kit_add_runs(struct row_runs *runs, const token_id *tokens, int part, int first, int end,
                                size_t size) {
    enum { RUN_TOKENS = 1000 }; // not a multiple of the store's blocks
    for (; size && first < end; first += RUN_TOKENS)
        row_runs_add(runs, first, MIN(RUN_TOKENS, end - first),
                     kit_blob(tokens, part, first, MIN(first + RUN_TOKENS, end), size));
}

enum kit_parts { ROWS_ONLY, CHECKPOINT, WITH_LOGITS };

static inline struct snapshot kit_snapshot(const struct memory_layout *layout, struct cache_key key, int first_row,
                                           enum kit_parts parts) {
    int length = key.count;
    struct snapshot snapshot = {.length = length};
    kit_add_runs(&snapshot.rows, key.tokens, RECORD_ROWS, first_row, length, layout->row_bytes);
    if (parts == ROWS_ONLY)
        return snapshot;
    kit_add_runs(&snapshot.window, key.tokens, RECORD_WINDOW, layout_window_first(layout, length), length,
                 layout->window_row_bytes);
    if (kit_state_bytes(layout, length))
        snapshot.state = kit_blob(key.tokens, KIT_STATE, length - 1, length, kit_state_bytes(layout, length));
    if (parts == WITH_LOGITS)
        snapshot.logits = kit_blob(key.tokens, KIT_LOGITS, length - 1, length, KIT_VOCABULARY * sizeof(float));
    return snapshot;
}

// Releases `expected`.
static inline bool kit_same(const struct blob *found, struct blob *expected) {
    bool same = found && found->size == expected->size && memcmp(found->data, expected->data, found->size) == 0;
    blob_release(expected);
    return same;
}

static inline bool kit_runs_right(const struct row_runs *runs, const token_id *tokens, int part, int first, int end,
                                  size_t size) {
    for (size_t i = 0; i < runs->count; i++) {
        struct row_run run = runs->items[i];
        if (run.first != first || !kit_same(run.rows, kit_blob(tokens, part, first, first + run.count, size)))
            return false;
        first += run.count;
    }
    return !size || first >= end;
}

// Whether it is all that a request needs, and right.
static inline bool kit_right(const struct memory_layout *layout, const struct snapshot *snapshot, struct cache_key key,
                             int first_row) {
    int length = snapshot->length;
    size_t state_bytes = kit_state_bytes(layout, length);
    return length <= key.count &&
           kit_runs_right(&snapshot->rows, key.tokens, RECORD_ROWS, first_row, length, layout->row_bytes) &&
           kit_runs_right(&snapshot->window, key.tokens, RECORD_WINDOW, layout_window_first(layout, length), length,
                          layout->window_row_bytes) &&
           (!state_bytes ||
            kit_same(snapshot->state, kit_blob(key.tokens, KIT_STATE, length - 1, length, state_bytes))) &&
           (snapshot->logits ? kit_same(snapshot->logits, kit_blob(key.tokens, KIT_LOGITS, length - 1, length,
                                                                   KIT_VOCABULARY * sizeof(float)))
                             : length < key.count);
}

static inline struct snapshot kit_load(struct store *store, struct store_request request) {
    struct store_load *load = store_load_start(store, &request);
    while (!store_load_ready(load))
        usleep(100);
    return store_load_end(store, load);
}

static inline struct slot_owner kit_owner(enum memory_kind kind) {
    return (struct slot_owner){.identity = {1},
                               .tenant = KIT_TENANT,
                               .layout = KIT_LAYOUTS[kind],
                               .vocab_size = KIT_VOCABULARY,
                               .context = 999};
}

// With a checkpoint half-way.
static inline struct saved_slot kit_slot(enum memory_kind kind, int length) {
    struct saved_slot saved = {kit_tokens(1, length), alloc_zeroed(2, sizeof(struct snapshot)), 2};
    saved.snapshots[0] = kit_snapshot(&KIT_LAYOUTS[kind], kit_key(saved.tokens, length / 2), length, WITH_LOGITS);
    saved.snapshots[1] = kit_snapshot(&KIT_LAYOUTS[kind], kit_key(saved.tokens, length), 0, CHECKPOINT);
    return saved;
}
