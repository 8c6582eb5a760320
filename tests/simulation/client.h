// A request to the real scheduler on the fake engine, which checks each of its logits against a cold run.
#pragma once

#include "scheduler/scheduler.h"
#include "simulation/fake_engine.h"

enum { REQUEST_MARKS_MAX = 32 };

// The caller zeroes it, fills the first group, and keeps it in place from request_send to request_free.
struct request {
    struct tokens prompt; // owned
    struct mark marks[REQUEST_MARKS_MAX];
    int mark_count;
    int reply_tokens; // to generate, the last of which is not read
    uint8_t tenant;
    bool no_cache;
    uint64_t variety; // requests that differ in this give different replies

    struct job job;
    struct fake_sequence cold;
    struct tokens reply; // owned
    int wrong_logits;
    double first_token_at;
    bool done;
    enum job_end end;
};

void request_send(struct request *request, struct scheduler *scheduler, const struct engine_shape *shape);
void request_free(struct request *request);

// Appends tokens that depend only on `seed`.
void append_text(struct tokens *tokens, uint64_t seed, int count);
