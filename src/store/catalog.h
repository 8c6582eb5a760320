// What the shared tier has of one sequence, as seen through one session.
//
// Each block has a shelf: a sorted set, named after the block's link, of sealed entries that list the records in the
// block. A shelf keeps only its latest entries, and the one where a system prompt ends is crowded by every conversation
// that has the prompt. So rows are also listed on the next block's shelf, which is the conversation's own.
#pragma once

#include "store/chunks.h"
#include "store/survey.h"
#include "store/valkey.h"

// The shared tier, for any thread.
struct shared {
    struct valkey *valkey; // owned; NULL if the tier is off
    struct cipher secret;
    _Atomic uint64_t written_bytes, read_bytes;
    _Atomic uint64_t fetching_bytes; // by all loads
};

struct catalog {
    struct shared *shared;   // borrowed, like the key's tokens and the layout
    struct session *session; // owned
    struct cache_key key;
    const struct memory_layout *layout;
    struct shelf *shelves; // owned; of consecutive blocks
    size_t shelf_count;
    struct copy *copies; // owned; a piece's is the one at its record's `id`
    size_t copy_count, copy_capacity;
};

// Fails at once if the tier is not reachable. Otherwise the catalog must be closed.
bool catalog_open(struct catalog *catalog, struct shared *shared, struct patience patience);

// Returns the kind of the session's failure.
enum error_kind catalog_close(struct catalog *catalog);

// Adds the whole records of the blocks from token `first` on to the survey, in two round trips.
bool catalog_survey(struct catalog *catalog, const uint8_t identity[IDENTITY_BYTES], struct cache_key key, int first,
                    struct survey *survey);

// Makes each shared piece of the slices present or lost. After a failure of the session, all others are lost too.
void catalog_fetch(struct catalog *catalog, const struct slices *slices, struct survey *survey);

// The rest need a survey from token 0, and only queue their commands.

// Sends a record's contents, and adds it to the survey. No server finds it before it is kept.
struct copy *catalog_write(struct catalog *catalog, struct record record, const struct text *parts, size_t count,
                           uint64_t logits_bytes, struct survey *survey);

// Lists a copy, whose contents must have arrived, and marks it as used.
void catalog_keep(struct catalog *catalog, const struct copy *copy);
void catalog_drop(struct catalog *catalog, const struct copy *copy);

// Removes what the survey found to be incomplete or not ours.
void catalog_tidy(struct catalog *catalog);
