// Saving, restoring and erasing one slot on request.
#include "base/memory.h"
#include "scheduler/internal.h"

// Enough for the latest turns. Each can be hundreds of megabytes.
enum { SAVED_CHECKPOINTS_MAX = 8 };

// The caller's. Each command uses one of the last three.
struct order {
    const struct tenant *tenant;
    struct saved_slot *to_save;
    const struct saved_slot *to_restore;
    int *erased;
};

static bool holds_own_tokens(const struct slot *slot, const struct tenant *tenant) {
    return slot->cached && slot->tokens.count > 0 && tenant_equal(&slot->tenant, tenant);
}

// The tree may have declined any part of the slot's present state, so that comes from the engine.
static bool save_present(struct scheduler *scheduler, struct slot *slot, struct snapshot *snapshot) {
    const struct memory_layout *layout = &scheduler->shape->layout;
    int length = slot->tokens.count;
    *snapshot = cache_read(scheduler->cache, slot_key(slot), 0);
    struct snapshot rest = {.length = length};
    size_t state_bytes = engine_state_bytes(scheduler->engine, slot->id);
    int window = MIN(length, layout->window_rows);
    bool saved = (!state_bytes || (rest.state = blob_new(state_bytes))) &&
                 (!window || row_runs_reserve(&rest.window, length - window, window, layout->window_row_bytes)) &&
                 slot_export_rows(scheduler, slot, row_runs_end(&snapshot->rows), length, &rest);
    row_runs_prepend(&rest.rows, &snapshot->rows);
    rest.logits = blob_retain(snapshot->logits);
    snapshot_free(snapshot);
    *snapshot = rest;
    return saved;
}

static bool save(struct scheduler *scheduler, struct slot *slot, void *context, struct error *error) {
    const struct order *order = context;
    struct saved_slot *saved = order->to_save;
    *saved = (struct saved_slot){0};
    if (!holds_own_tokens(slot, order->tenant))
        return true;
    int positions[SAVED_CHECKPOINTS_MAX];
    size_t earlier = 0;
    for (int at = slot->tokens.count;
         earlier < COUNT_OF(positions) && (at = cache_checkpoint_before(scheduler->cache, slot->id, at));)
        positions[earlier++] = at;
    tokens_append(&saved->tokens, slot->tokens.ids, slot->tokens.count);
    saved->snapshots = alloc_zeroed(earlier + 1, sizeof *saved->snapshots);
    while (earlier--) {
        struct cache_key key = {&slot->tenant, slot->tokens.ids, positions[earlier]};
        saved->snapshots[saved->count++] = cache_read(scheduler->cache, key, key.count);
    }
    if (save_present(scheduler, slot, &saved->snapshots[saved->count++]))
        return true;
    saved_slot_free(saved);
    return fail(error, ERROR_INTERNAL, "the engine could not save the slot");
}

static bool restore(struct scheduler *scheduler, struct slot *slot, void *context, struct error *error) {
    const struct order *order = context;
    const struct saved_slot *saved = order->to_restore;
    const struct tokens *tokens = &saved->tokens;
    if (tokens->count >= scheduler->shape->context)
        return fail(error, ERROR_INVALID, "the file holds %d tokens, and the context only %d", tokens->count,
                    scheduler->shape->context);
    for (int i = 0; i < tokens->count; i++)
        if ((tokens->ids[i] < 0 && !token_is_cell(tokens->ids[i])) || tokens->ids[i] >= scheduler->shape->vocab_size)
            return fail(error, ERROR_INVALID, "the file holds a token that this model lacks");
    while (engine_room(scheduler->engine, slot->id, slot->id, 0) < tokens->count) {
        struct slot *stalest = slot_stalest(scheduler, slot, NULL);
        if (!stalest)
            return fail(error, ERROR_UNAVAILABLE, "running requests leave no room for the file's tokens");
        slot_clear(scheduler, stalest);
    }
    slot_clear(scheduler, slot);
    if (tokens->count == 0)
        return true;
    struct snapshot present = saved->snapshots[saved->count - 1];
    present.tokens = tokens->ids;
    if (!engine_restore(scheduler->engine, slot->id, &present, slot->id, 0))
        return fail(error, ERROR_INVALID, "the engine refuses the file's state");
    slot->tenant = *order->tenant;
    slot->cached = true;
    slot->stored = (struct store_match){0};
    slot->use = (struct cache_use){.prompt_count = tokens->count, .continued = true};
    for (const struct snapshot *snapshot = saved->snapshots; snapshot < saved->snapshots + saved->count; snapshot++) {
        tokens_append(&slot->tokens, tokens->ids + slot->tokens.count, snapshot->length - slot->tokens.count);
        slot_adopt_checkpoint(scheduler, slot, snapshot);
    }
    slot_save_rows(scheduler, slot);
    return true;
}

static bool erase(struct scheduler *scheduler, struct slot *slot, void *context, struct error *error) {
    const struct order *order = context;
    (void)error;
    *order->erased = holds_own_tokens(slot, order->tenant) ? slot->tokens.count : 0;
    if (*order->erased) {
        cache_forget(scheduler->cache, slot->id);
        slot_clear(scheduler, slot);
    }
    return true;
}

static bool place(struct scheduler *scheduler, int slot, command_run *run, struct order order, struct error *error) {
    if (slot < 0 || slot >= scheduler->shape->slots)
        return fail(error, ERROR_INVALID, "the slot must be from 0 to %d", scheduler->shape->slots - 1);
    return command_await(scheduler, &scheduler->slots[slot], run, &order, error);
}

bool scheduler_save_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, struct saved_slot *saved,
                         struct error *error) {
    return place(scheduler, slot, save, (struct order){.tenant = tenant, .to_save = saved}, error);
}

bool scheduler_restore_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant,
                            const struct saved_slot *saved, struct error *error) {
    return place(scheduler, slot, restore, (struct order){.tenant = tenant, .to_restore = saved}, error);
}

bool scheduler_erase_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, int *erased,
                          struct error *error) {
    return place(scheduler, slot, erase, (struct order){.tenant = tenant, .erased = erased}, error);
}
