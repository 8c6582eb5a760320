// A sequence's state as the cache stores it: rows that can be cut at any token, and a part that cannot.
#pragma once

#include <stdbool.h>

#include "base/blob.h"
#include "base/tokens.h"

enum memory_kind {
    MEMORY_DENSE,
    MEMORY_WINDOW,
    MEMORY_RECURRENT,
    MEMORY_HYBRID,
    MEMORY_HYBRID_WINDOW,
    MEMORY_OPAQUE, // an unknown layout: the state is everything, and there are no rows
};

struct memory_layout {
    enum memory_kind kind;
    size_t row_bytes;        // one token in the full-attention layers; 0 if there are none
    size_t window_row_bytes; // one token in the sliding-window layers; 0 if there are none
    int window_rows;         // how many of the latest window rows the next token attends to
    size_t state_bytes;      // the recurrent state; 0 if there is none or, as with opaque states, its size varies
};

// Stored rows are cut at multiples of this. It bounds the copy when a run is split, and is the step of eviction.
enum { ROW_BLOCK = 256 };

// The rows of tokens [first, first + count), one whole row after another.
struct row_run {
    int first;
    int count;
    struct blob *rows; // one reference, owned by the list
};

// Ascending and without overlap. A zeroed list is empty.
struct row_runs {
    struct row_run *items; // owned
    size_t count;
    size_t capacity;
};

// Parts of the state after `length` tokens. Each blob is one owned reference.
struct snapshot {
    int length;
    struct row_runs rows;
    struct row_runs window;
    struct blob *state;  // or NULL
    struct blob *logits; // of the last token, or NULL

    const token_id *tokens; // borrowed; engine_restore needs them if there are images among them
};

// A slot as a file holds it. All is owned.
struct saved_slot {
    struct tokens tokens;
    struct snapshot *snapshots; // ascending; the last is after all the tokens, and it alone has rows: all of them
    size_t count;
};

void saved_slot_free(struct saved_slot *saved);

const char *memory_kind_name(enum memory_kind kind);

// Takes over the caller's reference to `rows`.
void row_runs_add(struct row_runs *runs, int first, int count, struct blob *rows);

// Adds a run of unwritten rows, unless memory is short.
bool row_runs_reserve(struct row_runs *runs, int first, int count, size_t row_bytes);

// Where the last run ends, or 0.
int row_runs_end(const struct row_runs *runs);

// Shares those runs of `earlier` that start before the first of `runs`. The last of them may overlap it.
void row_runs_prepend(struct row_runs *runs, const struct row_runs *earlier);

// The row at `position` among `count` runs, or NULL.
uint8_t *row_runs_find(const struct row_run *runs, size_t count, size_t row_bytes, int position);

// Copies every row of `to` from `from`, or fails if that lacks one.
bool row_runs_fill(struct row_runs *to, const struct row_runs *from, size_t row_bytes);

void snapshot_free(struct snapshot *snapshot);
