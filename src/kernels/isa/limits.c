// Loops that do nothing but one kind of step, to measure what the machine allows.
#include "kernels/isa/set.h"

enum { CHAINS = 12 }; // independent sums: more than any CPU has in flight

double ISA(spin_floats)(size_t rounds) {
    floats sums[CHAINS] = {0}, factor = splat(1);
    for (size_t round = 0; round < rounds; round++) {
        UNROLLED
        for (size_t i = 0; i < CHAINS; i++) {
            floats sum = fma_lanes(factor, factor, sums[i]);
            KEEP_COMPUTING(sum);
            sums[i] = sum;
        }
    }
    return 2.0 * LANES * CHAINS * (double)rounds;
}

double ISA(spin_shorts)(size_t rounds) {
    struct short_sums sums[CHAINS] = {0};
    words factor = splat_word(0);
    for (size_t round = 0; round < rounds; round++) {
        FOR_EACH (i, CHAINS) {
            KEEP_COMPUTING(factor);
            sums[i] = add_shorts(sums[i], factor, factor);
        }
    }
    FOR_EACH (i, CHAINS) {
        ints total = total_of(sums[i]);
        KEEP_COMPUTING(total);
    }
    return 4.0 * LANES * CHAINS * (double)rounds;
}

double ISA(spin_bytes)(size_t rounds) {
    ints sums[CHAINS] = {0};
    words factor = splat_word(1);
    for (size_t round = 0; round < rounds; round++) {
        UNROLLED
        for (size_t i = 0; i < CHAINS; i++) {
            KEEP_COMPUTING(factor);
            ints sum = dot_bytes(sums[i], factor, factor);
            KEEP_COMPUTING(sum);
            sums[i] = sum;
        }
    }
    return 8.0 * LANES * CHAINS * (double)rounds;
}

void ISA(read_memory)(const char *first, size_t size) {
    enum { AHEAD = 4096 }; // a page, where the CPU's own prefetching stops
    for (size_t i = 0; i + CACHE_LINE <= size; i += CACHE_LINE) {
        prefetch_stream(first + i + AHEAD);
        floats line = load(first + i);
        KEEP_COMPUTING(line);
    }
}
