// One sequence to compute: a prompt to read, and a listener that turns logits into tokens.
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/tenant.h"
#include "base/tokens.h"
#include "store/tier.h"

enum job_end {
    JOB_STOPPED,      // the listener stopped it
    JOB_CONTEXT_FULL, // the sequence reached the end of the context
    JOB_CANCELLED,
    JOB_FAILED, // see `error`
};

struct job_step {
    token_id token; // the next token of the sequence; unused with `stop`
    bool stop;
    bool boundary; // a later prompt may part from this reply at `token`: keep the state before it
};

struct images;
struct job;

// Called on the scheduler's thread, so none may block.
struct job_listener {
    // When the job is admitted and after each batch of its prompt. May be NULL.
    void (*progress)(struct job *job);
    // With the logits for the next token, valid for the length of the call.
    struct job_step (*next)(struct job *job, const float *logits);
    // Exactly once and last. The scheduler does not touch the job again.
    void (*done)(struct job *job, enum job_end end);
};

// Written by the scheduler, and to be read only in the listener's calls.
struct job_report {
    int slot;
    int cached_tokens;  // of the prompt, that were not read
    int read_tokens;    // of the prompt, so far
    int encoded_images; // for this job, and not found kept
    double prompt_seconds;
    double generation_seconds;
    int drafted, accepted; // draft tokens that were checked, and those of them that were emitted
    bool continued;        // most of the prompt had been seen before

    // What the cache had when the job was admitted.
    enum tier tier;       // the furthest that the cached tokens came from
    int seen_tokens;      // of the prompt, that the tree had, whether or not it could resume there
    int stored_tokens;    // that the store had listed
    bool store_failed;    // to deliver them, or to answer
    double token_seconds; // to read a token, as measured so far
    struct error error;
};

// The submitter zeroes it, fills it and owns it and all it points to, until `done`.
struct job {
    const token_id *prompt; // at least one, each in the vocabulary or a cell, and fewer than the context
    int prompt_count;
    const struct images *images; // what the prompt's cells stand for, or NULL
    const struct mark *marks;    // ascending
    int mark_count;
    struct tenant tenant;
    bool use_cache;  // false neither reads nor writes the cache
    bool hands_over; // it only reads, for another server: `done` waits until the shared tier has the result
    const struct job_listener *listener;
    void *owner;

    int stored_resume, stored_rows; // set by scheduler_prepare
    atomic_bool cancelled;          // set through scheduler_cancel
    struct job_report report;
};
