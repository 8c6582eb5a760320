// Saving, restoring and erasing one slot on request, and outlining the tree.
// The caller's thread waits while the scheduler's does the work.
#include "base/memory.h"
#include "cache/outline.h"
#include "scheduler/internal.h"

// Enough for the latest turns. Each can be hundreds of megabytes.
enum { SAVED_CHECKPOINTS_MAX = 8 };

// It lives on the stack of the thread that waits for it.
struct command {
    struct command *next; // under the lock
    bool (*run)(struct scheduler *scheduler, struct slot *slot, struct command *command);
    int slot;
    const struct tenant *tenant;
    struct saved_slot *to_save;
    const struct saved_slot *to_restore;
    int *erased;
    struct outline *outline; // with this, the command only looks, and needs no slot
    struct error *error;
    bool done; // under the lock
    bool succeeded;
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

static bool save(struct scheduler *scheduler, struct slot *slot, struct command *command) {
    struct saved_slot *saved = command->to_save;
    *saved = (struct saved_slot){0};
    if (!holds_own_tokens(slot, command->tenant))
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
    return fail(command->error, ERROR_INTERNAL, "the engine could not save the slot");
}

static bool restore(struct scheduler *scheduler, struct slot *slot, struct command *command) {
    const struct saved_slot *saved = command->to_restore;
    const struct tokens *tokens = &saved->tokens;
    if (tokens->count >= scheduler->shape->context)
        return fail(command->error, ERROR_INVALID, "the file holds %d tokens, and the context only %d", tokens->count,
                    scheduler->shape->context);
    for (int i = 0; i < tokens->count; i++)
        if ((tokens->ids[i] < 0 && !token_is_cell(tokens->ids[i])) || tokens->ids[i] >= scheduler->shape->vocab_size)
            return fail(command->error, ERROR_INVALID, "the file holds a token that this model lacks");
    while (engine_room(scheduler->engine, slot->id, slot->id, 0) < tokens->count) {
        struct slot *stalest = slot_stalest(scheduler, slot, NULL);
        if (!stalest)
            return fail(command->error, ERROR_UNAVAILABLE, "running requests leave no room for the file's tokens");
        slot_clear(scheduler, stalest);
    }
    slot_clear(scheduler, slot);
    if (tokens->count == 0)
        return true;
    struct snapshot present = saved->snapshots[saved->count - 1];
    present.tokens = tokens->ids;
    if (!engine_restore(scheduler->engine, slot->id, &present, slot->id, 0))
        return fail(command->error, ERROR_INVALID, "the engine refuses the file's state");
    slot->tenant = *command->tenant;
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

static bool erase(struct scheduler *scheduler, struct slot *slot, struct command *command) {
    *command->erased = holds_own_tokens(slot, command->tenant) ? slot->tokens.count : 0;
    if (*command->erased) {
        cache_forget(scheduler->cache, slot->id);
        slot_clear(scheduler, slot);
    }
    return true;
}

static bool draw(struct scheduler *scheduler, struct slot *slot, struct command *command) {
    (void)slot;
    cache_outline(scheduler->cache, command->tenant, command->outline);
    return true;
}

static bool refuse(struct error *error) {
    return fail(error, ERROR_UNAVAILABLE, "the server is shutting down");
}

// Takes the oldest command whose slot is free out of the list.
static struct command *next_command(struct scheduler *scheduler, bool stopping) {
    pthread_mutex_lock(&scheduler->lock);
    struct command **oldest = NULL;
    for (struct command **link = &scheduler->commands; *link; link = &(*link)->next) {
        const struct task *task = scheduler->slots[(*link)->slot].task;
        if (stopping || (*link)->outline || !task || task->warming)
            oldest = link;
    }
    struct command *command = oldest ? *oldest : NULL;
    if (command)
        *oldest = command->next;
    pthread_mutex_unlock(&scheduler->lock);
    return command;
}

void commands_run(struct scheduler *scheduler, bool stopping) {
    for (struct command *command; (command = next_command(scheduler, stopping));) {
        if (!command->outline)
            warm_yield(scheduler);
        command->succeeded =
            stopping ? refuse(command->error) : command->run(scheduler, &scheduler->slots[command->slot], command);
        pthread_mutex_lock(&scheduler->lock);
        command->done = true;
        pthread_cond_broadcast(&scheduler->command_done);
        pthread_mutex_unlock(&scheduler->lock);
    }
}

static bool await(struct scheduler *scheduler, struct command command) {
    if (command.slot < 0 || command.slot >= scheduler->shape->slots)
        return fail(command.error, ERROR_INVALID, "the slot must be from 0 to %d", scheduler->shape->slots - 1);
    pthread_mutex_lock(&scheduler->lock);
    bool queued = !scheduler->stopping;
    if (queued) {
        command.next = scheduler->commands;
        scheduler->commands = &command;
        scheduler->woken = true;
        pthread_cond_signal(&scheduler->wake);
    }
    while (queued && !command.done)
        pthread_cond_wait(&scheduler->command_done, &scheduler->lock);
    pthread_mutex_unlock(&scheduler->lock);
    // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape): it left the list before it was marked done
    return queued ? command.succeeded : refuse(command.error);
}

bool scheduler_save_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, struct saved_slot *saved,
                         struct error *error) {
    return await(scheduler,
                 (struct command){.run = save, .slot = slot, .tenant = tenant, .to_save = saved, .error = error});
}

bool scheduler_restore_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant,
                            const struct saved_slot *saved, struct error *error) {
    return await(scheduler,
                 (struct command){.run = restore, .slot = slot, .tenant = tenant, .to_restore = saved, .error = error});
}

bool scheduler_erase_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, int *erased,
                          struct error *error) {
    return await(scheduler,
                 (struct command){.run = erase, .slot = slot, .tenant = tenant, .erased = erased, .error = error});
}

bool scheduler_outline(struct scheduler *scheduler, const struct tenant *tenant, struct outline *outline,
                       struct error *error) {
    return await(scheduler, (struct command){.run = draw, .tenant = tenant, .outline = outline, .error = error});
}
