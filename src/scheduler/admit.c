// Gives slots to waiting tasks, oldest first, each with as much of its prompt as the slots and the tree already have.
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "scheduler/internal.h"

enum {
    WAITING_CONSIDERED = 64, // bounds the work of a step when the queue is long
    SHARED_READ_MIN = 32,    // fewer tokens are read twice sooner than waited for
    REPLY_RESERVE = 256,     // cells left free beside a new prompt, so that it is not swapped out at once
    NEIGHBOUR_MIN = 1024,    // a shorter idle neighbour slows attention too little to be worth restoring later
};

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
        int fork = cells_whole(task->tokens.ids, same_prompt ? common : MIN(common, task->tokens.count - 1));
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
        if (slot->task || slot->tokens.count - plan_common(slot, task) < MAX(NEIGHBOUR_MIN, task->tokens.count / 4))
            continue;
        // Reading it again would cost far more than it slows anyone, so it stays unless the tree has nearly all.
        struct cache_key key = {&slot->tenant, slot->tokens.ids, slot->tokens.count};
        if (cache_match(scheduler->cache, key, 0).resume >= slot->tokens.count - NEIGHBOUR_MIN)
            slot_clear(scheduler, slot);
    }
}

// Brings the slot to the plan's position, or empties it. The caller frees the snapshot that served.
static struct snapshot load_slot(struct scheduler *scheduler, struct task *task, const struct plan *plan) {
    struct slot *slot = plan->slot;
    struct snapshot snapshot = {0};
    if (plan->source == FROM_STORE) {
        snapshot = task->loaded;
        snapshot.length = plan->resume;
        task->loaded = (struct snapshot){0};
    } else if (plan->source == FROM_TREE) {
        struct cache_key key = {&task->job->tenant, task->tokens.ids, plan->resume};
        snapshot = cache_read(scheduler->cache, key, plan->borrowed);
    }
    snapshot.tokens = task->tokens.ids;
    persist_drop_load(scheduler, task);
    bool already_there = slot->tokens.count == plan->resume && plan_common(slot, task) == plan->resume;
    if (plan->source == FROM_SLOT) {
        engine_cut(scheduler->engine, slot->id, plan->resume);
    } else if (!already_there &&
               !engine_restore(scheduler->engine, slot->id, &snapshot, plan->donor->id, plan->borrowed)) {
        log_line(LOG_WARNING, "the engine could not restore a state of %d tokens, so they are read again",
                 plan->resume);
        task->job->report.store_failed = true;
        snapshot_free(&snapshot);
    }
    slot->tokens.count = 0;
    tokens_append(&slot->tokens, task->tokens.ids, engine_length(scheduler->engine, slot->id));
    return snapshot;
}

static int preamble_end(const struct job *job) {
    int end = 0;
    for (int i = 0; i < job->mark_count; i++)
        end = job->marks[i].kind == MARK_PREAMBLE ? job->marks[i].position : end;
    return end;
}

// What is settled when a client's task first gets a slot, and not again after a swap.
static void note_arrival(struct scheduler *scheduler, struct task *task, const struct plan *plan) {
    struct job *job = task->job;
    task->admitted_at = clock_now() - task->encoding_seconds;
    job->report.continued = 2 * MAX(plan->resume, plan->match.common) >= job->prompt_count;
    task->opens = !job->report.continued || plan->resume <= preamble_end(job);
    job->report.tier = plan->source == FROM_STORE ? task->loaded_from : TIER_RAM;
    job->report.seen_tokens = plan->match.common;
    job->report.stored_tokens = job->stored_resume;
    job->report.store_failed = task->load_failed;
    job->report.token_seconds = scheduler->costs.token;
    if (!job->use_cache)
        return;
    cache_note_request(scheduler->cache, task_key(task), plan->resume, job->marks, job->mark_count, clock_now());
    warm_judge(scheduler, task);
    images_renew(scheduler, task);
}

static void report_admission(struct scheduler *scheduler, const struct slot *slot) {
    struct task *task = slot->task;
    struct job *job = task->job;
    if (!task->admitted) {
        job->report.cached_tokens = slot->tokens.count;
        scheduler->status.cached_tokens += (uint64_t)slot->tokens.count;
    }
    task->admitted = true;
    scheduler->status.slots[slot->id] = (struct slot_status){
        .tenant = job->tenant,
        .job_number = task->number,
        .prompt_tokens = job->prompt_count,
        .cached_tokens = job->report.cached_tokens,
    };
    task_report_progress(slot);
}

static void start_task(struct scheduler *scheduler, struct task *task, const struct plan *plan) {
    struct slot *slot = plan->slot;
    struct job *job = task->job;
    if (!task->admitted && !task->warming)
        note_arrival(scheduler, task, plan);
    bool cuts = plan->source == FROM_SLOT && plan->resume < slot->tokens.count;
    struct snapshot snapshot = load_slot(scheduler, task, plan);
    int resume = slot->tokens.count;
    slot->task = task;
    slot->tenant = job->tenant;
    slot->cached = job->use_cache;
    slot->rows_offered = 0;
    slot->stored = task->stored;
    slot->owes_rows = false;
    slot->use = (struct cache_use){.prompt_count = job->prompt_count, .continued = job->report.continued};
    slot_hold(scheduler, slot);
    if (plan->source == FROM_STORE && resume > 0)
        slot_adopt_checkpoint(scheduler, slot, &snapshot);

    // Nobody comes back to where a reply was changed.
    int fork = plan->match.in_reply || task->warming ? 0 : plan->match.common;
    task->reading = reading_new(job->marks, job->mark_count, fork, resume, task->tokens.count);
    // A live window that was cut back to the fork will not be there for the next request.
    if (cuts && resume == fork && placement_without_split(&scheduler->costs, resume - plan->match.resume, true))
        slot_save_checkpoint(scheduler, slot, CHECKPOINT_FORK, NULL);
    if (!task->warming) {
        clear_long_neighbours(scheduler, task);
        report_admission(scheduler, slot);
    }
    if (resume == task->tokens.count)
        task_advance(scheduler, slot, (const float *)snapshot.logits->data);
    snapshot_free(&snapshot);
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

// Returns whether it admitted any.
bool admit_waiting(struct scheduler *scheduler) {
    bool worth_looking = false;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task)
            slot->task->reading.awaited = 0;
        worth_looking |= !slot->task || task_is_reading(slot);
    }
    bool admitted = false;
    bool blocked = false; // a task that lacks room is not overtaken, or it might never get any
    struct task **link = &scheduler->waiting;
    for (int seen = 0; worth_looking && *link && seen < WAITING_CONSIDERED; seen++) {
        struct task *task = *link;
        persist_poll(scheduler, task);
        struct plan plan = plan_task(scheduler, task);
        bool loads = persist_awaits_load(scheduler, task, plan.resume, plan.match.rows);
        task->follows = !loads && follows_a_reader(scheduler, task, plan.resume);
        bool stands_aside = loads || task->follows || images_awaited(scheduler, task, plan.resume);
        blocked = blocked || (!stands_aside && !(plan.slot && make_room(scheduler, task, &plan)));
        if (stands_aside || blocked) {
            link = &task->next;
            continue;
        }
        *link = task->next;
        start_task(scheduler, task, &plan);
        admitted = true;
    }
    return admitted;
}

// Needs every slot idle. Declines a task with little to read, or one that a real request has already read.
bool admit_warming(struct scheduler *scheduler, struct task *task, int unread_min) {
    struct plan plan = plan_task(scheduler, task);
    if (task->tokens.count - plan.resume < unread_min || plan.match.common == task->tokens.count ||
        !make_room(scheduler, task, &plan))
        return false;
    start_task(scheduler, task, &plan);
    return true;
}
