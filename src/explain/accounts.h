// What the cache has saved and missed since the start: for the whole server, and for each tenant apart.
// One thread uses it.
#pragma once

#include "explain/advice.h"

enum {
    MISSES_KEPT = 32,
    ACCOUNTS_MAX = 256, // salts are free to make, so the tenant that has been idle longest loses its account
};

struct totals {
    uint64_t requests[REASON_COUNT], lost_tokens[REASON_COUNT];
    double lost_seconds[REASON_COUNT];
    uint64_t hits[TIER_COUNT], served_tokens[TIER_COUNT];
    uint64_t read_tokens;
    double saved_seconds;
    struct recurrences recurrences;
};

struct account {
    struct tenant tenant;
    struct totals totals;
    struct miss {
        struct verdict verdict;
        int64_t time;      // seconds since 1970
    } misses[MISSES_KEPT]; // a ring
    uint64_t miss_count;
};

// Zeroed at first.
struct accounts {
    struct totals all;
    struct account *tenants[ACCOUNTS_MAX]; // owned; the latest first, then NULL
};

// Logs the advice that the verdict makes due, once for each cause.
void accounts_add(struct accounts *accounts, const struct tenant *tenant, const struct verdict *verdict);

// NULL if the tenant has none.
const struct account *accounts_find(const struct accounts *accounts, const struct tenant *tenant);
void accounts_free(struct accounts *accounts);
