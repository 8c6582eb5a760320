// A small picture of one tenant's tree, for people to look at.
#pragma once

#include "cache/cache.h"

enum {
    OUTLINE_BRANCHES = 128,
    OUTLINE_CHECKPOINTS = 32, // on one branch
    OUTLINE_TOKENS = 48,
};

// The tokens from one fork to the next, or to a leaf.
struct branch {
    int parent; // an earlier branch, or -1
    int first, end;
    size_t bytes;
    bool live;                            // a slot holds all of it
    int checkpoints[OUTLINE_CHECKPOINTS]; // positions: the last ones, in no order
    int checkpoint_count;                 // which may be more than are listed
    token_id tokens[OUTLINE_TOKENS];      // the first ones
};

struct outline {
    struct branch branches[OUTLINE_BRANCHES];
    int count;
    bool cut; // there are more branches, further from the root
};

void cache_outline(const struct cache *cache, const struct tenant *tenant, struct outline *outline);
