#include "cache/spill.h"

#include <stdlib.h>

#include "base/memory.h"
#include "cache/interest.h"
#include "cache/internal.h"

void spill_checkpoint(const struct tree *tree, struct node *node) {
    if (!tree->sink.take || node->checkpoint->spilled)
        return;
    node->checkpoint->spilled = true;
    token_id *tokens = alloc_zeroed((size_t)node->end, sizeof *tokens);
    const struct node *root = node;
    for (; root->tokens; root = root->parent)
        memcpy(tokens + root->first, root->tokens, node_tokens(root) * sizeof *tokens);
    struct cache_key key = {&root->tenant, tokens, node->end};
    struct snapshot snapshot = tree_read(tree, key, 0, true);
    tree->sink.take(tree->sink.context, key, &snapshot);
    snapshot_free(&snapshot);
    free(tokens);
}

static bool has_checkpoint_below(const struct node *node) {
    const struct node *end = tree_after(node);
    for (node = tree_next(node); node != end; node = tree_next(node))
        if (node->checkpoint)
            return true;
    return false;
}

// A conversation whose latest turns were too short to be given room resumes at a checkpoint that it has passed.
static bool is_awaited(const struct node *node) {
    const struct checkpoint *checkpoint = node->checkpoint;
    return checkpoint && (interest_awaits_request(checkpoint) ||
                          (checkpoint->standing != STANDING_ABANDONED && !has_checkpoint_below(node)));
}

void spill_awaited_below(const struct tree *tree, struct node *node) {
    for (const struct node *end = tree_after(node); node != end; node = tree_next(node))
        if (is_awaited(node))
            spill_checkpoint(tree, node);
}

void cache_spill_path(struct cache *cache, int holder) {
    // Those in the reply are left out: reading it again is quick beside what the others spare.
    bool deepest = true;
    for (struct node *node = cache->tips[holder]; node; node = node->parent) {
        if (!node->checkpoint || node->generated)
            continue;
        if (deepest || is_awaited(node))
            spill_checkpoint(&cache->tree, node);
        deepest = false;
    }
}

static int latest_first(const void *left, const void *right) {
    const struct node *a = *(struct node *const *)left;
    const struct node *b = *(struct node *const *)right;
    if (a->interest.at != b->interest.at)
        return a->interest.at > b->interest.at ? -1 : 1;
    // Within a conversation, the surest first: its next turn resumes there whatever becomes of the reply.
    if ((a->checkpoint->kind == CHECKPOINT_STABLE) != (b->checkpoint->kind == CHECKPOINT_STABLE))
        return a->checkpoint->kind == CHECKPOINT_STABLE ? -1 : 1;
    return b->end - a->end;
}

void cache_spill_all(struct cache *cache) {
    struct tree *tree = &cache->tree;
    struct node **nodes = alloc_zeroed((size_t)tree->checkpoints, sizeof(struct node *));
    size_t count = 0;
    for (struct node *node = tree->top.child; node; node = tree_next(node))
        if (is_awaited(node))
            nodes[count++] = node;
    qsort(nodes, count, sizeof(struct node *), latest_first);
    for (size_t i = 0; i < count; i++)
        spill_checkpoint(tree, nodes[i]);
    free(nodes);
}
