// Hands checkpoints, with the rows they stand on, to the tier below.
#pragma once

#include "cache/tree.h"

// Does nothing if the tree has no sink, or has given it this checkpoint before.
void spill_checkpoint(const struct tree *tree, struct node *node);

// Spills those in the node's subtree that a request is expected at, because the subtree is about to go.
void spill_awaited_below(const struct tree *tree, struct node *node);
