// Finds the idle slot, and the source of state, that leave a task the least to read and to copy.
#include <math.h>

#include "base/memory.h"
#include "cache/rule.h"
#include "scheduler/internal.h"

// The cost of a token in choosing a slot, where reading one costs 1.
static const double COPY_COST = 0.02;     // to copy its row in from the tree or another slot
static const double DISPLACE_COST = 0.01; // to push it out of a slot, when the tree can bring it back
static const double DESTROY_COST = 0.5;   // and when it cannot

// How many leading tokens of the task the slot may lend it.
int plan_common(const struct slot *slot, const struct task *task) {
    if (!task->job->use_cache || !slot->cached || !tenant_equal(&slot->tenant, &task->job->tenant))
        return 0;
    return cells_whole(task->tokens.ids,
                       tokens_common(slot->tokens.ids, slot->tokens.count, task->tokens.ids, task->tokens.count));
}

// The furthest position that the slot's own state can serve.
static int live_resume(struct scheduler *scheduler, const struct slot *slot, int common, const struct tokens *tokens) {
    int count = tokens->count;
    if (common > 0 && state_usable(slot->tokens.count, common, count, false))
        return slot->tokens.count;
    int cut = cells_whole(tokens->ids, MIN(common, count - 1));
    return engine_can_cut(scheduler->engine, slot->id, cut) ? cut : 0;
}

// A restore from the tree or the store, with `rows` to be had from `donor`.
static struct plan plan_restore(struct scheduler *scheduler, const struct task *task, struct slot *donor, int rows) {
    struct plan plan = {.donor = donor, .merit = -INFINITY};
    if (task->job->use_cache)
        plan.match = cache_match(scheduler->cache, task_key(task), rows);
    // A dense model's rows may end anywhere, and two images may start alike.
    plan.match.common = cells_whole(task->tokens.ids, plan.match.common);
    plan.match.resume = cells_whole(task->tokens.ids, plan.match.resume);
    int loaded = cells_whole(task->tokens.ids, task->loaded.length);
    plan.source = loaded > plan.match.resume ? FROM_STORE : FROM_TREE;
    plan.resume = MAX(loaded, plan.match.resume);
    plan.borrowed = MIN(rows, plan.resume);
    return plan;
}

// `plan` is the restore that any slot could make.
static struct plan plan_in_slot(struct scheduler *scheduler, const struct task *task, struct slot *slot,
                                struct plan plan) {
    int common = plan_common(slot, task);
    if (scheduler->shape->unified && common >= plan.borrowed) {
        plan.donor = slot;
    } else if (!scheduler->shape->unified && scheduler->shape->layout.row_bytes) {
        // Rows cannot be added to those of such a slot: it has them all, or all are loaded.
        struct plan own = plan_restore(scheduler, task, slot, common);
        if (own.borrowed == own.resume)
            plan = own;
    }
    int live = live_resume(scheduler, slot, common, &task->tokens);
    if (live >= plan.resume)
        plan = (struct plan){.resume = live, .source = FROM_SLOT, .donor = slot, .borrowed = live, .match = plan.match};
    plan.slot = slot;
    plan.donor = plan.borrowed ? plan.donor : slot;
    plan.merit = plan.resume + COPY_COST * MIN(common, plan.resume) -
                 (scheduler->live_only ? DESTROY_COST : DISPLACE_COST) * (slot->tokens.count - common);
    return plan;
}

struct plan plan_task(struct scheduler *scheduler, const struct task *task) {
    struct slot *donor = NULL;
    int rows = 0;
    FOR_EACH_SLOT (slot, scheduler) {
        int common = scheduler->shape->layout.row_bytes ? plan_common(slot, task) : 0;
        if (scheduler->shape->unified && common > rows) {
            donor = slot;
            rows = common;
        } else if (!scheduler->shape->unified && slot->task && common > slot->rows_offered) {
            slot_save_rows(scheduler, slot); // they can reach another slot only through the tree
        }
    }
    struct plan anywhere = plan_restore(scheduler, task, donor, rows);
    struct plan best = anywhere;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task)
            continue;
        struct plan plan = plan_in_slot(scheduler, task, slot, anywhere);
        if (plan.merit > best.merit)
            best = plan;
    }
    return best;
}
