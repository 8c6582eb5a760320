// The one thread that owns the engine's context and the cache: it admits jobs, restores, batches and saves.
#pragma once

#include "engine/engine.h"
#include "scheduler/embeddings.h"
#include "scheduler/job.h"

struct scheduler;
struct store;
struct outline;

enum { SCHEDULER_MAX_SLOTS = 255 }; // libllama has 256 sequences, and the engine keeps one as scratch

struct scheduler_options {
    size_t cache_bytes;  // 0 keeps only the latest checkpoints of live sequences; SIZE_MAX is no limit
    struct store *store; // borrowed until scheduler_stop, which gives it the latest conversations; or NULL
};

struct slot_status {
    bool processing;
    struct tenant tenant; // of its latest job
    uint64_t job_number;  // of its latest job; 0 if it has had none
    int prompt_tokens;
    int cached_tokens;
    int generated_tokens;
};

// Totals since the start, then the present state.
struct scheduler_status {
    uint64_t read_tokens, cached_tokens, generated_tokens, warmed_tokens;
    uint64_t drafts, drafted_tokens, accepted_tokens;
    uint64_t decode_calls, decoded_spans;
    double read_seconds, generation_seconds;
    int longest_sequence;

    int running, waiting;
    size_t cache_bytes, cache_budget;
    int checkpoints;
    struct slot_status slots[SCHEDULER_MAX_SLOTS]; // as many as the engine has
};

// Borrows `engine`, which must outlive it.
struct scheduler *scheduler_new(struct engine *engine, const struct scheduler_options *options);

// Lets jobs have images. Call it before the start. The projector is borrowed until scheduler_free.
void scheduler_set_encoder(struct scheduler *scheduler, struct encoder encoder);

// Starts the thread.
void scheduler_start(struct scheduler *scheduler);

// What the thread does in a loop: admit, decode one round and save. False means that there is nothing to do
// until a job, a guess or a load arrives.
bool scheduler_step(struct scheduler *scheduler);

// Ends every job as JOB_FAILED with ERROR_UNAVAILABLE and joins the thread. Later submissions end likewise, at once.
void scheduler_stop(struct scheduler *scheduler);
void scheduler_free(struct scheduler *scheduler);

// Looks the job up in the store. Call it before submitting, on a thread that may wait for a disk.
void scheduler_prepare(const struct scheduler *scheduler, struct job *job);

// `tokens` is how the request after the finished job `source` will probably start. From any thread; both are copied.
void scheduler_warm(struct scheduler *scheduler, const struct job *source, const struct tokens *tokens);

// These three are safe from any thread, and do not wait for a batch. Jobs with the same prompt read it once.
void scheduler_submit(struct scheduler *scheduler, struct job *job);
void scheduler_cancel(struct scheduler *scheduler, struct job *job); // the job must be alive; `done` still follows
void scheduler_status(struct scheduler *scheduler, struct scheduler_status *status);

// From any thread, without waiting. Zeroed if there is no store.
struct store_status scheduler_store_status(const struct scheduler *scheduler);

// Waits for the end of a batch, so it is for a worker thread.
bool scheduler_outline(struct scheduler *scheduler, const struct tenant *tenant, struct outline *outline,
                       struct error *error);

// Slot files. Each call waits until the slot is idle, so it is for a worker thread. Another tenant's slot counts as
// empty. Saving an empty slot gives no tokens. Erasing gives the number of tokens that it held.
bool scheduler_save_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, struct saved_slot *saved,
                         struct error *error);
bool scheduler_restore_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant,
                            const struct saved_slot *saved, struct error *error);
bool scheduler_erase_slot(struct scheduler *scheduler, int slot, const struct tenant *tenant, int *erased,
                          struct error *error);
