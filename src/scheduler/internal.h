// The inside of `struct scheduler`. Only the scheduler's thread touches a field unless its comment names the lock.
//
// Invariants between steps:
// - A slot's `tokens` are exactly what the engine has consumed there, and a prefix of its task's.
// - The path that the cache holds for a slot is a prefix of its tokens, and all of them when the slot is idle.
// - A task is in one place: the inbox, the waiting list or a slot.
#pragma once

#include <pthread.h>

#include "cache/placement.h"
#include "scheduler/scheduler.h"

// A job from its submission to its end.
struct task {
    struct task *next;    // in the inbox or the waiting list
    struct job *job;      // the submitter's
    uint64_t number;      // in order of arrival, from 1
    struct tokens tokens; // the prompt, then what was generated
    struct reading reading;
    bool admitted; // at least once
    bool follows;  // it is waiting for another task to read their common prefix
    int failures;
    double admitted_at;
    double answering_since;
};

struct slot {
    int id;
    struct task *task; // owned; NULL when idle
    struct tokens tokens;
    struct tenant tenant;
    bool cached; // the cache and other slots may use its state
    struct cache_use use;
    int rows_offered; // to the cache, whether or not it took them
};

struct scheduler {
    struct engine *engine;            // borrowed
    const struct engine_shape *shape; // the engine's
    struct cache *cache;              // owned
    bool live_only;                   // the cache keeps nothing that leaves a slot
    struct slot *slots;               // owned
    struct task *waiting;             // owned; oldest first
    struct costs costs;
    bool shortest_first; // alternates, so that neither short nor long prompts starve
    struct scheduler_status status;

    pthread_t thread;
    bool started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct task *inbox;                // under the lock; owned; newest first
    uint64_t submitted;                // under the lock
    bool stopping;                     // under the lock
    struct scheduler_status published; // under the lock
};

#define FOR_EACH_SLOT(slot, scheduler)                                                                                 \
    for (struct slot * (slot) = (scheduler)->slots; (slot) < (scheduler)->slots + (scheduler)->shape->slots; (slot)++)

// task.c: a task's life in a slot.
struct cache_key task_key(const struct task *task);
int task_unread(const struct slot *slot);
bool task_is_reading(const struct slot *slot);
void task_report_progress(const struct slot *slot);
void task_advance(struct scheduler *scheduler, struct slot *slot, const float *logits);
void task_finish(struct scheduler *scheduler, struct slot *slot, enum job_end end);
void task_requeue(struct scheduler *scheduler, struct slot *slot);
void task_end(struct task *task, enum job_end end);

// slot.c: a slot's state, to and from the cache.
void slot_hold(struct scheduler *scheduler, struct slot *slot);
void slot_save_checkpoint(struct scheduler *scheduler, struct slot *slot, enum checkpoint_kind kind,
                          const float *logits);
void slot_save_rows(struct scheduler *scheduler, struct slot *slot);
void slot_clear(struct scheduler *scheduler, struct slot *slot);
struct slot *slot_stalest(struct scheduler *scheduler, const struct slot *spared, const struct slot *last_resort);

// admit.c: gives slots to waiting tasks.
void admit_waiting(struct scheduler *scheduler);

// batch.c: one round of decoding for the tasks in slots.
void batch_run(struct scheduler *scheduler);
