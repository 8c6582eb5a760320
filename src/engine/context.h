// The inside of `struct engine`, for engine/ only.
//
// An engine is one libllama context, and perhaps a drafter, whose context is a `struct engine` too. The functions named
// context_ work on one context alone, and those of engine.h on both.
//
// A sequence blob is an 8-byte header and then, each only if the model has it: a section of full-attention rows, a
// section of window rows, and the recurrent state. A partial blob leaves out the first.
#pragma once

#include <llama.h>

#include "engine/engine.h"
#include "engine/ledger.h"
#include "engine/state_section.h"

enum { BLOB_HEADER_BYTES = 8 };

struct draft_options;

struct state_mark {
    int length; // 0 if there is none
    struct buffer blob;
};

// Bytes of a state blob that is being filled.
struct state_part {
    uint8_t *data;
    size_t size;
};

struct engine {
    struct engine_shape shape;
    struct memory_layout layout;   // of this context; the shape's covers the drafter too
    struct drafter *drafter;       // owned, or NULL
    struct buffer drafts;          // what the shape's `drafts` points to
    struct state_mark *marks;      // owned; one for each slot
    struct llama_context *context; // owned
    llama_memory_t memory;         // the context's
    struct kernel_hook *kernels;   // owned, or NULL
    struct llama_batch batch;      // owned
    int *logits_index;             // owned; for each slot, its place in the latest batch
    _Atomic double deadline;       // set from any thread; 0 for none

    struct ledger ledger;
    struct positions *positions; // owned; one for each slot
    int cells_reached;           // the most cells in use since the cache was last packed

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

static inline llama_pos position_of(const struct engine *engine, int slot, int index) {
    return positions_place(&engine->positions[slot], index).position;
}

// Makes a context that is not yet calibrated.
struct engine *context_open(const struct model *model, struct llama_context_params params, bool own_kernels,
                            struct error *error);
void context_close(struct engine *engine); // accepts NULL
bool context_can_cut(struct engine *engine, int slot, int length);
void context_cut(struct engine *engine, int slot, int length);
int32_t context_decode_image(struct engine *engine, const struct span *span,
                             struct image_rows rows); // llama_decode's status
int context_take_back(struct engine *engine, int slot, int length);
size_t context_state_bytes(struct engine *engine, int slot);
bool context_save(struct engine *engine, int slot, const struct row_runs *rows, const struct row_runs *window,
                  struct state_part state);
bool context_restore(struct engine *engine, int slot, const struct snapshot *snapshot, struct text state, int donor,
                     int borrowed);

// Replaces `out` with the sequence's blob.
bool engine_get_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct buffer *out);
bool engine_set_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct text blob);

// Sets the layout: the model's own if a save and restore through it gives the same logits, else opaque.
// Also sets `foreign_rows_cost`, which shows only once the context has computed.
bool engine_calibrate(struct engine *engine, const struct model *model, bool whole_states, struct error *error);

// Sets the shape's `call_tokens` and `mixes_lengths`.
void engine_limit_calls(struct engine *engine, const struct model *model);

// Whether a save and restore gives the same logits. Needs an empty first slot, and leaves it so.
bool engine_restores_exactly(struct engine *engine);

// Sets the shape's `drafts` and `draft_limits`, once the layout is known.
void engine_limit_drafts(struct engine *engine, const struct model *model, const struct draft_options *options);
