#include "cache/eviction.h"

#include <math.h>

#include "base/memory.h"
#include "cache/interest.h"
#include "cache/spill.h"

enum {
    SPILL_TOKENS = 512,  // a checkpoint that spares fewer than the one before it is not worth writing out
    NODES_MAX = 1 << 16, // 16 million tokens; it bounds the time of a pass when states are tiny
    LATEST_KEPT = 4,     // before the last message, the stable text, the prompt's end and the reply's end
    LOGITS_TOKENS = 8,   // stored logits spare a pass over the weights, which takes about as long as this many tokens
};

// A held node's rows are needed only if its slot is given to another conversation first.
static const double DISPLACED_CHANCE = 0.5;

// Loading tokens from the tier below takes about this share of the time of reading them again.
static const double RELOAD_SHARE = 0.1;

// Sets `previous` in every node, and marks the nodes whose checkpoint has another below it.
static void link_checkpoints(struct tree *tree) {
    for (struct node *node = tree->top.child; node; node = tree_next(node)) {
        node->previous = node->parent->checkpoint ? node->parent : node->parent->previous;
        node->marked = false;
        if (node->checkpoint && node->previous)
            node->previous->marked = true;
    }
}

// What dropping the node's checkpoint frees: itself, the window rows only it uses, and the rows that only lead to it.
static size_t checkpoint_bytes(const struct tree *tree, const struct node *node) {
    const struct checkpoint *checkpoint = node->checkpoint;
    size_t bytes = sizeof *checkpoint + blob_bytes(checkpoint->state) + blob_bytes(checkpoint->logits);
    for (const struct node *above = node; above->end > checkpoint->window_first; above = above->parent)
        if (above->window_users == 1)
            bytes += blob_bytes(above->window);
    if (node->child || node->holds || tree->layout.kind == MEMORY_DENSE)
        return bytes;
    do {
        bytes += node_bytes(node) + blob_bytes(node->rows);
        node = node->parent;
    } while (node->parent && !node->child->sibling && !tree_keeps(tree, node));
    return bytes;
}

// Needs link_checkpoints.
static double checkpoint_worth(const struct tree *tree, const struct node *node, size_t more_bytes, double now) {
    const struct checkpoint *checkpoint = node->checkpoint;
    double chance = interest_in_checkpoint(node, !node->marked, now);
    int tokens = checkpoint->logits ? LOGITS_TOKENS : 0;
    if (tree->layout.kind != MEMORY_DENSE)
        tokens += node->end - (node->previous ? node->previous->end : 0);
    // The end of an idle path is written out as it goes, whereas a checkpoint that is thinned out is lost.
    double share = tree->sink.take && !node->holds && !node->marked ? RELOAD_SHARE : 1;
    return share * chance * MAX(1, tokens) / (double)(checkpoint_bytes(tree, node) + more_bytes);
}

double eviction_rows_worth(const struct tree *tree, const struct node *node, double now) {
    return (node->holds ? DISPLACED_CHANCE : 1) * interest_at(node->interest, now) / (double)tree->layout.row_bytes;
}

// Rows go from the end of a path. Those of other nodes go with the checkpoint that needs them.
static bool rows_can_go(const struct tree *tree, const struct node *node) {
    if (!node->rows || !(node->holds || tree->layout.kind == MEMORY_DENSE))
        return false;
    for (const struct node *child = node->child; child; child = child->sibling)
        if (child->rows)
            return false;
    return true;
}

struct victim {
    struct node *node; // NULL if there is none
    bool rows;         // and not the checkpoint
    double worth;
};

// Needs link_checkpoints.
static struct victim find_victim(struct tree *tree, const struct node *spared, double below, double now) {
    struct victim victim = {.worth = below};
    for (struct node *node = tree->top.child; node; node = tree_next(node)) {
        double worth = node->checkpoint && node != spared ? checkpoint_worth(tree, node, 0, now) : INFINITY;
        if (worth < victim.worth)
            victim = (struct victim){node, false, worth};
        worth = rows_can_go(tree, node) ? eviction_rows_worth(tree, node, now) : INFINITY;
        if (worth < victim.worth)
            victim = (struct victim){node, true, worth};
    }
    return victim;
}

// Needs link_checkpoints. Thinning is not written out; the end of a conversation, or a start that many share, is.
static bool worth_spilling(const struct node *node) {
    const struct checkpoint *checkpoint = node->checkpoint;
    if (!checkpoint || checkpoint->standing == STANDING_ABANDONED ||
        (checkpoint->kind < CHECKPOINT_STABLE && (node->marked || node->holds)))
        return false;
    if (!node->previous)
        return true;
    // A path goes from its end, so the one before is no substitute: after short turns, none would be written. Only a
    // stable one is sure to be.
    const struct checkpoint *before = node->previous->checkpoint;
    bool covered = checkpoint->kind == CHECKPOINT_PROMPT_END && before->kind == CHECKPOINT_STABLE &&
                   before->standing == STANDING_FRESH;
    bool needed = !node->marked && interest_awaits_request(checkpoint) && !covered;
    return node->end - (needed ? 0 : node->previous->end) >= SPILL_TOKENS;
}

static bool fits(const struct tree *tree, size_t budget, size_t bytes) {
    return tree->bytes <= budget - bytes && tree->nodes <= NODES_MAX;
}

static bool make_room(struct tree *tree, size_t budget, size_t bytes, const struct node *spared, double worth,
                      double now) {
    if (bytes > budget)
        return false;
    while (!fits(tree, budget, bytes)) {
        link_checkpoints(tree);
        // Asked each time, since a newcomer that has pushed out the checkpoint before it now stands for both.
        if (spared)
            worth = checkpoint_worth(tree, spared, bytes, now);
        struct victim victim = find_victim(tree, spared, worth, now);
        if (!victim.node)
            return false;
        if (!victim.rows && worth_spilling(victim.node))
            spill_checkpoint(tree, victim.node);
        if (!victim.rows && victim.node->marked && victim.node->previous)
            interest_hand_over(victim.node->checkpoint, victim.node->previous->checkpoint);
        if (victim.rows)
            tree_set_blob(tree, &victim.node->rows, NULL);
        if (!victim.rows || !victim.node->holds)
            tree_drop_checkpoint(tree, victim.node);
        tree_prune(tree, victim.node);
    }
    return true;
}

bool eviction_make_room(struct tree *tree, size_t budget, size_t bytes, double worth, double now) {
    return make_room(tree, budget, bytes, NULL, worth, now);
}

bool eviction_admit_checkpoint(struct tree *tree, size_t budget, struct node *node, size_t bytes, double now) {
    return make_room(tree, budget, bytes, node, 0, now);
}

bool eviction_passes_down(struct tree *tree, const struct node *node) {
    if (!tree->sink.take || !interest_is_shared(node->checkpoint))
        return false;
    link_checkpoints(tree);
    return worth_spilling(node);
}

void eviction_keep_latest(struct tree *tree, struct node *const *tips, int count) {
    for (struct node *node = tree->top.child; node; node = tree_next(node))
        node->marked = false;
    for (int i = 0; i < count; i++) {
        int kept = 0;
        for (struct node *node = tips[i]; node && kept < LATEST_KEPT; node = node->parent) {
            node->marked = true;
            kept += node->checkpoint != NULL;
        }
    }
    for (struct node *node = tree->top.child; node; node = tree_next(node))
        if (!node->marked)
            tree_drop_checkpoint(tree, node);
}
