#include "cache/tree.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

size_t node_bytes(const struct node *node) {
    return sizeof *node + node_tokens(node) * sizeof *node->tokens + (node->checkpoint ? sizeof *node->checkpoint : 0);
}

struct node *tree_next(const struct node *node) {
    return node->child ? node->child : tree_after(node);
}

struct node *tree_after(const struct node *node) {
    while (node && !node->sibling)
        node = node->parent;
    return node ? node->sibling : NULL;
}

struct node *tree_root(const struct tree *tree, const struct tenant *tenant) {
    struct node *root = tree->top.child;
    while (root && !tenant_equal(&root->tenant, tenant))
        root = root->sibling;
    return root;
}

struct node *tree_step(const struct node *node, struct cache_key key) {
    if (node->end >= key.count)
        return NULL;
    struct node *child = node->child;
    while (child && child->tokens[0] != key.tokens[node->end])
        child = child->sibling;
    return child;
}

int tree_common(const struct node *node, struct cache_key key) {
    return node->first +
           tokens_common(node->tokens, (int)node_tokens(node), key.tokens + node->first, key.count - node->first);
}

static void share_run(struct row_runs *runs, const struct node *node, struct blob *rows) {
    if (rows)
        row_runs_add(runs, node->first, (int)node_tokens(node), blob_retain(rows));
}

struct snapshot tree_read(const struct tree *tree, struct cache_key key, int first_row, bool checkpoint) {
    struct snapshot snapshot = {.length = key.count};
    const struct node *node = tree_root(tree, key.tenant);
    while (node && node->end < key.count && (node = tree_step(node, key))) {
        if (node->end > first_row)
            share_run(&snapshot.rows, node, node->rows);
        if (checkpoint && node->end > key.count - tree->layout.window_rows)
            share_run(&snapshot.window, node, node->window);
    }
    if (checkpoint && node && node->end == key.count && node->checkpoint) {
        snapshot.state = blob_retain(node->checkpoint->state);
        snapshot.logits = blob_retain(node->checkpoint->logits);
    }
    return snapshot;
}

static struct node *add_child(struct tree *tree, struct node *parent, const token_id *tokens, int count) {
    struct node *node = alloc_zeroed(1, sizeof *node);
    *node = (struct node){.parent = parent, .sibling = parent->child, .first = parent->end, .end = parent->end + count};
    node->tokens = count ? alloc_copy(tokens, (size_t)count * sizeof *tokens) : NULL;
    parent->child = node;
    tree->bytes += node_bytes(node);
    tree->nodes++;
    return node;
}

static void unlink_node(struct node *node) {
    struct node **link = &node->parent->child;
    while (*link != node)
        link = &(*link)->sibling;
    *link = node->sibling;
    node->sibling = NULL;
}

struct node *tree_insert(struct tree *tree, struct cache_key key, int prompt_count) {
    struct node *node = tree_root(tree, key.tenant);
    if (!node) {
        node = add_child(tree, &tree->top, NULL, 0);
        node->tenant = *key.tenant;
    }
    for (struct node *child; (child = tree_step(node, key));) {
        int common = tree_common(child, key);
        node = common < child->end ? tree_split(tree, child, common) : child;
        node->generated &= node->first >= prompt_count;
    }
    while (node->end < key.count) {
        int end = MIN(key.count, (node->end / ROW_BLOCK + 1) * ROW_BLOCK);
        if (node->end < prompt_count)
            end = MIN(end, prompt_count);
        node = add_child(tree, node, key.tokens + node->end, end - node->end);
        node->generated = node->first >= prompt_count;
    }
    return node;
}

// Moves the first `bytes` of `*lower` into a blob of their own, so that each part can be freed alone.
static struct blob *split_blob(struct blob **lower, size_t bytes) {
    struct blob *whole = *lower;
    if (!whole)
        return NULL;
    struct blob *upper = blob_copy(whole->data, bytes);
    *lower = blob_copy(whole->data + bytes, whole->size - bytes);
    blob_release(whole);
    return upper;
}

struct node *tree_split(struct tree *tree, struct node *node, int position) {
    assert(node->first < position && position < node->end);
    size_t count = (size_t)(position - node->first);
    unlink_node(node);
    struct node *upper = add_child(tree, node->parent, node->tokens, (int)count);
    upper->child = node;
    upper->generated = node->generated;
    upper->holds = node->holds;
    upper->window_users = node->window_users;
    upper->interest = node->interest;
    upper->rows = split_blob(&node->rows, count * tree->layout.row_bytes);
    upper->window = split_blob(&node->window, count * tree->layout.window_row_bytes);

    token_id *tokens = node->tokens;
    node->parent = upper;
    node->first = position;
    node->tokens = alloc_copy(tokens + count, node_tokens(node) * sizeof *tokens);
    tree->bytes -= count * sizeof *tokens;
    free(tokens);
    return upper;
}

void tree_set_blob(struct tree *tree, struct blob **field, struct blob *blob) {
    tree->bytes = tree->bytes - blob_bytes(*field) + blob_bytes(blob);
    blob_release(*field);
    *field = blob;
}

struct checkpoint *tree_add_checkpoint(struct tree *tree, struct node *node) {
    assert(!node->checkpoint);
    struct checkpoint *checkpoint = node->checkpoint = alloc_zeroed(1, sizeof *checkpoint);
    tree->bytes += sizeof *checkpoint;
    tree->checkpoints++;
    int needed_first = MAX(0, node->end - tree->layout.window_rows);
    for (checkpoint->window_first = node->end; checkpoint->window_first > needed_first; node = node->parent) {
        // Rows that a neighbour stored are shared whole: keeping a few too many costs less than copying to split them.
        if (!node->window && node->first < needed_first)
            tree_split(tree, node, needed_first);
        node->window_users++;
        checkpoint->window_first = node->first;
    }
    return checkpoint;
}

void tree_drop_checkpoint(struct tree *tree, struct node *node) {
    struct checkpoint *checkpoint = node->checkpoint;
    if (!checkpoint)
        return;
    node->checkpoint = NULL;
    for (; node->end > checkpoint->window_first; node = node->parent)
        if (--node->window_users == 0)
            tree_set_blob(tree, &node->window, NULL);
    tree_set_blob(tree, &checkpoint->state, NULL);
    tree_set_blob(tree, &checkpoint->logits, NULL);
    tree->bytes -= sizeof *checkpoint;
    tree->checkpoints--;
    free(checkpoint);
}

static void remove_leaf(struct tree *tree, struct node *leaf) {
    tree_drop_checkpoint(tree, leaf);
    tree_set_blob(tree, &leaf->rows, NULL);
    unlink_node(leaf);
    tree->bytes -= node_bytes(leaf);
    tree->nodes--;
    free(leaf->tokens);
    free(leaf);
}

void tree_remove(struct tree *tree, struct node *node) {
    // Not recursive: a path can be tens of thousands of nodes deep.
    for (const struct node *above = node->parent; node != above;) {
        while (node->child)
            node = node->child;
        struct node *parent = node->parent;
        remove_leaf(tree, node);
        node = parent;
    }
}

bool tree_keeps(const struct tree *tree, const struct node *node) {
    return node->holds || node->checkpoint || (tree->layout.kind == MEMORY_DENSE && node->rows);
}

void tree_prune(struct tree *tree, struct node *node) {
    while (node->parent && !node->child && !tree_keeps(tree, node)) {
        struct node *parent = node->parent;
        remove_leaf(tree, node);
        node = parent;
    }
}
