#include "cache/suffix_branches.h"

#include <string.h>

#include "base/memory.h"
#include "cache/internal.h"

static void start_piece(const struct node *node, struct tokens *out) {
    token_id lead[BRANCH_LEAD + 1];
    size_t start = COUNT_OF(lead);
    for (node = node->parent; node->tokens && start > 1; node = node->parent) {
        size_t count = MIN(start - 1, node_tokens(node));
        start -= count;
        memcpy(lead + start, node->tokens + node_tokens(node) - count, count * sizeof *lead);
    }
    lead[--start] = BRANCH_BREAK;
    tokens_append(out, lead + start, (int)(COUNT_OF(lead) - start));
}

static void copy_branch(const struct node *top, int limit, struct tokens *out) {
    const struct node *previous = NULL;
    for (const struct node *node = top; out->count < limit;) {
        if (node->parent != previous)
            start_piece(node, out);
        tokens_append(out, node->tokens, (int)node_tokens(node));
        previous = node;
        while (!previous->child && node != top && !node->sibling)
            node = node->parent;
        if (!previous->child && node == top)
            break;
        node = previous->child ? previous->child : node->sibling;
    }
    out->count = MIN(out->count, limit);
}

void branches_copy(const struct cache *cache, struct cache_key key, int limit, struct tokens *out) {
    const struct node *node = tree_root(&cache->tree, key.tenant);
    for (const struct node *child; node && (child = tree_step(node, key)) && tree_common(child, key) == child->end;)
        node = child;
    // The top, above the tenants' roots, is the only node without a parent.
    for (const struct node *own = NULL; node && node->parent; own = node, node = node->parent)
        for (const struct node *child = node->child; child && out->count < limit; child = child->sibling)
            if (child != own)
                copy_branch(child, limit, out);
}
