// The inside of `struct scheduler`. Only the scheduler's thread touches a field unless its comment names the lock.
//
// Invariants between steps:
// - A slot's `tokens` are exactly what the engine has consumed there, and a prefix of its task's. A reply has one
//   unread token, or more if a rejected draft took the slot back to a mark.
// - The path that the cache holds for a slot is a prefix of its tokens, and all of them when the slot is idle.
// - A slot may be inside an image, but no checkpoint is, and no task resumes or borrows rows there.
// - A task is in one place: the inbox, the waiting list or a slot.
#pragma once

#include <pthread.h>

#include "cache/placement.h"
#include "scheduler/draft_policy.h"
#include "scheduler/scheduler.h"
#include "store/store.h"

// What a reply has the engine read in the present round.
struct round {
    bool due;           // it has not been in a call yet
    struct tokens span; // its unread tokens, then a draft
    int drafted;
    bool from_model;
};

// The embeddings that a task holds for the images that it reads next.
struct claims {
    struct claim {
        int first, end;
        struct embedding *embedding; // one reference
    } * items;                       // owned
    size_t count, capacity;
};

// A job from its submission to its end.
struct task {
    struct task *next;    // in the inbox or the waiting list
    struct job *job;      // the submitter's
    uint64_t number;      // in order of arrival, from 1
    struct tokens tokens; // the prompt, then what was generated
    struct reading reading;
    bool admitted; // at least once
    bool follows;  // it is waiting for another task to read their common prefix
    bool warming;  // it reads a guess, and no client waits for it
    bool opens;    // it is the first request of its conversation
    struct store_match stored;
    struct store_load *load; // owned, or NULL
    struct snapshot loaded;  // owned; what the load gave, with the tree's rows before it
    bool load_tried;
    bool load_due;         // it waits for its turn to load
    enum tier loaded_from; // the furthest tier that the load drew on
    bool load_failed;      // a tier did not deliver what it had listed, or could not be asked
    struct round round;
    struct suffix *suffix; // owned, or NULL until the first search
    int checkpoint_at;     // a boundary in the reply that the slot was taken back past
    struct claims claims;
    bool stalled;                            // its next token is a cell whose embedding is not ready
    bool failed;                             // the job's error says why it must end
    double encoding_since, encoding_seconds; // of waiting for embeddings in the queue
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
    int rows_offered;          // to the cache, whether or not it took them
    struct store_match stored; // how much of its tokens the store has been given
    bool owes_rows;            // to the store, which the tree had no room to pass on
};

struct scheduler {
    struct engine *engine;            // borrowed
    const struct engine_shape *shape; // the engine's
    struct cache *cache;              // owned
    bool live_only;                   // the cache keeps nothing that leaves a slot
    struct slot *slots;               // owned
    struct task *waiting;             // owned; oldest first
    struct store *store;              // borrowed, or NULL
    struct guess *guesses;            // owned; newest first
    struct handover *handovers;       // owned; finished jobs that wait for the shared tier
    uint8_t wrong_guesses[256];       // in a row, by a hash of the client
    struct encoder encoder;
    struct embeddings *embeddings; // owned; NULL without an encoder
    struct costs costs;
    struct draft_costs draft_costs;
    bool shortest_first; // alternates, so that neither short nor long prompts starve
    struct scheduler_status status;

    pthread_t thread;
    bool started;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    pthread_cond_t command_done;
    bool woken;                        // under the lock; something has happened since the thread last looked
    struct guess *new_guesses;         // under the lock; owned
    struct command *commands;          // under the lock; borrowed from the threads that wait for them
    struct task *inbox;                // under the lock; owned; newest first
    uint64_t submitted;                // under the lock
    bool stopping;                     // under the lock
    struct scheduler_status published; // under the lock
};

#define FOR_EACH_SLOT(slot, scheduler)                                                                                 \
    for (struct slot * (slot) = (scheduler)->slots; (slot) < (scheduler)->slots + (scheduler)->shape->slots; (slot)++)

// scheduler.c
void scheduler_wake(void *scheduler); // from any thread
void scheduler_publish(struct scheduler *scheduler);

// What the listener made of one row of logits.
struct verdict {
    int position; // the tokens that the logits followed
    bool ends;
    enum job_end end;
    bool checkpoint; // the state at `position` is worth keeping as a boundary
};

// task.c: a task's life in a slot.
struct task *task_new(struct job *job);
struct cache_key task_key(const struct task *task);
int task_unread(const struct slot *slot);
bool task_is_reading(const struct slot *slot);
void task_report_progress(const struct slot *slot);
struct verdict task_sample(struct scheduler *scheduler, struct slot *slot, const float *logits);
void task_conclude(struct scheduler *scheduler, struct slot *slot, struct verdict verdict, const float *logits);
void task_advance(struct scheduler *scheduler, struct slot *slot, const float *logits);
void task_finish(struct scheduler *scheduler, struct slot *slot, enum job_end end);
void task_requeue(struct scheduler *scheduler, struct slot *slot);
void task_interrupt(struct scheduler *scheduler, struct slot *slot);
void task_end(struct scheduler *scheduler, struct task *task, enum job_end end);

// slot.c: a slot's state, to and from the cache.
struct cache_key slot_key(const struct slot *slot);
void slot_hold(struct scheduler *scheduler, struct slot *slot);
void slot_save_checkpoint(struct scheduler *scheduler, struct slot *slot, enum checkpoint_kind kind,
                          const float *logits);
void slot_save_rows(struct scheduler *scheduler, struct slot *slot);
void slot_adopt_checkpoint(struct scheduler *scheduler, struct slot *slot, const struct snapshot *snapshot);
bool slot_export_rows(struct scheduler *scheduler, struct slot *slot, int first, int end, struct snapshot *snapshot);
void slot_clear(struct scheduler *scheduler, struct slot *slot);
struct slot *slot_stalest(struct scheduler *scheduler, const struct slot *spared, const struct slot *last_resort);

// plan.c: where and how a task would start.
struct plan {
    struct slot *slot; // NULL if none is idle
    int resume;        // tokens that need no reading
    enum { FROM_TREE, FROM_STORE, FROM_SLOT } source;
    struct slot *donor;
    int borrowed; // rows that the donor gives
    struct cache_match match;
    double merit;
};
int plan_common(const struct slot *slot, const struct task *task);
struct plan plan_task(struct scheduler *scheduler, const struct task *task);

// admit.c: gives slots to waiting tasks.
bool admit_waiting(struct scheduler *scheduler);
bool admit_warming(struct scheduler *scheduler, struct task *task, int unread_min);

// draft.c: guesses at the next tokens of replies.
void draft_plan(struct scheduler *scheduler);
bool draft_prepare(struct scheduler *scheduler, const struct span *span);
struct verdict draft_check(struct scheduler *scheduler, struct slot *slot, const struct span *span);

// images.c: embeddings for the cells of prompts.
bool images_awaited(struct scheduler *scheduler, struct task *task, int resume);
void images_renew(struct scheduler *scheduler, const struct task *task);
void images_step(struct scheduler *scheduler);
struct image_rows images_rows(const struct scheduler *scheduler, const struct slot *slot);
void images_drop(struct scheduler *scheduler, struct task *task);

// batch.c: one round of decoding for the tasks in slots.
void batch_run(struct scheduler *scheduler);

// persist.c: the store.
void persist_take(void *scheduler, struct cache_key key, struct snapshot *snapshot);
bool persist_is_due(const struct scheduler *scheduler, const struct slot *slot);
void persist_publish(struct scheduler *scheduler, struct slot *slot);
void persist_slot(struct scheduler *scheduler, struct slot *slot, bool with_checkpoints);
void persist_hand_over(struct scheduler *scheduler, struct slot *slot, struct job *job);
bool persist_step(struct scheduler *scheduler);
void persist_everything(struct scheduler *scheduler);
void persist_poll(struct scheduler *scheduler, struct task *task);
bool persist_awaits_load(struct scheduler *scheduler, struct task *task, int resume, int tree_rows);
void persist_drop_load(struct scheduler *scheduler, struct task *task);

// warm.c: guesses at the next requests.
void warm_collect(struct scheduler *scheduler);
void warm_judge(struct scheduler *scheduler, const struct task *task);
bool warm_start(struct scheduler *scheduler);
void warm_yield(struct scheduler *scheduler);
void warm_free(struct scheduler *scheduler);

// commands.c: other threads' work. It runs once its slot is free, or at the next step if that is NULL.
typedef bool command_run(struct scheduler *scheduler, struct slot *slot, void *context, struct error *error);
bool command_await(struct scheduler *scheduler, struct slot *slot, command_run *run, void *context,
                   struct error *error);
void commands_run(struct scheduler *scheduler, bool stopping);
