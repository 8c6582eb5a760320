// What to give up when the tree is over its budget: whatever saves the fewest expected tokens of reading per byte.
#pragma once

#include "cache/tree.h"

// Expected tokens saved per byte by the rows of a held node.
double eviction_rows_worth(const struct tree *tree, const struct node *node, double now);

// Evicts what is worth less than `worth` until `bytes` more fit, and returns whether they do. Held nodes remain.
bool eviction_make_room(struct tree *tree, size_t budget, size_t bytes, double worth, double now);

// The same for the held node's checkpoint, which needs `bytes` more than it has and is not evicted itself.
bool eviction_admit_checkpoint(struct tree *tree, size_t budget, struct node *node, size_t bytes, double now);

// Whether a new checkpoint that was not admitted should still be copied, for the tier below. A preamble is read
// by a conversation's first request, which looks like a one-off, and no later request gives a chance to copy it.
bool eviction_passes_down(struct tree *tree, const struct node *node);

// Drops every checkpoint but the last few on each path that ends in one of `tips`, which may be NULL.
void eviction_keep_latest(struct tree *tree, struct node *const *tips, int count);
