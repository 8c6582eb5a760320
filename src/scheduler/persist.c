// What goes to the store and when, and what comes back. Nothing here waits for a disk.
//
// On the disk, rows are written after every request. Checkpoints are a thousand times larger, so they are written only
// after a conversation's first request, when one spares SPARED_SECONDS more than the last, on eviction and at shutdown.
#include <limits.h>

#include "base/memory.h"
#include "cache/rule.h"
#include "scheduler/handover.h"

enum {
    LOADS_MAX = 2, // each holds a whole state outside the budget; two, so that a short one can pass a long one
};

// The most reading that a crash may cost a conversation.
static const double SPARED_SECONDS = 30;

static bool has_tier(const struct scheduler *scheduler, enum tier tier) {
    return scheduler->store && store_status(scheduler->store).tiers[tier].on;
}

void persist_take(void *context, struct cache_key key, struct snapshot *snapshot) {
    struct scheduler *scheduler = context;
    store_put(scheduler->store, key, snapshot);
    *snapshot = (struct snapshot){0};
}

static void put_rows(struct scheduler *scheduler, struct slot *slot, struct snapshot snapshot) {
    if (snapshot.rows.count) {
        slot->stored.rows = row_runs_end(&snapshot.rows);
        persist_take(scheduler, slot_key(slot), &snapshot);
    }
    snapshot_free(&snapshot);
}

static bool has_unwritten_rows(const struct scheduler *scheduler, const struct slot *slot) {
    return has_tier(scheduler, TIER_DISK) && slot->cached && scheduler->shape->layout.row_bytes &&
           slot->stored.rows < slot->tokens.count;
}

static void export_rows(struct scheduler *scheduler, struct slot *slot, bool all) {
    int end = all ? slot->tokens.count : handover_export_end(scheduler, slot, slot->stored.rows);
    struct snapshot snapshot = {.length = slot->tokens.count};
    if (!slot_export_rows(scheduler, slot, slot->stored.rows, end, &snapshot)) {
        snapshot_free(&snapshot);
        slot->stored.rows = INT_MAX; // not tried again for this request
    }
    put_rows(scheduler, slot, snapshot);
}

bool persist_is_due(const struct scheduler *scheduler, const struct slot *slot) {
    return scheduler->store && slot->cached &&
           (slot->tokens.count - slot->stored.resume) * scheduler->costs.token >= SPARED_SECONDS;
}

void persist_publish(struct scheduler *scheduler, struct slot *slot) {
    if (slot->task && slot->cached && has_tier(scheduler, TIER_SHARED))
        handover_start(scheduler, slot);
}

void persist_slot(struct scheduler *scheduler, struct slot *slot, bool with_checkpoints) {
    if (has_unwritten_rows(scheduler, slot))
        put_rows(scheduler, slot, cache_read_rows(scheduler->cache, slot_key(slot), slot->stored.rows));
    if (scheduler->store && with_checkpoints) {
        cache_spill_path(scheduler->cache, slot->id);
        slot->stored.resume = slot->tokens.count;
    }
    persist_publish(scheduler, slot);
}

bool persist_step(struct scheduler *scheduler) {
    if (handover_step(scheduler))
        return true;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task || !slot->owes_rows)
            continue;
        slot->owes_rows = has_unwritten_rows(scheduler, slot);
        if (!slot->owes_rows)
            continue;
        if (store_backlog(scheduler->store, scheduler_wake, scheduler) > 0)
            return false;
        export_rows(scheduler, slot, false);
        return true;
    }
    return false;
}

void persist_everything(struct scheduler *scheduler) {
    if (!scheduler->store)
        return;
    store_begin_shutdown(scheduler->store);
    handover_stop(scheduler);
    FOR_EACH_SLOT (slot, scheduler) {
        persist_slot(scheduler, slot, false);
        if (has_unwritten_rows(scheduler, slot))
            export_rows(scheduler, slot, true);
    }
    cache_spill_all(scheduler->cache);
}

static void start_load(struct scheduler *scheduler, struct task *task, int resume, int tree_rows, bool only_looks) {
    // The tree's rows are claimed now, since it may evict them while the rest loads.
    struct cache_key key = task_key(task);
    task->loaded = cache_read_rows(scheduler->cache, (struct cache_key){key.tenant, key.tokens, tree_rows}, 0);
    task->loaded.length = 0;
    struct row_runs *rows = &task->loaded.rows;
    if (rows->count && row_runs_end(rows) > tree_rows) // it goes on with another conversation's tokens
        blob_release(rows->items[--rows->count].rows);
    // An image costs its encoding too, which no measure of reading covers, so a load is not weighed against that.
    bool has_image = cells_next(key.tokens, resume, key.count) < key.count;
    struct store_request request = {
        key, row_runs_end(rows), resume, has_image ? 0 : scheduler->costs.token, scheduler_wake, scheduler, only_looks};
    task->load = store_load_start(scheduler->store, &request);
    task->load_tried = true;
}

static void end_load(struct scheduler *scheduler, struct task *task) {
    struct snapshot fetched = store_load_end(scheduler->store, task->load);
    task->load = NULL;
    row_runs_prepend(&fetched.rows, &task->loaded.rows);
    snapshot_free(&task->loaded);
    if (fetched.length > 0 && state_usable(fetched.length, task->tokens.count, task->tokens.count, fetched.logits))
        task->loaded = fetched;
    else
        snapshot_free(&fetched);
}

void persist_poll(struct scheduler *scheduler, struct task *task) {
    if (!task->load || !store_load_ready(task->load))
        return;
    struct store_outcome outcome = store_load_outcome(task->load);
    end_load(scheduler, task);
    task->stored = outcome.stored; // what the disk did not deliver must be written again
    task->loaded_from = task->loaded.length ? outcome.tier : TIER_RAM;
    task->load_failed = outcome.failed;
    if (outcome.wanted) { // it now waits for its turn, like one whose state is on the disk
        task->stored.resume = outcome.wanted;
        task->load_tried = false;
    }
}

// Older tasks whose loads are due count too, or every turn would go to one that happens to be looked at next.
static int loads_before(const struct scheduler *scheduler, const struct task *task) {
    int loads = 0;
    bool older = true;
    for (const struct task *other = scheduler->waiting; other; other = other->next) {
        older &= other != task;
        loads += other->load || other->loaded.length || (older && other->load_due);
    }
    return loads;
}

bool persist_awaits_load(struct scheduler *scheduler, struct task *task, int resume, int tree_rows) {
    task->load_due = false;
    if (task->load)
        return true;
    // Only a load learns what the shared tier has.
    bool known = task->stored.resume > resume;
    bool possible = has_tier(scheduler, TIER_SHARED) && task->job->use_cache && task->tokens.count - resume > 1;
    if (task->load_tried || !(known || possible))
        return false;
    int loads = loads_before(scheduler, task);
    task->load_due = loads >= LOADS_MAX && known;
    if (!task->load_due)
        start_load(scheduler, task, resume, tree_rows, loads >= LOADS_MAX);
    return true;
}

void persist_drop_load(struct scheduler *scheduler, struct task *task) {
    if (task->load)
        end_load(scheduler, task);
    snapshot_free(&task->loaded);
}
