// The drafter: a second context that guesses the engine's next tokens. For engine/ only.
//
// It reads what the engine reads, but late, so that it needs few passes and never keeps a token that was taken back.
// Its rows follow the engine's in each stored row, and the rest of its state follows the engine's in each checkpoint.
// If it fails, the slot goes on without drafts and cannot be saved until it is emptied or restored.
#pragma once

#include "engine/context.h"

// Gives `engine` the drafter that `model` has, and widens the engine's shape to cover its state.
bool drafter_open(struct engine *engine, const struct model *model, const struct engine_options *options,
                  struct error *error);
void drafter_close(struct drafter *drafter); // accepts NULL

// After a decode, while the engine's ledger still has the lengths from before it.
void drafter_follow(struct drafter *drafter, const struct span *spans, int count);

bool drafter_can_cut(struct drafter *drafter, int slot, int length);
void drafter_cut(struct drafter *drafter, int slot, int length);

// Its part of a checkpoint.
size_t drafter_state_bytes(struct drafter *drafter, int slot);
bool drafter_save(struct drafter *drafter, int slot, const struct row_runs *rows, struct state_part state);

// Call it before the engine's own restore. `state` is all of the snapshot's; the drafter takes its part off the end.
bool drafter_restore(struct drafter *drafter, int slot, const struct snapshot *snapshot, int donor, int borrowed,
                     struct text *state);

// The context whose state is stored beside the engine's, or NULL.
const struct engine *drafter_stored_context(const struct drafter *drafter);
