// What the server is doing and has done, as the log, the page and /metrics show it. Only the loop's thread uses it.
#pragma once

#include "api/answer.h"
#include "explain/accounts.h"

enum { LATENCY_BUCKETS = 16 };
extern const double latency_bounds[LATENCY_BUCKETS]; // seconds

struct latencies {
    uint64_t counts[LATENCY_BUCKETS + 1]; // of those up to each bound and above the one before, and of the rest
    double seconds;
};

// A request from its start to the end of its answer. Whoever owns the answer owns this.
struct live_request {
    struct live_request *next, *previous;
    const struct answer *answer;
    bool answering;
};

// Zeroed at first.
struct activity {
    struct live_request *live; // borrowed; newest first
    struct accounts accounts;
    struct latencies first_token, whole;
    double progress_shown_at;
};

void activity_begin(struct activity *activity, struct live_request *live, const struct answer *answer);
void activity_note_progress(struct activity *activity, const struct figures *figures);
void activity_note_token(struct activity *activity, struct live_request *live);

// Counts the request, and writes its line of the log.
void activity_end(struct activity *activity, struct live_request *live);
