// A copy is skipped by clearing its flag, so the graph keeps its shape. What was decided is kept at the end of the
// nodes' own parameters, and is undone when the graph is used again, or if a later node reads what was skipped.
#include "engine/kernel_in_place.h"

#include <string.h>

// In a step that works in place. Its gather has only the first field.
struct link {
    struct ggml_tensor *partner; // a step's gather, if it has one, and a gather's step
    const float *source;
    struct ggml_tensor *scatter; // the copy back; it lies where no other custom node has parameters
};

enum { LINK_AT = GGML_MAX_OP_PARAMS - sizeof(struct link) };

static struct link link_of(const struct ggml_tensor *node) {
    struct link link;
    memcpy(&link, (const char *)node->op_params + LINK_AT, sizeof link);
    return link;
}

static void set_link(struct ggml_tensor *node, struct link link) {
    memcpy((char *)node->op_params + LINK_AT, &link, sizeof link);
}

static bool is_computed(const struct ggml_tensor *node) {
    return node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

static struct ggml_tensor *root_of(struct ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

// The step that works in place, if the node is one or is its gather.
static struct ggml_tensor *linked_step(struct ggml_tensor *node) {
    if (node->op == GGML_OP_CUSTOM)
        return link_of(node).scatter ? node : NULL;
    return node->op == GGML_OP_GET_ROWS && !is_computed(node) ? link_of(node).partner : NULL;
}

static void unlink_step(struct ggml_tensor *step) {
    struct link link = link_of(step);
    set_link(step, (struct link){0});
    link.scatter->flags |= GGML_TENSOR_FLAG_COMPUTE;
    if (link.partner) {
        set_link(link.partner, (struct link){0});
        link.partner->flags |= GGML_TENSOR_FLAG_COMPUTE;
    }
}

static bool ends_after(const struct ggml_tensor *tensor, const void *address) {
    return (const char *)tensor->data + ggml_nbytes(tensor) > (const char *)address;
}

// Notes that a node reads or writes this tensor.
static void note_use(struct in_place *path, struct ggml_tensor *tensor) {
    struct ggml_tensor *root = root_of(tensor), *step = linked_step(root);
    if (step && (root != step || ends_after(tensor, link_of(step).scatter->src[0]->data)))
        unlink_step(step);
    if (root == path->cache || root == path->gather || (root == path->step && ends_after(tensor, path->states.news)))
        *path = (struct in_place){0};
}

// A whole tensor of the engine's own, whose contents are known before the graph runs.
static bool is_leaf_start(struct ggml_tensor *tensor) {
    return root_of(tensor)->op == GGML_OP_NONE && tensor->data == root_of(tensor)->data && ggml_is_contiguous(tensor);
}

static bool is_gather(const struct ggml_tensor *node) {
    struct ggml_tensor *cache = node->src[0];
    return node->op == GGML_OP_GET_ROWS && node_has_only(node, 2, 0) && cache->type == GGML_TYPE_F32 &&
           ggml_is_matrix(cache) && is_leaf_start(cache) && root_of(node->src[1])->op == GGML_OP_NONE;
}

// After a Mamba-2 step, some engines gather states that nothing then reads.
static void see_gather(struct in_place *path, struct ggml_tensor *node) {
    if (path->gather || path->cache != root_of(node->src[0]))
        *path = (struct in_place){.cache = root_of(node->src[0])};
    path->gather = node;
}

static void see_step(struct in_place *path, struct ggml_tensor *node, struct step_states states) {
    struct ggml_tensor *gather = path->gather;
    if (states.slots && is_leaf_start(states.olds)) {
        *path = (struct in_place){.cache = root_of(states.olds), .step = node, .states = states};
    } else if (!states.slots && gather && !path->step && root_of(states.olds) == gather &&
               ggml_nbytes(states.olds) == ggml_nbytes(gather) && gather->nb[1] == states.bytes) {
        path->step = node;
        path->states = states;
        path->states.slots = gather->src[1];
    } else {
        note_use(path, states.olds);
    }
}

static size_t snapshot_stride(const struct ggml_tensor *scatter) {
    return scatter->ne[2] > 1 ? scatter->nb[2] : 0;
}

// Whether the copy takes all new states to whole slots of the cache, with each snapshot's sequences side by side.
static bool is_scatter(const struct in_place *path, struct ggml_tensor *node) {
    const struct step_states *states = &path->states;
    const struct ggml_tensor *from = node->src[0];
    size_t snapshot = states->bytes * (size_t)states->sequences;
    return node->op == GGML_OP_CPY && node_has_only(node, 2, 0) && root_of(node->src[0]) == path->step &&
           from->data == states->news && ggml_is_contiguous(from) &&
           ggml_nbytes(from) == snapshot * (size_t)states->snapshots && node->view_src == path->cache &&
           node->type == GGML_TYPE_F32 && node->ne[2] == states->snapshots && node->ne[3] == 1 &&
           node->nb[0] == sizeof(float) && (node->ne[1] == 1 || node->nb[1] == (size_t)node->ne[0] * sizeof(float)) &&
           node->view_offs % states->bytes == 0 && snapshot_stride(node) % states->bytes == 0;
}

// Where the old states start, or NULL if one sequence could overwrite another's before it is read.
static const float *source_of(const struct in_place *path, const struct ggml_tensor *scatter) {
    const struct step_states *states = &path->states;
    if (root_of(states->slots)->op != GGML_OP_NONE || !ggml_is_contiguous(states->slots))
        return NULL;
    const int32_t *slots = states->slots->data;
    const char *first = (const char *)path->cache->data + (size_t)slots[0] * states->bytes;
    for (int i = 1; i < states->sequences; i++)
        if (slots[i] != slots[0] + i || first != scatter->data)
            return NULL;
    return (const float *)first;
}

static bool link_path(struct in_place *path, struct ggml_tensor *scatter) {
    const float *source = path->step && is_scatter(path, scatter) ? source_of(path, scatter) : NULL;
    if (!source)
        return false;
    set_link(path->step, (struct link){path->gather, source, scatter});
    scatter->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    if (path->gather) {
        set_link(path->gather, (struct link){.partner = path->step});
        path->gather->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
    }
    *path = (struct in_place){0};
    return true;
}

static bool only_renames(const struct ggml_tensor *node) {
    return node->op == GGML_OP_VIEW || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_PERMUTE ||
           node->op == GGML_OP_TRANSPOSE;
}

void in_place_see(struct in_place *path, struct ggml_tensor *node, struct step_states states) {
    if (node == path->gather || node == path->step) // what is left from an earlier graph
        *path = (struct in_place){0};
    struct ggml_tensor *step = linked_step(node);
    if (step)
        unlink_step(step);
    if (only_renames(node) || !is_computed(node) || ggml_is_empty(node) || link_path(path, node))
        return;
    if (is_gather(node)) {
        see_gather(path, node);
        return;
    }
    if (states.olds)
        see_step(path, node, states);
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (node->src[i] && node->src[i] != states.olds)
            note_use(path, node->src[i]);
}

void in_place_redirect(const struct ggml_tensor *step, struct recurrence *recurrence) {
    struct link link = link_of(step);
    if (!link.scatter)
        return;
    recurrence->states = link.source;
    recurrence->slots = NULL;
    recurrence->new_states = link.scatter->data;
    recurrence->snapshot_floats = snapshot_stride(link.scatter) / sizeof(float);
}
