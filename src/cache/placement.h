// Where to end each batch of a prompt, and whether to take a checkpoint there, from what each costs on this machine.
#pragma once

#include "cache/cache.h"

// Seconds, as measured so far. A zeroed struct knows nothing, and then checkpoints count as free.
struct costs {
    double token; // to read one more token in a large batch
    double pass;  // of a batch of a few tokens
    double setup; // of a batch of some dozen, beyond its tokens: large where weights travel to a GPU for each
    double copy;  // of one checkpoint
};

void costs_note_batch(struct costs *costs, int tokens, double seconds);
void costs_note_copy(struct costs *costs, double seconds);

enum company {
    COMPANY_NONE,
    COMPANY_PRESENT,  // other requests wait for their turn
    COMPANY_EXPECTED, // this is idle work, which any request cuts short
};

// The most tokens to read at once.
int costs_batch_limit(const struct costs *costs, enum company company);

// A position that a later request may want to resume at.
struct place {
    int position;
    enum checkpoint_kind kind;
};

// A prompt that is being read.
struct reading {
    struct place *places; // owned; ascending
    size_t place_count;
    int start;           // where reading began
    int end;             // the prompt's length
    int last_checkpoint; // at or before the present position
    int awaited;         // where a waiting request parts from this one, or 0
};

struct batch_end {
    int position;
    bool checkpoint;
    enum checkpoint_kind kind;
};

// `fork` is where the prompt leaves the tree, or 0.
struct reading reading_new(const struct mark *marks, int mark_count, int fork, int start, int end);
void reading_free(struct reading *reading);

// The end of the batch that starts at `position` and has at most `limit` tokens.
struct batch_end placement_next(const struct reading *reading, const struct costs *costs, int position, int limit);

// Whether to take a checkpoint that needs no split, as in a reply, `gap` tokens after the last one.
bool placement_without_split(const struct costs *costs, int gap, bool boundary);
