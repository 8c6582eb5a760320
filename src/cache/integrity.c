// Checks the invariants that tree.h lists, by counting everything again.
#include "base/memory.h"
#include "cache/internal.h"

static bool is_above(const struct node *ancestor, const struct node *node) {
    while (node && node != ancestor && node->end >= ancestor->end)
        node = node->parent;
    return node == ancestor;
}

static int count_window_users(const struct tree *tree, const struct node *node) {
    int users = 0;
    if (tree->layout.window_rows && node->tokens)
        for (const struct node *below = node; is_above(node, below); below = tree_next(below))
            users += below->checkpoint && below->checkpoint->window_first <= node->first;
    return users;
}

static const char *check_edge(const struct node *node) {
    if (node->first != node->parent->end || node->first >= node->end)
        return "an edge is empty or does not continue its parent";
    if (node->first / ROW_BLOCK != (node->end - 1) / ROW_BLOCK)
        return "an edge crosses a block";
    for (const struct node *other = node->sibling; other; other = other->sibling)
        if (other->tokens[0] == node->tokens[0])
            return "two siblings start alike";
    return NULL;
}

static const char *check_contents(const struct tree *tree, const struct node *node) {
    const struct memory_layout *layout = &tree->layout;
    if (node->rows && node->rows->size != node_tokens(node) * layout->row_bytes)
        return "rows have the wrong size";
    if (node->rows && node->parent->tokens && !node->parent->rows)
        return "rows do not continue their parent's";
    if (layout->row_bytes && node->tokens && !node->holds && !node->rows)
        return "a node has neither rows nor a holder";
    if (node->window_users != count_window_users(tree, node))
        return "window users are miscounted";
    if (blob_bytes(node->window) != (node->window_users ? node_tokens(node) * layout->window_row_bytes : 0))
        return "window rows do not match their users";
    if (node->checkpoint && node->checkpoint->window_first > MAX(0, node->end - layout->window_rows))
        return "a checkpoint lacks part of its window";
    if (!node->child && !tree_keeps(tree, node))
        return "a leaf is of no use";
    return NULL;
}

const char *cache_check_integrity(const struct cache *cache) {
    const struct tree *tree = &cache->tree;
    struct tree counted = {0};
    bool can_evict = false;
    for (const struct node *node = tree->top.child; node; node = tree_next(node)) {
        const char *fault = node->tokens ? check_edge(node) : NULL;
        if (fault || (fault = check_contents(tree, node)))
            return fault;
        int holds = 0;
        for (int holder = 0; holder < cache->holders; holder++)
            holds += is_above(node, cache->tips[holder]);
        if (holds != node->holds)
            return "holds are miscounted";
        counted.nodes++;
        counted.bytes += node_bytes(node) + blob_bytes(node->rows) + blob_bytes(node->window);
        if (node->checkpoint) {
            counted.checkpoints++;
            counted.bytes += blob_bytes(node->checkpoint->state) + blob_bytes(node->checkpoint->logits);
        }
        can_evict |= node->checkpoint || node->rows || !node->holds;
    }
    if (counted.bytes != tree->bytes || counted.nodes != tree->nodes || counted.checkpoints != tree->checkpoints)
        return "totals are miscounted";
    // The token lists of the live slots are all that may stand in a budget too small for them.
    return tree->bytes > cache->budget && can_evict ? "the tree is over its budget" : NULL;
}
