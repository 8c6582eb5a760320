// A digest of whatever changes a sequence's state: the model's files, the settings of the computation and the layout
// of the state, and all these of a head or draft model.
// Names, threads, slots and the size of the context are no part of it.
#pragma once

#include <stdint.h>

#include "base/error.h"

enum { IDENTITY_BYTES = 32 };

struct engine;
struct engine_options;
struct identity;
struct model;

// Call it just before model_load: it holds the files open, so that it cannot mistake later ones for those loaded.
// Their digests are remembered in `memo_folder`, unless that is NULL. It borrows `options`.
struct identity *identity_new(const struct engine_options *options, const char *memo_folder);
void identity_free(struct identity *identity); // accepts NULL

// Call it once, before the engine is in use.
void identity_describe(struct identity *identity, const struct model *model, const struct engine *engine);

// Safe from any thread. The first call may read all the weights; it gives up with ERROR_UNAVAILABLE on the options'
// stop.
bool identity_digest(struct identity *identity, uint8_t digest[IDENTITY_BYTES], struct error *error);
