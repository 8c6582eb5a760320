// The nodes of the cache and the count of their bytes. Only tree.c allocates or frees what a node owns.
//
// Invariants, all checked by cache_check_integrity:
// - Siblings start with different tokens, and no edge crosses a multiple of ROW_BLOCK.
// - `holds` counts the held paths through a node. Each ends at the end of a node.
// - If the model has rows, a node that is not held has its rows, and a node with rows has a parent with rows.
// - `window_users` counts the checkpoints whose [window_first, end) covers the node, which has window rows if and only
//   if it has users.
// - A leaf is held, or is of use: it has a checkpoint, or rows of a dense model.
#pragma once

#include "cache/cache.h"

// How much something was wanted, and when. It fades; see interest.c.
struct interest {
    double at;
    float weight;
};

enum standing {
    STANDING_FRESH,     // no request has gone on from it yet
    STANDING_PASSED,    // its conversation has moved on along this path
    STANDING_ABANDONED, // its conversation has taken another branch
};

struct checkpoint {
    enum checkpoint_kind kind;
    enum standing standing;
    struct interest interest;
    uint32_t sequel; // a hash of how the last request that resumed here went on, or 0
    bool spilled;
    int window_first;    // it keeps the window rows from here to its node's end
    struct blob *state;  // owned, or NULL
    struct blob *logits; // owned, or NULL
};

struct node {
    struct node *parent;
    struct node *child;   // owned; the first of a list
    struct node *sibling; // owned by the parent

    int first; // the position of the edge's first token
    int end;
    token_id *tokens;     // owned; NULL in a tenant's root
    struct tenant tenant; // only in a tenant's root
    bool generated;

    struct blob *rows;             // owned, or NULL
    struct blob *window;           // owned, or NULL
    struct checkpoint *checkpoint; // owned, or NULL; the state at `end`
    int window_users;
    int holds;
    struct interest interest; // in any path through the node

    // Scratch for one pass of eviction.c.
    struct node *previous; // the nearest ancestor with a checkpoint
    bool marked;
};

struct tree {
    struct memory_layout layout;
    struct cache_sink sink;
    struct node top; // its children are the tenants' roots
    size_t bytes;    // of everything below the top
    int nodes;
    int checkpoints;
};

static inline size_t node_tokens(const struct node *node) {
    return (size_t)(node->end - node->first);
}

static inline size_t blob_bytes(const struct blob *blob) {
    return blob ? blob->size : 0;
}

// The bytes of the node itself, without blobs.
size_t node_bytes(const struct node *node);

// The next node in preorder, or NULL. Start at the top.
struct node *tree_next(const struct node *node);

// The next one that is not below `node`, or NULL.
struct node *tree_after(const struct node *node);

// The tenant's root, or NULL.
struct node *tree_root(const struct tree *tree, const struct tenant *tenant);

// The child that starts with the key's token at `node->end`, or NULL.
struct node *tree_step(const struct node *node, struct cache_key key);

// How many leading tokens of the key match the path to the end of `node`, given that its parent's path does.
int tree_common(const struct node *node, struct cache_key key);

// Shares the key's rows from `first_row` on and, if asked, the checkpoint at its end.
struct snapshot tree_read(const struct tree *tree, struct cache_key key, int first_row, bool checkpoint);

// Adds what is missing of the key, and returns the node that ends where it does.
struct node *tree_insert(struct tree *tree, struct cache_key key, int prompt_count);

// Cuts the edge at `position`, inside it, and returns the new upper node. `node` keeps its end.
struct node *tree_split(struct tree *tree, struct node *node, int position);

// Puts `blob` in one of the blob fields of a node or checkpoint, taking over the reference and releasing the old one.
void tree_set_blob(struct tree *tree, struct blob **field, struct blob *blob);

// Gives the node an empty checkpoint, which claims the nodes of its window. The caller supplies their missing rows.
struct checkpoint *tree_add_checkpoint(struct tree *tree, struct node *node);
void tree_drop_checkpoint(struct tree *tree, struct node *node);

// Removes the node and all below it.
void tree_remove(struct tree *tree, struct node *node);

// Whether a node would be of use as a leaf.
bool tree_keeps(const struct tree *tree, const struct node *node);

// Removes the node and its ancestors for as long as they are leaves of no use.
void tree_prune(struct tree *tree, struct node *node);
