#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "cache/eviction.h"
#include "cache/interest.h"
#include "cache/internal.h"
#include "cache/rule.h"
#include "cache/spill.h"

struct cache *cache_new(const struct cache_settings *settings) {
    struct cache *cache = alloc_zeroed(1, sizeof *cache);
    cache->tree.layout = settings->layout;
    cache->tree.sink = settings->sink;
    cache->live_only = settings->budget == 0;
    cache->budget = cache->live_only ? SIZE_MAX : settings->budget;
    cache->logits_bytes = settings->logits_bytes;
    cache->holders = settings->holders;
    cache->tips = alloc_zeroed((size_t)settings->holders, sizeof(struct node *));
    cache->uses = alloc_zeroed((size_t)settings->holders, sizeof *cache->uses);
    return cache;
}

void cache_free(struct cache *cache) {
    while (cache->tree.top.child)
        tree_remove(&cache->tree, cache->tree.top.child);
    free(cache->tips);
    free(cache->uses);
    free(cache);
}

struct cache_usage cache_usage(const struct cache *cache) {
    return (struct cache_usage){cache->tree.bytes + cache->reserved, cache->tree.checkpoints};
}

void cache_reserve(struct cache *cache, size_t bytes, double now) {
    if (bytes == cache->reserved)
        return;
    cache->budget = cache->budget + cache->reserved - bytes;
    cache->reserved = bytes;
    eviction_make_room(&cache->tree, cache->budget, 0, INFINITY, now);
}

struct cache_match cache_match(const struct cache *cache, struct cache_key key, int live_rows) {
    const struct memory_layout *layout = &cache->tree.layout;
    struct cache_match match = {0};
    int rows = live_rows; // how many leading rows can be had
    const struct node *node = tree_root(&cache->tree, key.tenant);
    for (const struct node *child; node && match.common == node->end && (child = tree_step(node, key));) {
        node = child;
        match.common = tree_common(node, key);
        if (node->rows)
            match.rows = match.common;
        if (node->first <= rows && (node->rows || !layout->row_bytes))
            rows = MAX(rows, node->end);
        if (node->checkpoint && node->end <= rows &&
            state_usable(node->end, match.common, key.count, node->checkpoint->logits))
            match.resume = node->end;
    }
    if (node)
        match.in_reply = match.common < node->end ? node->generated : node->child && node->child->generated;
    // A dense model's rows are its whole state, so every position is a checkpoint without logits.
    if (layout->kind == MEMORY_DENSE)
        match.resume = MAX(match.resume, MIN(MIN(rows, MAX(match.common, live_rows)), key.count - 1));
    return match;
}

struct snapshot cache_read(const struct cache *cache, struct cache_key key, int first_row) {
    return tree_read(&cache->tree, key, first_row, true);
}

struct snapshot cache_read_rows(const struct cache *cache, struct cache_key key, int first_row) {
    return tree_read(&cache->tree, key, first_row, false);
}

int cache_checkpoint_before(const struct cache *cache, int holder, int position) {
    const struct node *node = cache->tips[holder];
    while (node && !(node->checkpoint && node->end < position))
        node = node->parent;
    return node ? node->end : 0;
}

void cache_note_request(struct cache *cache, struct cache_key key, int resume, const struct mark *marks, int mark_count,
                        double now) {
    interest_note_request(&cache->tree, key, resume, marks, mark_count, now);
}

// Lets go of a path. Whatever stood on rows that only its slot had goes with it.
static void release_path(struct cache *cache, struct node *tip) {
    struct tree *tree = &cache->tree;
    struct node *highest_lost = NULL;
    for (struct node *node = tip; node->parent; node = node->parent)
        if (--node->holds == 0 && (cache->live_only || (tree->layout.row_bytes && node->tokens && !node->rows)))
            highest_lost = node;
    if (highest_lost) {
        tip = highest_lost->parent;
        spill_awaited_below(tree, highest_lost);
        tree_remove(tree, highest_lost);
    }
    tree_prune(tree, tip);
}

void cache_hold(struct cache *cache, int holder, struct cache_key key, struct cache_use use) {
    struct node *old_tip = cache->tips[holder];
    cache->tips[holder] = key.count ? tree_insert(&cache->tree, key, use.prompt_count) : NULL;
    cache->uses[holder] = use;
    for (struct node *node = cache->tips[holder]; node && node->parent; node = node->parent) {
        node->holds++;
        interest_renew(&node->interest, use);
    }
    if (old_tip)
        release_path(cache, old_tip);
    eviction_make_room(&cache->tree, cache->budget, 0, INFINITY, use.now);
}

void cache_forget(struct cache *cache, int holder) {
    struct node *node = cache->tips[holder];
    cache->tips[holder] = NULL;
    for (struct node *parent; node && node->parent && !node->child && node->holds == 1; node = parent) {
        parent = node->parent;
        tree_remove(&cache->tree, node);
    }
    if (node)
        release_path(cache, node);
}

// The nodes from the one that starts at `first` down to `tip`, in that order. The caller frees the array.
static struct node **path_from(struct node *tip, int first, size_t *count) {
    *count = 0;
    for (const struct node *node = tip; node->end > first; node = node->parent)
        ++*count;
    struct node **path = alloc_zeroed(*count, sizeof(struct node *));
    for (size_t i = *count; i-- > 0; tip = tip->parent)
        path[i] = tip;
    return path;
}

static bool add_empty_run(struct row_runs *runs, const struct node *node, size_t row_bytes) {
    return row_runs_reserve(runs, node->first, (int)node_tokens(node), row_bytes);
}

// Gives the node's new checkpoint its state, and the window rows that no neighbour has stored. Returns whether
// it may stay; if not, the caller drops it.
static bool fill_checkpoint(struct cache *cache, struct node *tip, size_t state_bytes, size_t logits_bytes, double now,
                            struct cache_source source) {
    struct tree *tree = &cache->tree;
    size_t count;
    struct node **window = path_from(tip, tip->checkpoint->window_first, &count);
    size_t bytes = state_bytes + logits_bytes;
    for (size_t i = 0; i < count; i++)
        bytes += window[i]->window ? 0 : node_tokens(window[i]) * tree->layout.window_row_bytes;

    struct snapshot snapshot = {.length = tip->end};
    bool admitted = eviction_admit_checkpoint(tree, cache->budget, tip, bytes, now);
    bool filled = admitted || eviction_passes_down(tree, tip);
    if (filled && state_bytes) {
        snapshot.state = blob_new(state_bytes);
        filled = snapshot.state != NULL;
    }
    for (size_t i = 0; filled && i < count; i++)
        filled = window[i]->window || add_empty_run(&snapshot.window, window[i], tree->layout.window_row_bytes);
    filled = filled && source.fill(source.context, &snapshot);
    if (filled) {
        tree_set_blob(tree, &tip->checkpoint->state, blob_retain(snapshot.state));
        for (size_t i = 0, run = 0; i < count && run < snapshot.window.count; i++)
            if (!window[i]->window)
                tree_set_blob(tree, &window[i]->window, blob_retain(snapshot.window.items[run++].rows));
    }
    snapshot_free(&snapshot);
    free(window);
    if (filled && !admitted)
        spill_checkpoint(tree, tip);
    return filled && admitted;
}

bool cache_add_checkpoint(struct cache *cache, int holder, enum checkpoint_kind kind, size_t state_bytes,
                          const float *logits, struct cache_source source) {
    struct tree *tree = &cache->tree;
    struct node *tip = cache->tips[holder];
    struct cache_use use = cache->uses[holder];
    if (!tip || (cache->live_only && kind == CHECKPOINT_EDGE) || (tree->layout.kind == MEMORY_DENSE && !logits))
        return false;
    bool is_new = !tip->checkpoint;
    struct checkpoint *checkpoint = is_new ? tree_add_checkpoint(tree, tip) : tip->checkpoint;
    checkpoint->kind = MAX(checkpoint->kind, kind);
    checkpoint->standing = STANDING_FRESH;
    interest_renew(&checkpoint->interest, use);
    size_t logits_bytes = logits && !checkpoint->logits ? cache->logits_bytes : 0;
    if (is_new && !fill_checkpoint(cache, tip, state_bytes, logits_bytes, use.now, source)) {
        tree_drop_checkpoint(tree, tip);
        eviction_make_room(tree, cache->budget, 0, INFINITY, use.now); // it may have split a node
        return false;
    }
    if (logits_bytes && eviction_admit_checkpoint(tree, cache->budget, tip, logits_bytes, use.now))
        tree_set_blob(tree, &checkpoint->logits, blob_copy(logits, logits_bytes));
    if (cache->live_only)
        eviction_keep_latest(tree, cache->tips, cache->holders);
    return true;
}

// Where the rows of a held path end in the tree.
static int stored_rows(const struct node *tip) {
    while (tip->tokens && !tip->rows)
        tip = tip->parent;
    return tip->end;
}

void cache_add_rows(struct cache *cache, int holder, struct cache_source source) {
    struct tree *tree = &cache->tree;
    struct node *tip = cache->tips[holder];
    if (!tip || cache->live_only || !tree->layout.row_bytes)
        return;
    double now = cache->uses[holder].now;
    int first = stored_rows(tip);
    size_t count;
    struct node **path = path_from(tip, first, &count);
    struct snapshot snapshot = {.length = tip->end};
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += node_tokens(path[i]) * tree->layout.row_bytes;
        if (!eviction_make_room(tree, cache->budget, bytes, eviction_rows_worth(tree, path[i], now), now) ||
            !add_empty_run(&snapshot.rows, path[i], tree->layout.row_bytes))
            break;
    }
    // Making room may have taken the rows that these continue.
    if (snapshot.rows.count && stored_rows(tip) == first && source.fill(source.context, &snapshot))
        for (size_t i = 0; i < snapshot.rows.count; i++)
            tree_set_blob(tree, &path[i]->rows, blob_retain(snapshot.rows.items[i].rows));
    snapshot_free(&snapshot);
    free(path);
}
