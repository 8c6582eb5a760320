// The steps that AVX2 and AVX-512 share.
#pragma once

#include <immintrin.h>
#include <stdbool.h>

#define VECTOR_OPERAND "+v"

INLINE __m128i load_16_bytes(const void *source) {
    return _mm_loadu_si128(source);
}

INLINE __m256i load_two_rows(const char *low, const char *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_16_bytes(low)), load_16_bytes(high), 1);
}

struct short_sums {
    ints total;
};

INLINE ints total_of(struct short_sums sums) {
    return sums.total;
}

// Denormal numbers are very slow on some of these CPUs.
INLINE unsigned flush_denormals(void) {
    unsigned saved = _mm_getcsr();
    _mm_setcsr(saved | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return saved;
}

INLINE void restore_denormals(unsigned saved) {
    _mm_setcsr(saved);
}
