// The pieces of one sequence's state that can be had, from records or from memory, and how they fit together.
#pragma once

#include "store/index.h"
#include "store/record_file.h"

struct piece {
    struct record record;     // its `id` is 0 if the piece is only in memory
    int end;                  // where the record's tokens stop being the sequence's
    struct contents contents; // once `present`
    bool present;
    bool lost; // it proved unusable
    enum tier tier;
};

// A zeroed survey with a layout is empty.
struct survey {
    const struct memory_layout *layout; // borrowed
    struct piece *pieces;               // owned; by first token
    size_t count, capacity;
};

// The tokens [first, end) of a piece, which is valid until the survey next grows.
struct slice {
    struct piece *piece;
    int first, end;
};

struct slices {
    struct slice *items; // owned
    size_t count, capacity;
};

void survey_free(struct survey *survey);
void survey_add_record(struct survey *survey, enum tier tier, const struct record *record, int end);

// Whoever goes on to read or rely on the records must have their names checked.
void survey_add_index(struct survey *survey, struct index *index, const uint8_t identity[IDENTITY_BYTES],
                      struct cache_key key, bool check_names);

// Shares the parts of `snapshot` that lie in its first `common` tokens.
void survey_add_snapshot(struct survey *survey, const struct snapshot *snapshot, int common);

// How far from `first` the rows of a kind run without a gap, up to `end`. Appends them to `slices` if it is not NULL.
// It takes a piece of the shared tier only where there is no other.
int survey_cover(const struct survey *survey, enum record_kind kind, int first, int end, struct slices *slices);

// The first token after `position` at which a piece of the kind starts, or INT_MAX.
int survey_next_start(const struct survey *survey, enum record_kind kind, int position);

// The most tokens, up to `limit`, that a request of `count` tokens can skip if it has the rows before `first_row`.
// `checkpoint` is set to the one there, which for a dense model may be NULL.
int survey_resume(const struct survey *survey, int count, int first_row, int limit, struct piece **checkpoint);

// Whether the piece has window rows that a checkpoint after `length` tokens needs.
bool survey_in_window(const struct survey *survey, const struct piece *piece, int length);

// Whether a checkpoint has all its window rows. Appends them to `slices` if it is not NULL.
bool survey_window(const struct survey *survey, int length, struct slices *slices);

// The deepest checkpoint of at most `length` tokens, with logits if there is a choice; or NULL.
struct piece *survey_checkpoint_within(const struct survey *survey, int length);

// A record that is to be written, as yet without its name and size. The parts are borrowed.
struct gap {
    struct record record;
    struct text parts[BLOCK_TOKENS];
    size_t count;
};

// Moves on from the gap's end to the next rows of its kind, up to `end`, that `held` has and `stored` lacks.
bool survey_next_gap(const struct survey *stored, const struct survey *held, int end, struct gap *gap);

// Its parts are the state and the logits.
struct gap survey_checkpoint_gap(const struct snapshot *snapshot);

// The bytes of a slice of rows whose piece is present.
struct text slice_bytes(const struct survey *survey, struct slice slice);

size_t layout_row_bytes(const struct memory_layout *layout, enum record_kind kind);
int layout_window_first(const struct memory_layout *layout, int length);
bool snapshot_is_checkpoint(const struct snapshot *snapshot);
