// Which checkpoints another server needs in order to go on with a conversation.
#pragma once

#include "cache/cache.h"

enum { SHARED_CHECKPOINTS_MAX = 5 };

struct shared_checkpoint {
    int length;
    bool lasting; // other conversations start from it too
};

// Of a holder's path: its last checkpoint, the one that serves whatever becomes of the reply, and a few lasting ones.
// Returns how many there are; the deepest comes first.
size_t cache_worth_sharing(const struct cache *cache, int holder,
                           struct shared_checkpoint chosen[SHARED_CHECKPOINTS_MAX]);
