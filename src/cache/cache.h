// The RAM tier: one radix tree of tokens for each tenant, under one byte budget.
//
// Edges own rows, nodes may own a checkpoint, and reading consumes nothing. Each live slot holds the path of its
// tokens. A held path may lack rows, because its slot has them; its checkpoints then last only while it is held.
// The cache has no engine, file or clock of its own, and one thread uses it.
#pragma once

#include "base/tenant.h"
#include "base/tokens.h"
#include "engine/snapshot.h"

struct cache;

// Why a checkpoint was taken, which tells how likely it is to be used. Of two reasons, the later one stands.
enum checkpoint_kind {
    CHECKPOINT_EDGE, // wherever a batch happened to end
    CHECKPOINT_MESSAGE,
    CHECKPOINT_REPLY_PART, // the end of a reply's reasoning, or of the text before a call
    CHECKPOINT_REPLY_END,
    CHECKPOINT_TURN,
    CHECKPOINT_PROMPT_END,
    CHECKPOINT_STABLE,
    CHECKPOINT_PREAMBLE, // these last two serve other conversations too
    CHECKPOINT_FORK,
};

static inline enum checkpoint_kind checkpoint_kind_at(enum mark_kind mark) {
    static const enum checkpoint_kind kinds[] = {
        [MARK_MESSAGE] = CHECKPOINT_MESSAGE,
        [MARK_PREAMBLE] = CHECKPOINT_PREAMBLE,
        [MARK_TURN] = CHECKPOINT_TURN,
        [MARK_STABLE] = CHECKPOINT_STABLE,
    };
    return kinds[mark];
}

// Borrowed for the length of a call.
struct cache_key {
    const struct tenant *tenant;
    const token_id *tokens;
    int count;
};

// The tier below. It may take the snapshot's references, and must not call the cache.
struct cache_sink {
    void (*take)(void *context, struct cache_key key, struct snapshot *snapshot);
    void *context;
};

struct cache_settings {
    struct memory_layout layout;
    size_t logits_bytes;
    size_t budget; // 0 keeps only the latest checkpoints of held paths
    int holders;
    struct cache_sink sink; // gets what leaves the tree and is worth keeping; may be zeroed
};

struct cache_match {
    int common;    // the longest prefix that the tree has seen
    bool in_reply; // what the tree has next was generated, not sent
    int rows;      // how many of the common tokens have their rows in the tree
    int resume;    // the most tokens that a restore can skip
};

// What a holder's slot is doing, as far as it bears on what to keep.
struct cache_use {
    int prompt_count; // later tokens were generated
    bool continued;   // most of the prompt was known, so this is a conversation and not a one-off
    double now;
};

// Fills the blobs of `snapshot`, or returns false.
struct cache_source {
    bool (*fill)(void *context, struct snapshot *snapshot);
    void *context;
};

struct cache_usage {
    size_t bytes;
    int checkpoints;
};

struct cache *cache_new(const struct cache_settings *settings);
void cache_free(struct cache *cache);

// `live_rows` leading rows can be had from a slot, so the tree need not have them.
struct cache_match cache_match(const struct cache *cache, struct cache_key key, int live_rows);

// The parts for resuming at the key's end, as just matched, without the rows before `first_row`. The caller frees them.
struct snapshot cache_read(const struct cache *cache, struct cache_key key, int first_row);

// Only the rows, as far as the tree has them.
struct snapshot cache_read_rows(const struct cache *cache, struct cache_key key, int first_row);

// The position of the last checkpoint before `position` on the holder's path, or 0.
int cache_checkpoint_before(const struct cache *cache, int holder, int position);

// A request is about to resume at `resume`. This tells the cache what its conversation still needs, and what not.
void cache_note_request(struct cache *cache, struct cache_key key, int resume, const struct mark *marks, int mark_count,
                        double now);

// The holder's slot has now consumed `key`. An empty key holds nothing.
void cache_hold(struct cache *cache, int holder, struct cache_key key, struct cache_use use);

// Stores a checkpoint at the end of the holder's path, if it is worth more than what it would push out.
// `logits` may be NULL. Returns whether there is one now.
bool cache_add_checkpoint(struct cache *cache, int holder, enum checkpoint_kind kind, size_t state_bytes,
                          const float *logits, struct cache_source source);

// Stores the rows that the holder's path lacks, from the start and for as long as they are worth it.
void cache_add_rows(struct cache *cache, int holder, struct cache_source source);

// The holder lets go of its path, and what only that path had is dropped.
void cache_forget(struct cache *cache, int holder);

// These give the sink the checkpoints that a request is expected at: those of one path, or all, the latest first.
void cache_spill_path(struct cache *cache, int holder);
void cache_spill_all(struct cache *cache);

// Something outside the tree now takes this much of the budget, and counts in the usage.
void cache_reserve(struct cache *cache, size_t bytes, double now);

struct cache_usage cache_usage(const struct cache *cache);

// NULL, or the first invariant that does not hold. It visits every node, so it is for tests.
const char *cache_check_integrity(const struct cache *cache);
