// What to give up when the tree is over its budget: whatever saves the fewest expected tokens of reading per byte.
#pragma once

#include "cache/tree.h"

// Raises `interest` to `fresh`, unless what is left of it is greater.
void interest_renew(struct interest *interest, struct interest fresh);

// The interest that a request shows in its path.
struct interest interest_of(struct cache_use use);

// A request resumed at the checkpoint, or at a later one on its path.
void eviction_note_resumed(struct checkpoint *checkpoint, bool repeat, double now);
void eviction_note_passed(struct checkpoint *checkpoint);

// Expected tokens saved per byte by the rows of a held node.
double eviction_rows_worth(const struct tree *tree, const struct node *node, double now);

// Evicts what is worth less than `worth` until `bytes` more fit, and returns whether they do. Held nodes remain.
bool eviction_make_room(struct tree *tree, size_t budget, size_t bytes, double worth, double now);

// The same for the held node's checkpoint, which needs `bytes` more than it has and is not evicted itself.
bool eviction_admit_checkpoint(struct tree *tree, size_t budget, struct node *node, size_t bytes, double now);

// Drops every checkpoint but the last few on each path that ends in one of `tips`, which may be NULL.
void eviction_keep_latest(struct tree *tree, struct node *const *tips, int count);
