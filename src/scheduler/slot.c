// Keeps the cache in step with a slot. Saving is an offer: the cache may decline, and a failure only costs time.
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "scheduler/internal.h"

struct saving {
    struct scheduler *scheduler;
    const struct slot *slot;
    bool copied;
};

static bool fill_from_slot(void *context, struct snapshot *snapshot) {
    struct saving *saving = context;
    saving->copied = engine_save(saving->scheduler->engine, saving->slot->id, snapshot);
    if (!saving->copied)
        log_line(LOG_WARNING, "the engine could not save a state of %d tokens", snapshot->length);
    return saving->copied;
}

struct cache_key slot_key(const struct slot *slot) {
    return (struct cache_key){&slot->tenant, slot->tokens.ids, slot->cached ? slot->tokens.count : 0};
}

void slot_hold(struct scheduler *scheduler, struct slot *slot) {
    slot->use.now = clock_now();
    cache_hold(scheduler->cache, slot->id, slot_key(slot), slot->use);
}

void slot_save_checkpoint(struct scheduler *scheduler, struct slot *slot, enum checkpoint_kind kind,
                          const float *logits) {
    if (cells_inside(slot->tokens.ids, slot->tokens.count))
        return;
    slot->task->reading.last_checkpoint = slot->tokens.count;
    if (!slot->cached)
        return;
    slot_hold(scheduler, slot);
    struct saving saving = {scheduler, slot, false};
    double start = clock_now();
    cache_add_checkpoint(scheduler->cache, slot->id, kind, engine_state_bytes(scheduler->engine, slot->id), logits,
                         (struct cache_source){fill_from_slot, &saving});
    if (saving.copied)
        costs_note_copy(&scheduler->costs, clock_now() - start);
}

void slot_save_rows(struct scheduler *scheduler, struct slot *slot) {
    slot_hold(scheduler, slot);
    cache_add_rows(scheduler->cache, slot->id,
                   (struct cache_source){fill_from_slot, &(struct saving){scheduler, slot, false}});
    slot->rows_offered = slot->tokens.count;
}

struct adoption {
    const struct snapshot *from;
    size_t window_row_bytes;
};

static bool fill_from_snapshot(void *context, struct snapshot *snapshot) {
    const struct adoption *adoption = context;
    blob_release(snapshot->state);
    snapshot->state = blob_retain(adoption->from->state);
    return row_runs_fill(&snapshot->window, &adoption->from->window, adoption->window_row_bytes);
}

// Offers the cache a checkpoint from outside, which is the state after the slot's `tokens`.
void slot_adopt_checkpoint(struct scheduler *scheduler, struct slot *slot, const struct snapshot *snapshot) {
    slot_hold(scheduler, slot);
    if (cells_inside(slot->tokens.ids, slot->tokens.count))
        return;
    struct adoption adoption = {snapshot, scheduler->shape->layout.window_row_bytes};
    cache_add_checkpoint(scheduler->cache, slot->id, snapshot->logits ? CHECKPOINT_PROMPT_END : CHECKPOINT_TURN,
                         snapshot->state ? snapshot->state->size : 0,
                         snapshot->logits ? (const float *)snapshot->logits->data : NULL,
                         (struct cache_source){fill_from_snapshot, &adoption});
}

// Adds the rows [first, end) to the snapshot, and fills all of it from the engine.
bool slot_export_rows(struct scheduler *scheduler, struct slot *slot, int first, int end, struct snapshot *snapshot) {
    size_t row_bytes = scheduler->shape->layout.row_bytes;
    for (int count; row_bytes && first < end; first += count) {
        count = MIN(end - first, ROW_BLOCK - first % ROW_BLOCK);
        if (!row_runs_reserve(&snapshot->rows, first, count, row_bytes))
            return false;
    }
    return fill_from_slot(&(struct saving){scheduler, slot, false}, snapshot);
}

void slot_clear(struct scheduler *scheduler, struct slot *slot) {
    engine_cut(scheduler->engine, slot->id, 0);
    slot->tokens.count = slot->rows_offered = 0;
    slot_hold(scheduler, slot);
}

// The idle slot that has gone longest unused and is not empty, or NULL. Either exception may be NULL.
struct slot *slot_stalest(struct scheduler *scheduler, const struct slot *spared, const struct slot *last_resort) {
    struct slot *stalest = NULL;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task || slot->tokens.count == 0 || slot == spared)
            continue;
        if (!stalest || stalest == last_resort || (slot != last_resort && slot->use.now < stalest->use.now))
            stalest = slot;
    }
    return stalest;
}
