// Why a request read what it read: what the history expected, set against what the cache gave.
#pragma once

#include "explain/history.h"
#include "scheduler/job.h"

enum reason {
    REASON_NEW,
    REASON_HIT,
    REASON_MESSAGE_CHANGED,
    REASON_TOOLS_CHANGED,
    REASON_TEMPLATE_REWROTE,
    REASON_NO_CHECKPOINT,
    REASON_EVICTED,
    REASON_STORE_FAILED,
    REASON_DISABLED,
    REASON_COUNT,
};

struct verdict {
    enum reason reason;
    int cached, read; // tokens
    enum tier tier;   // that served the cached ones
    int lost;         // of the tokens read, those that this reason cost
    int encoded_images;
    double lost_seconds, saved_seconds;
    struct change change; // its kind is CHANGE_NONE unless it is the reason
};

// `finding` is NULL for a request that does not use the cache.
struct verdict verdict_reach(const struct finding *finding, const struct job_report *report);

static inline bool reason_is_miss(enum reason reason) {
    return reason != REASON_HIT && reason != REASON_NEW;
}

const char *reason_name(enum reason reason);
const char *tier_name(enum tier tier);

// The `cache` object of a response, as a new value.
json_t *verdict_json(const struct verdict *verdict, bool with_text);

// The same for the log, without any text of the prompt.
void verdict_describe(const struct verdict *verdict, struct buffer *out);
