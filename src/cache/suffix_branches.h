// The text of a tenant's tree, as one list to search.
#pragma once

#include "cache/cache.h"

enum {
    BRANCH_BREAK = -1, // between two pieces of text; no token equals it
    BRANCH_LEAD = 32,  // a branch starts with up to this many of the tokens that lead to it
};

// Appends the branches that leave the key's path, those that leave it last first, until `out` has `limit` tokens.
void branches_copy(const struct cache *cache, struct cache_key key, int limit, struct tokens *out);
