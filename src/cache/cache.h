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
    CHECKPOINT_PROMPT_END,
    CHECKPOINT_REPLY, // the end of a reply, of its reasoning, or of the text before a call
    CHECKPOINT_TURN,
    CHECKPOINT_PREAMBLE,
    CHECKPOINT_FORK,
    CHECKPOINT_STABLE,
};

struct cache_settings {
    struct memory_layout layout;
    size_t logits_bytes;
    size_t budget; // 0 keeps only the latest checkpoints of held paths
    int holders;
};

// Borrowed for the length of a call.
struct cache_key {
    const struct tenant *tenant;
    const token_id *tokens;
    int count;
};

struct cache_match {
    int common;    // the longest prefix that the tree has seen
    bool in_reply; // what the tree has next was generated, not sent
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

// The parts for resuming at `resume`, as just matched, without the rows before `first_row`. The caller frees them.
struct snapshot cache_take(struct cache *cache, struct cache_key key, int resume, int first_row, double now);

// The holder's slot has now consumed `key`. An empty key holds nothing.
void cache_hold(struct cache *cache, int holder, struct cache_key key, struct cache_use use);

// Stores a checkpoint at the end of the holder's path, if it is worth more than what it would push out.
// `logits` may be NULL. Returns whether there is one now.
bool cache_add_checkpoint(struct cache *cache, int holder, enum checkpoint_kind kind, size_t state_bytes,
                          const float *logits, struct cache_source source);

// Stores the rows that the holder's path lacks, from the start and for as long as they are worth it.
void cache_add_rows(struct cache *cache, int holder, struct cache_source source);

struct cache_usage cache_usage(const struct cache *cache);

// NULL, or the first invariant that does not hold. It visits every node, so it is for tests.
const char *cache_check_integrity(const struct cache *cache);
