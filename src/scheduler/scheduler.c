// The scheduler's thread, and the hand-over of jobs and status between it and other threads.
#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cache/outline.h"
#include "scheduler/internal.h"

// At shutdown a batch may run this long, which leaves the store most of the time before a supervisor kills us.
static const double LAST_BATCH_SECONDS = 0.75;

// Embeddings are kept in up to this part of the budget. A conversation's state is worth more: it spares the reading
// too.
enum { EMBEDDINGS_DIVISOR = 4 };

struct scheduler *scheduler_new(struct engine *engine, const struct scheduler_options *options) {
    struct scheduler *scheduler = alloc_zeroed(1, sizeof *scheduler);
    const struct engine_shape *shape = scheduler->shape = engine_shape(engine);
    assert(shape->slots <= SCHEDULER_MAX_SLOTS);
    scheduler->engine = engine;
    scheduler->live_only = options->cache_bytes == 0;
    scheduler->store = options->store;
    scheduler->cache = cache_new(&(struct cache_settings){
        .layout = shape->layout,
        .logits_bytes = (size_t)shape->vocab_size * sizeof(float),
        .budget = options->cache_bytes,
        .holders = shape->slots,
        .sink = {options->store ? persist_take : NULL, scheduler},
    });
    scheduler->slots = alloc_zeroed((size_t)shape->slots, sizeof *scheduler->slots);
    for (int id = 0; id < shape->slots; id++)
        scheduler->slots[id].id = id;
    scheduler->status.cache_budget = scheduler->published.cache_budget = options->cache_bytes;
    pthread_mutex_init(&scheduler->lock, NULL);
    pthread_cond_init(&scheduler->wake, NULL);
    pthread_cond_init(&scheduler->command_done, NULL);
    return scheduler;
}

void scheduler_set_encoder(struct scheduler *scheduler, struct encoder encoder) {
    scheduler->encoder = encoder;
    scheduler->embeddings =
        embeddings_new(encoder, scheduler->status.cache_budget / EMBEDDINGS_DIVISOR, scheduler_wake, scheduler);
}

void scheduler_free(struct scheduler *scheduler) {
    if (!scheduler)
        return;
    scheduler_stop(scheduler);
    FOR_EACH_SLOT (slot, scheduler) {
        tokens_free(&slot->tokens);
    }
    free(scheduler->slots);
    warm_free(scheduler);
    embeddings_free(scheduler->embeddings);
    cache_free(scheduler->cache);
    pthread_mutex_destroy(&scheduler->lock);
    pthread_cond_destroy(&scheduler->wake);
    pthread_cond_destroy(&scheduler->command_done);
    free(scheduler);
}

static void empty_inbox(struct scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    struct task *newest = scheduler->inbox;
    scheduler->inbox = NULL;
    pthread_mutex_unlock(&scheduler->lock);
    struct task **end = &scheduler->waiting;
    while (*end)
        end = &(*end)->next;
    while (newest) {
        struct task *task = newest;
        newest = task->next;
        task->next = *end;
        *end = task;
    }
}

// Why the job must end now, if it must.
static bool must_end(const struct task *task, bool stopping, enum job_end *end) {
    struct job *job = task->job;
    *end = stopping || task->failed ? JOB_FAILED : JOB_CANCELLED;
    if (stopping)
        fail(&job->report.error, ERROR_UNAVAILABLE, "the server is shutting down");
    return stopping || task->failed || atomic_load(&job->cancelled);
}

static void end_tasks(struct scheduler *scheduler, bool stopping) {
    enum job_end end;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && must_end(slot->task, stopping, &end))
            task_finish(scheduler, slot, end);
    }
    for (struct task **link = &scheduler->waiting; *link;) {
        struct task *task = *link;
        if (must_end(task, stopping, &end)) {
            *link = task->next;
            task_end(scheduler, task, end);
        } else {
            link = &task->next;
        }
    }
}

void scheduler_publish(struct scheduler *scheduler) {
    struct scheduler_status *status = &scheduler->status;
    status->running = status->waiting = 0;
    FOR_EACH_SLOT (slot, scheduler) {
        status->slots[slot->id].processing = slot->task && !slot->task->warming;
        status->running += status->slots[slot->id].processing;
    }
    for (const struct task *task = scheduler->waiting; task; task = task->next)
        status->waiting++;
    struct cache_usage usage = cache_usage(scheduler->cache);
    status->cache_bytes = usage.bytes;
    status->checkpoints = usage.checkpoints;
    pthread_mutex_lock(&scheduler->lock);
    memcpy(&scheduler->published, status,
           offsetof(struct scheduler_status, slots) + (size_t)scheduler->shape->slots * sizeof *status->slots);
    pthread_mutex_unlock(&scheduler->lock);
}

static bool any_slot_busy(const struct scheduler *scheduler, bool unless_stalled) {
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && !(unless_stalled && slot->task->stalled))
            return true;
    }
    return false;
}

bool scheduler_step(struct scheduler *scheduler) {
    warm_collect(scheduler);
    empty_inbox(scheduler);
    end_tasks(scheduler, false);
    commands_run(scheduler, false);
    if (scheduler->waiting)
        warm_yield(scheduler);
    bool worked = admit_waiting(scheduler);
    worked |= persist_step(scheduler);
    worked |= !any_slot_busy(scheduler, false) && !scheduler->waiting && warm_start(scheduler);
    images_step(scheduler);
    worked |= any_slot_busy(scheduler, true);
    scheduler_publish(scheduler);
    batch_run(scheduler);
    scheduler_publish(scheduler);
    return worked;
}

void scheduler_wake(void *context) {
    struct scheduler *scheduler = context;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->woken = true;
    pthread_cond_signal(&scheduler->wake);
    pthread_mutex_unlock(&scheduler->lock);
}

static void *run(void *context) {
    struct scheduler *scheduler = context;
    for (bool busy = false;; busy = scheduler_step(scheduler)) {
        pthread_mutex_lock(&scheduler->lock);
        while (!busy && !scheduler->woken)
            pthread_cond_wait(&scheduler->wake, &scheduler->lock);
        scheduler->woken = false;
        bool stopping = scheduler->stopping;
        pthread_mutex_unlock(&scheduler->lock);
        if (stopping)
            return NULL;
    }
}

void scheduler_start(struct scheduler *scheduler) {
    thread_require(&scheduler->thread, run, scheduler);
    scheduler->started = true;
}

void scheduler_stop(struct scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    bool stopped = scheduler->stopping;
    scheduler->stopping = true;
    pthread_mutex_unlock(&scheduler->lock);
    if (stopped)
        return;
    scheduler_wake(scheduler);
    engine_set_deadline(scheduler->engine, clock_now() + LAST_BATCH_SECONDS);
    if (scheduler->started)
        pthread_join(scheduler->thread, NULL);
    warm_yield(scheduler);
    empty_inbox(scheduler);
    end_tasks(scheduler, true);
    commands_run(scheduler, true);
    persist_everything(scheduler);
}

void scheduler_prepare(const struct scheduler *scheduler, struct job *job) {
    if (!scheduler->store || !job->use_cache)
        return;
    struct store_match stored =
        store_find(scheduler->store, (struct cache_key){&job->tenant, job->prompt, job->prompt_count});
    job->stored_resume = stored.resume;
    job->stored_rows = stored.rows;
}

void scheduler_submit(struct scheduler *scheduler, struct job *job) {
    assert(0 < job->prompt_count && job->prompt_count < scheduler->shape->context);
    struct task *task = task_new(job);
    pthread_mutex_lock(&scheduler->lock);
    bool stopping = scheduler->stopping;
    if (!stopping) {
        task->number = ++scheduler->submitted;
        task->next = scheduler->inbox;
        scheduler->inbox = task;
    }
    pthread_mutex_unlock(&scheduler->lock);
    enum job_end end;
    if (stopping && must_end(task, true, &end))
        task_end(scheduler, task, end);
    scheduler_wake(scheduler);
}

void scheduler_cancel(struct scheduler *scheduler, struct job *job) {
    atomic_store(&job->cancelled, true);
    scheduler_wake(scheduler);
}

void scheduler_status(struct scheduler *scheduler, struct scheduler_status *status) {
    pthread_mutex_lock(&scheduler->lock);
    *status = scheduler->published;
    for (const struct task *task = scheduler->inbox; task; task = task->next)
        status->waiting++;
    pthread_mutex_unlock(&scheduler->lock);
}

struct store_status scheduler_store_status(const struct scheduler *scheduler) {
    return scheduler->store ? store_status(scheduler->store) : (struct store_status){0};
}

struct drawing {
    const struct tenant *tenant;
    struct outline *outline;
};

static bool draw(struct scheduler *scheduler, struct slot *slot, void *context, struct error *error) {
    (void)slot, (void)error;
    const struct drawing *drawing = context;
    cache_outline(scheduler->cache, drawing->tenant, drawing->outline);
    return true;
}

bool scheduler_outline(struct scheduler *scheduler, const struct tenant *tenant, struct outline *outline,
                       struct error *error) {
    return command_await(scheduler, NULL, draw, &(struct drawing){tenant, outline}, error);
}
