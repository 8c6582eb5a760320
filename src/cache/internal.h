// The inside of `struct cache`, for cache.c, spill.c and integrity.c.
#pragma once

#include "cache/tree.h"

struct cache {
    struct tree tree;
    size_t budget; // SIZE_MAX when `live_only`
    bool live_only;
    size_t reserved; // already taken off `budget`
    size_t logits_bytes;
    int holders;
    struct node **tips;     // owned array; for each holder, the node where its path ends, or NULL
    struct cache_use *uses; // owned; for each holder, as last told
};
