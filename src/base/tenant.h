#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Requests share cache entries only within a tenant: the SHA-256 of the API key and the cache salt.
struct tenant {
    uint8_t digest[32];
};

static inline bool tenant_equal(const struct tenant *a, const struct tenant *b) {
    return memcmp(a->digest, b->digest, sizeof a->digest) == 0;
}
