// Keeps the cache in step with a slot. Saving is an offer: the cache may decline, and a failure only costs time.
#include "base/clock.h"
#include "base/log.h"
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

void slot_hold(struct scheduler *scheduler, struct slot *slot) {
    slot->use.now = clock_now();
    struct cache_key key = {&slot->tenant, slot->tokens.ids, slot->cached ? slot->tokens.count : 0};
    cache_hold(scheduler->cache, slot->id, key, slot->use);
}

void slot_save_checkpoint(struct scheduler *scheduler, struct slot *slot, enum checkpoint_kind kind,
                          const float *logits) {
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
