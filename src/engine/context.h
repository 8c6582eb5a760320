// The inside of `struct engine`, for engine.c, state.c and calibrate.c.
//
// A sequence blob is an 8-byte header and then, each only if the model has it: a section of full-attention rows, a
// section of window rows, and the recurrent state. A partial blob leaves out the first.
#pragma once

#include <llama.h>

#include "engine/engine.h"
#include "engine/ledger.h"
#include "engine/state_section.h"

enum { BLOB_HEADER_BYTES = 8 };

struct engine {
    struct engine_shape shape;
    struct llama_context *context; // owned
    llama_memory_t memory;         // the context's
    struct kernel_hook *kernels;   // owned, or NULL
    struct llama_batch batch;      // owned
    int *logits_index;             // owned; for each slot, its place in the latest batch
    _Atomic double deadline;       // set from any thread; 0 for none

    struct ledger ledger;
    int cells_reached; // the most cells in use since the cache was last packed

    // Learned by engine_calibrate, and unused when the memory is opaque.
    char blob_header[BLOB_HEADER_BYTES];
    struct section_format rows_format;
    struct section_format window_format;
    struct buffer no_state; // the recurrent part of an empty sequence's blob

    struct buffer transfer; // blobs on their way in or out; kept between calls to spare page faults
};

// The sequence that a unified cache has beyond the slots. It never decodes, and is empty between calls.
static inline int scratch_sequence(const struct engine *engine) {
    return engine->shape.slots;
}

// Replaces `out` with the sequence's blob.
bool engine_get_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct buffer *out);
bool engine_set_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct text blob);

// Sets the shape's layout: the model's own if a save and restore through it gives the same logits, else opaque.
bool engine_calibrate(struct engine *engine, const struct model *model, bool whole_states, struct error *error);

// Sets the shape's `call_tokens` and `mixes_lengths`.
void engine_limit_calls(struct engine *engine, const struct model *model);
