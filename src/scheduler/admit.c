// Gives slots to waiting tasks, oldest first, each with as much of its prompt as the slots and the tree already have.
#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "cache/rule.h"
#include "scheduler/internal.h"

enum {
    WAITING_CONSIDERED = 64, // bounds the work of a step when the queue is long
    SHARED_READ_MIN = 32,    // fewer tokens are read twice sooner than waited for
    REPLY_RESERVE = 256,     // cells left free beside a new prompt, so that it is not swapped out at once
    NEIGHBOUR_MIN = 1024,    // a shorter idle neighbour slows attention too little to be worth restoring later
};

// The cost of a token in choosing a slot, where reading one costs 1.
static const double COPY_COST = 0.02;     // to copy its row in from the tree or another slot
static const double DISPLACE_COST = 0.01; // to push it out of a slot, when the tree can bring it back
static const double DESTROY_COST = 0.5;   // and when it cannot

// How a task would start in a slot.
struct plan {
    struct slot *slot; // NULL if none is idle
    int resume;        // tokens that need no reading
    bool live;         // the slot gets there by itself
    struct slot *donor;
    int borrowed; // rows that the donor gives
    struct cache_match match;
    double merit;
};

static int common_with(const struct slot *slot, const struct task *task) {
    if (!task->job->use_cache || !slot->cached || !tenant_equal(&slot->tenant, &task->job->tenant))
        return 0;
    return tokens_common(slot->tokens.ids, slot->tokens.count, task->tokens.ids, task->tokens.count);
}

// The furthest position that the slot's own state can serve.
static int live_resume(struct scheduler *scheduler, const struct slot *slot, int common, int count) {
    if (common > 0 && state_usable(slot->tokens.count, common, count, false))
        return slot->tokens.count;
    int cut = MIN(common, count - 1);
    return engine_can_cut(scheduler->engine, slot->id, cut) ? cut : 0;
}

static struct cache_match match_task(struct scheduler *scheduler, const struct task *task, int live_rows) {
    return task->job->use_cache ? cache_match(scheduler->cache, task_key(task), live_rows) : (struct cache_match){0};
}

// `base` is the restore from the tree, with the rows of the best donor if slots can share them.
static struct plan plan_in_slot(struct scheduler *scheduler, const struct task *task, struct slot *slot,
                                struct plan base) {
    struct plan plan = base;
    int common = common_with(slot, task);
    if (scheduler->shape->layout.row_bytes && common >= base.borrowed) {
        // Without a unified cache, rows cannot be added to those of a slot: it has them all, or all are loaded.
        struct cache_match own = scheduler->shape->unified ? base.match : match_task(scheduler, task, common);
        if (scheduler->shape->unified || own.resume <= common)
            plan =
                (struct plan){.resume = own.resume, .donor = slot, .borrowed = MIN(common, own.resume), .match = own};
    }
    int live = live_resume(scheduler, slot, common, task->tokens.count);
    if (live >= plan.resume)
        plan = (struct plan){.resume = live, .live = true, .donor = slot, .borrowed = live, .match = plan.match};
    plan.slot = slot;
    plan.donor = plan.borrowed ? plan.donor : slot;
    plan.merit = plan.resume + COPY_COST * MIN(common, plan.resume) -
                 (scheduler->live_only ? DESTROY_COST : DISPLACE_COST) * (slot->tokens.count - common);
    return plan;
}

static struct plan plan_task(struct scheduler *scheduler, const struct task *task) {
    struct plan base = {.merit = -INFINITY};
    if (scheduler->shape->layout.row_bytes) {
        FOR_EACH_SLOT (slot, scheduler) {
            int common = common_with(slot, task);
            if (scheduler->shape->unified && common > base.borrowed) {
                base.donor = slot;
                base.borrowed = common;
            } else if (!scheduler->shape->unified && common > slot->rows_offered) {
                slot_save_rows(scheduler, slot); // they can reach another slot only through the tree
            }
        }
    }
    base.match = match_task(scheduler, task, base.borrowed);
    base.resume = base.match.resume;
    base.borrowed = MIN(base.borrowed, base.resume);
    struct plan best = base;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task)
            continue;
        struct plan plan = plan_in_slot(scheduler, task, slot, base);
        if (plan.merit > best.merit)
            best = plan;
    }
    return best;
}

// If a running task is about to read what this one needs, asks it for a checkpoint where they part.
static bool follows_a_reader(struct scheduler *scheduler, const struct task *task, int resume) {
    if (!task->job->use_cache || (scheduler->live_only && !scheduler->shape->unified))
        return false;
    bool follows = false;
    FOR_EACH_SLOT (slot, scheduler) {
        if (!task_is_reading(slot) || !slot->cached || !tenant_equal(&slot->tenant, &task->job->tenant))
            continue;
        struct task *leader = slot->task;
        int common = tokens_common(leader->tokens.ids, leader->reading.end, task->tokens.ids, task->tokens.count);
        bool same_prompt = common == task->tokens.count && common == leader->job->prompt_count;
        int fork = same_prompt ? common : MIN(common, task->tokens.count - 1);
        if (fork <= slot->tokens.count || fork - resume < (same_prompt || task->follows ? 1 : SHARED_READ_MIN))
            continue;
        if (!leader->reading.awaited || fork < leader->reading.awaited)
            leader->reading.awaited = fork;
        follows = true;
    }
    return follows;
}

static bool has_room(struct scheduler *scheduler, const struct task *task, const struct plan *plan) {
    if (!engine_pools_cells(scheduler->shape))
        return true;
    long needed = task->tokens.count - plan->borrowed;
    bool alone = true;
    FOR_EACH_SLOT (slot, scheduler) {
        needed += slot->task ? task_unread(slot) : 0;
        alone &= !slot->task;
    }
    needed += alone ? 0 : MIN(REPLY_RESERVE, scheduler->shape->context / 16);
    return needed <= engine_room(scheduler->engine, plan->slot->id, plan->donor->id, plan->borrowed);
}

// Where attention pays for every row in the cache, long idle sequences move to the tree before a shorter task runs.
static void clear_long_neighbours(struct scheduler *scheduler, const struct task *task) {
    if (!scheduler->shape->foreign_rows_cost)
        return;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task || slot->tokens.count - common_with(slot, task) < MAX(NEIGHBOUR_MIN, task->tokens.count / 4))
            continue;
        // Reading it again would cost far more than it slows anyone, so it stays unless the tree has nearly all.
        struct cache_key key = {&slot->tenant, slot->tokens.ids, slot->tokens.count};
        if (cache_match(scheduler->cache, key, 0).resume >= slot->tokens.count - NEIGHBOUR_MIN)
            slot_clear(scheduler, slot);
    }
}

// Brings the slot to the plan's position, or empties it. Returns the logits there, if the whole prompt is cached.
static struct blob *load_slot(struct scheduler *scheduler, const struct task *task, const struct plan *plan) {
    struct slot *slot = plan->slot;
    struct snapshot snapshot = {0};
    if (task->job->use_cache) {
        struct cache_key key = task_key(task);
        cache_note_request(scheduler->cache, key, plan->resume, task->job->marks, task->job->mark_count, clock_now());
        key.count = plan->resume;
        snapshot = cache_read(scheduler->cache, key, plan->borrowed);
    }
    bool already_there = slot->tokens.count == plan->resume && common_with(slot, task) == plan->resume;
    if (plan->live)
        engine_cut(scheduler->engine, slot->id, plan->resume);
    else if (!already_there && !engine_restore(scheduler->engine, slot->id, &snapshot, plan->donor->id, plan->borrowed))
        log_line(LOG_WARNING, "the engine could not restore a state of %d tokens, so they are read again",
                 plan->resume);
    slot->tokens.count = 0;
    tokens_append(&slot->tokens, task->tokens.ids, engine_length(scheduler->engine, slot->id));
    struct blob *logits = slot->tokens.count == task->tokens.count ? blob_retain(snapshot.logits) : NULL;
    snapshot_free(&snapshot);
    return logits;
}

static void start_task(struct scheduler *scheduler, struct task *task, const struct plan *plan) {
    struct slot *slot = plan->slot;
    struct job *job = task->job;
    if (!task->admitted)
        task->admitted_at = clock_now();
    struct blob *logits = load_slot(scheduler, task, plan);
    int resume = slot->tokens.count;
    if (!task->admitted) {
        job->report.cached_tokens = resume;
        scheduler->status.cached_tokens += (uint64_t)resume;
    }
    slot->task = task;
    slot->tenant = job->tenant;
    slot->cached = job->use_cache;
    slot->rows_offered = 0;
    slot->use = (struct cache_use){
        .prompt_count = job->prompt_count,
        .continued = task->admitted || 2 * MAX(resume, plan->match.common) >= job->prompt_count,
    };
    task->admitted = true;
    slot_hold(scheduler, slot);
    clear_long_neighbours(scheduler, task);

    // Nobody comes back to where a reply was changed.
    int fork = plan->match.in_reply ? 0 : plan->match.common;
    task->reading = reading_new(job->marks, job->mark_count, fork, resume, task->tokens.count);
    // A live window that was cut back to the fork will not be there for the next request.
    if (resume == fork && placement_without_split(&scheduler->costs, resume - plan->match.resume, true))
        slot_save_checkpoint(scheduler, slot, CHECKPOINT_FORK, NULL);
    scheduler->status.slots[slot->id] = (struct slot_status){
        .tenant = job->tenant,
        .job_number = task->number,
        .prompt_tokens = job->prompt_count,
        .cached_tokens = job->report.cached_tokens,
    };
    task_report_progress(slot);
    if (logits)
        task_advance(scheduler, slot, (const float *)logits->data);
    blob_release(logits);
}

// Empties idle slots until the task fits beside the running ones, and keeps `plan` true meanwhile.
static bool make_room(struct scheduler *scheduler, const struct task *task, struct plan *plan) {
    while (!has_room(scheduler, task, plan)) {
        struct slot *stalest = slot_stalest(scheduler, plan->slot, plan->donor);
        if (!stalest)
            return false;
        slot_clear(scheduler, stalest);
        *plan = plan_task(scheduler, task);
    }
    return true;
}

void admit_waiting(struct scheduler *scheduler) {
    bool worth_looking = false;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task)
            slot->task->reading.awaited = 0;
        worth_looking |= !slot->task || task_is_reading(slot);
    }
    bool blocked = false; // a task that lacks room is not overtaken, or it might never get any
    struct task **link = &scheduler->waiting;
    for (int seen = 0; worth_looking && *link && seen < WAITING_CONSIDERED; seen++) {
        struct task *task = *link;
        struct plan plan = plan_task(scheduler, task);
        task->follows = follows_a_reader(scheduler, task, plan.resume);
        blocked = blocked || (!task->follows && !(plan.slot && make_room(scheduler, task, &plan)));
        if (task->follows || blocked) {
            link = &task->next;
            continue;
        }
        *link = task->next;
        start_task(scheduler, task, &plan);
    }
}
