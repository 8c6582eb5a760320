#include "cache/outline.h"

#include "base/memory.h"
#include "cache/internal.h"

// Returns the branch's last node.
static const struct node *follow(const struct node *node, struct branch *branch) {
    branch->first = node->first;
    for (;; node = node->child) {
        const struct checkpoint *checkpoint = node->checkpoint;
        for (int at = node->first; at < MIN(node->end, branch->first + OUTLINE_TOKENS); at++)
            branch->tokens[at - branch->first] = node->tokens[at - node->first];
        branch->end = node->end;
        branch->live = node->holds > 0;
        branch->bytes += blob_bytes(node->rows) + blob_bytes(node->window);
        if (checkpoint) {
            branch->bytes += blob_bytes(checkpoint->state) + blob_bytes(checkpoint->logits);
            branch->checkpoints[branch->checkpoint_count++ % OUTLINE_CHECKPOINTS] = node->end;
        }
        if (!node->child || node->child->sibling)
            return node;
    }
}

void cache_outline(const struct cache *cache, const struct tenant *tenant, struct outline *outline) {
    *outline = (struct outline){0};
    const struct node *forks[1 + OUTLINE_BRANCHES] = {tree_root(&cache->tree, tenant)}; // then each branch's end
    for (int fork = 0; fork <= OUTLINE_BRANCHES && forks[fork]; fork++) {
        for (const struct node *child = forks[fork]->child; child; child = child->sibling) {
            outline->cut = outline->count == OUTLINE_BRANCHES;
            if (outline->cut)
                return;
            struct branch *branch = &outline->branches[outline->count++];
            branch->parent = fork - 1;
            forks[outline->count] = follow(child, branch);
        }
    }
}
