// A seeded generator (splitmix64), so that a failure can be replayed from its seed.
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t mix(uint64_t a, uint64_t b) {
    uint64_t x = a * 0x9e3779b97f4a7c15U + b + 1;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

static inline int random_below(uint64_t *state, int limit) {
    *state = mix(*state, 0);
    return (int)(*state % (uint64_t)limit);
}

static inline bool one_in(uint64_t *state, int times) {
    return times > 0 && random_below(state, times) == 0;
}
