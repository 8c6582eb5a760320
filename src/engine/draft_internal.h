// The inside of `struct drafter`, for draft.c and draft_state.c.
#pragma once

#include "engine/draft.h"
#include "engine/model.h"

// What the engine has read in a slot, and the drafter has not. After engine_take_back it can reach past the engine's
// length, with tokens that the engine is about to read again.
struct lag {
    int first;            // the drafter's length
    struct tokens tokens; // from `first` on
    float *hidden;        // owned; the engine's hidden row before each of the tokens, and one after the last
    size_t capacity;      // of `hidden`, in floats
    bool lost;
};

struct drafter {
    enum drafter_kind kind;
    struct engine *engine;  // the one that owns this
    struct engine *context; // owned
    struct lag *lags;       // owned; one for each slot
    size_t width;           // floats in a hidden row; 0 for a draft model, which reads only tokens
    size_t stored_width;    // `width`, unless the memory is dense and so has no checkpoints to keep a row in
    float least_probability;
    float *(*hidden_row)(struct llama_context *context, int32_t index);
};

// Reads up to the engine's length. Fails if the slot is lost.
bool drafter_catch_up(struct drafter *drafter, int slot);

// Starts again at `length`, after a hidden row of zeros.
void drafter_reset(struct drafter *drafter, int slot, int length);

// Makes the engine's shape, and both row formats, cover the state of both contexts.
bool drafter_join_layouts(struct drafter *drafter, struct error *error);
