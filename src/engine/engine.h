// The context: numbered slots to compute in, and their state moved in and out as snapshots.
// One thread uses it at a time. The simulation links a fake behind this header.
#pragma once

#include "base/error.h"
#include "base/tokens.h"
#include "engine/snapshot.h"

struct engine;
struct engine_options;
struct model;

enum { DRAFT_TOKENS_MAX = 255 };

// A zeroed struct turns drafts off.
struct draft_limits {
    int suffix_tokens;   // the longest draft from a suffix match
    int model_tokens;    // the longest that engine_propose gives
    int shortest;        // of those, that is worth checking
    bool fixed;          // lengths do not follow acceptance and cost
    int call_tokens;     // the most tokens of replies in a call that checks a draft
    int unmarked_tokens; // a longer span can be taken back only to a mark
};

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
    const char *drafts;     // where drafts come from, for people to read; NULL when they are off
    struct draft_limits draft_limits;
};

// Whether one slot's tokens take room from the others.
static inline bool engine_pools_cells(const struct engine_shape *shape) {
    return shape->unified && shape->layout.kind != MEMORY_RECURRENT;
}

// Borrows `model`, which must outlive it.
struct engine *engine_open(const struct model *model, const struct engine_options *options, struct error *error);
void engine_close(struct engine *engine);
const struct engine_shape *engine_shape(const struct engine *engine);

// Tokens that continue a slot.
struct span {
    int slot;
    const token_id *tokens;
    int count;
    bool wants_logits; // of its last token
    int drafted;       // its last tokens that are guesses; logits are also given before each of them
};

enum decode_result {
    DECODE_DONE,
    DECODE_NO_ROOM, // nothing changed
    DECODE_FAILED,  // any slot may have been emptied: ask engine_length
};

// One span for each slot at most, within the shape's `call_tokens` and `mixes_lengths`.
enum decode_result engine_decode(struct engine *engine, const struct span *spans, int count);

// What the model reads in the place of cells.
struct image_rows {
    const float *values; // a row for each cell
    bool causal;         // if not, the span must be a whole image
};

// A call for cells of one image alone. An image's first span has at least CELLS_HEAD of them.
enum decode_result engine_decode_image(struct engine *engine, const struct span *span, struct image_rows rows);

// From any thread: a decode on the CPU that is still running at `deadline`, by clock_now, fails.
void engine_set_deadline(struct engine *engine, double deadline);

// The logits that `slot`'s span asked for in the latest call, valid until the next one.
const float *engine_logits(struct engine *engine, int slot);

// Those that it gave before its last `drafted` tokens.
const float *engine_logits_before(struct engine *engine, int slot, int drafted);

// Has the head or draft model guess up to `most` tokens after `text`, which the slot's tokens are a prefix of.
// Returns how many. It gives none unless the slot has read all but the last token, or had before engine_take_back.
int engine_propose(struct engine *engine, int slot, const struct tokens *text, int most, token_id *draft);

// Copies what the slot could not get back by itself. It serves one engine_take_back, after the next decode.
bool engine_mark(struct engine *engine, int slot);

// Keeps `length` tokens of a slot whose span had a draft. Call it once for each such span, before any other decode.
// Returns the slot's length: `length`, or its mark if it had to go back to that, or 0 after a failure.
// Unless the cache is unified, the slots of a call that checks a draft must be neighbours.
int engine_take_back(struct engine *engine, int slot, int length);

// The number of tokens that the slot has consumed.
int engine_length(const struct engine *engine, int slot);

// How many more tokens `slot` could take if it held only the first `rows` rows of `donor`, which may be itself.
int engine_room(const struct engine *engine, int slot, int donor, int rows);

// Whether the slot can go back to `length` tokens by itself. It can always go back to 0. No length here may lie inside
// an image.
bool engine_can_cut(struct engine *engine, int slot, int length);
void engine_cut(struct engine *engine, int slot, int length);

// The size of the `state` blob that engine_save would fill now.
size_t engine_state_bytes(struct engine *engine, int slot);

// Fills the runs and the state that `snapshot` has, from the slot. Window runs must lie in its present window.
bool engine_save(struct engine *engine, int slot, struct snapshot *snapshot);

// Puts the slot in the state of `snapshot`. Its first `borrowed` rows come from `donor`, and `snapshot` has the rest.
// Unless the cache is unified, the donor is the slot itself and gives all the rows or none. Failure empties the slot.
bool engine_restore(struct engine *engine, int slot, const struct snapshot *snapshot, int donor, int borrowed);
