// The drafter's share of a snapshot. A stored row is the engine's row and then the drafter's. A state blob is:
//
//   the engine's state
//   the drafter's state, or its whole blob if the memory is opaque
//   the drafter's window rows, padded with zeros to a full window
//   the engine's hidden row of the last token
//   u64: the size of the drafter's state
//
// The last four are absent when the first three of them are all empty.
#include <string.h>

#include "base/memory.h"
#include "engine/draft_internal.h"

static size_t window_bytes(const struct memory_layout *layout) {
    return (size_t)layout->window_rows * layout->window_row_bytes;
}

static size_t share_bytes(const struct drafter *drafter, size_t own_state) {
    size_t bytes = own_state + window_bytes(&drafter->context->layout) + drafter->stored_width * sizeof(float);
    return bytes ? bytes + sizeof(uint64_t) : 0;
}

bool drafter_join_layouts(struct drafter *drafter, struct error *error) {
    struct engine *engine = drafter->engine, *context = drafter->context;
    struct memory_layout *joint = &engine->shape.layout;
    if (context->layout.kind == MEMORY_OPAQUE && joint->kind != MEMORY_OPAQUE)
        return fail(error, ERROR_UNSUPPORTED, "its memory layout is unknown, so it needs --cache-whole-states");
    drafter->stored_width = joint->kind == MEMORY_DENSE ? 0 : drafter->width;
    if (joint->kind == MEMORY_OPAQUE)
        return true;
    context->rows_format.row_offset = joint->row_bytes;
    joint->row_bytes += context->layout.row_bytes;
    engine->rows_format.row_stride = context->rows_format.row_stride = joint->row_bytes;
    joint->state_bytes += share_bytes(drafter, context->layout.state_bytes);
    if (joint->row_bytes && joint->state_bytes && !joint->window_row_bytes)
        joint->kind = MEMORY_HYBRID;
    return true;
}

size_t drafter_state_bytes(struct drafter *drafter, int slot) {
    if (drafter->context->layout.kind == MEMORY_OPAQUE)
        drafter_catch_up(drafter, slot); // the size depends on the length
    return share_bytes(drafter, context_state_bytes(drafter->context, slot));
}

// Adds the drafter's window at `length`, as one run, if it has one.
static bool reserve_window(const struct drafter *drafter, int length, struct row_runs *window) {
    const struct memory_layout *layout = &drafter->context->layout;
    int rows = MIN(length, layout->window_rows);
    return rows == 0 || row_runs_reserve(window, length - rows, rows, layout->window_row_bytes);
}

bool drafter_save(struct drafter *drafter, int slot, const struct row_runs *rows, struct state_part state) {
    if (!drafter_catch_up(drafter, slot))
        return false;
    struct engine *context = drafter->context;
    const struct lag *lag = &drafter->lags[slot];
    uint64_t own = state.size ? context_state_bytes(context, slot) : 0;
    struct snapshot parts = {0};
    bool saved = (!state.size || reserve_window(drafter, lag->first, &parts.window)) &&
                 (drafter->kind == DRAFTER_ASSISTANT ||
                  context_save(context, slot, rows, &parts.window, (struct state_part){state.data, own}));
    if (saved && state.size) {
        uint8_t *window = state.data + own, *hidden = window + window_bytes(&context->layout);
        memset(window, 0, window_bytes(&context->layout));
        if (parts.window.count)
            memcpy(window, parts.window.items->rows->data, parts.window.items->rows->size);
        memcpy(hidden, lag->hidden, drafter->stored_width * sizeof(float));
        memcpy(state.data + state.size - sizeof own, &own, sizeof own);
    }
    snapshot_free(&parts);
    return saved;
}

// Leaves `share` empty if the drafter has none.
static bool take_share(const struct drafter *drafter, struct text *state, struct text *share, uint64_t *own) {
    const struct memory_layout *layout = &drafter->context->layout;
    *own = layout->state_bytes;
    if (layout->kind == MEMORY_OPAQUE && state->size >= sizeof *own)
        memcpy(own, state->data + state->size - sizeof *own, sizeof *own);
    if (*own > state->size || share_bytes(drafter, *own) > state->size)
        return false;
    size_t start = state->size - share_bytes(drafter, *own);
    *share = text_slice(*state, start, state->size);
    *state = text_slice(*state, 0, start);
    return true;
}

bool drafter_restore(struct drafter *drafter, int slot, const struct snapshot *snapshot, int donor, int borrowed,
                     struct text *state) {
    struct engine *context = drafter->context;
    struct snapshot parts = {0};
    struct text share;
    uint64_t own;
    bool restored = take_share(drafter, state, &share, &own) && (!borrowed || drafter_catch_up(drafter, donor)) &&
                    reserve_window(drafter, snapshot->length, &parts.window);
    if (restored && parts.window.count)
        memcpy(parts.window.items->rows->data, share.data + own, parts.window.items->rows->size);
    if (restored && drafter->kind != DRAFTER_ASSISTANT) {
        struct snapshot view = {.length = snapshot->length, .rows = snapshot->rows, .window = parts.window};
        restored = context_restore(context, slot, &view, text_slice(share, 0, own), donor, borrowed);
    }
    snapshot_free(&parts);
    if (restored) {
        drafter_reset(drafter, slot, snapshot->length);
        memcpy(drafter->lags[slot].hidden, share.data + own + window_bytes(&context->layout),
               drafter->stored_width * sizeof(float));
    }
    return restored;
}
