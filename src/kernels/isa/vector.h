// Vectors of LANES 32-bit numbers. The header of each instruction set supplies these steps, and nothing else in this
// folder knows which one it is built for:
//   splat, splat_word   one number in every lane
//   fma_lanes           a * b + c, rounded once
//   larger              the larger of two; NaN if the second is
//   largest, sum_lanes  over the lanes of one vector
//   any_bit             whether any bit is set
//   nearest             floats to the nearest integers
//   load_halves, low_halves   f16 from memory, or from the low half of each lane
//   join_halves         the low half of each lane from the first vector, and the high half from the second
//   load_shorts         unsigned 16-bit numbers, one to a lane
//   store_bytes, store_shorts   the low bits of each lane
//   load_byte_pairs     a byte from each of two places, as the top bytes of the halves of each lane
//   load_across         16 bytes from each of LANES rows, as four vectors in which each lane is a row
//   exchange            in runs of `distance` lanes, trades the odd runs of one vector for the even ones of another
//   square_root
//   larger_words        the larger of two unsigned numbers
//   larger_shorts       the same for the signed 16-bit numbers in each lane
//   scale_shorts        their product over 2^15, rounded
//   dot_shorts          adds the products of the two signed 16-bit numbers in each lane
//   add_shorts, total_of   the same for a long chain, whose sums may take more than one register
//   dot_bytes           adds the products of the four bytes in each lane to a partial sum
//   dot_fold            adds such a partial sum, times a scale, to a 32-bit total
//   dot_scale           makes that scale from the low or the high signed 16 bits of each lane
//   flush_denormals, restore_denormals
// DOT_IS_NARROW says that partial sums have 16 bits; DOT_IS_SIGNED, that the first factor of dot_bytes is signed.
#pragma once

#include <stdint.h>
#include <string.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

#ifdef KERNELS_ROLLED // for sanitizers
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#define FOR_EACH(i, count)                                                                                             \
    UNROLLED                                                                                                           \
    for (size_t i = 0; (i) < (count); (i)++)

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));
typedef int16_t shorts __attribute__((vector_size(4 * LANES)));

// Hides a value's origin, so that the compiler does not regroup a chain of sums and run out of registers.
#define KEEP_IN_REGISTER(x) __asm__("" : VECTOR_OPERAND(x))
// The same, and the value is computed even if nothing uses it.
#define KEEP_COMPUTING(x) __asm__ volatile("" : VECTOR_OPERAND(x))

#if defined(__AVX512F__)
#include "kernels/isa/avx512.h"
#elif defined(__AVX2__)
#include "kernels/isa/avx2.h"
#else
#include "kernels/isa/neon.h"
#endif

enum { CACHE_LINE = 64, LANE_BITS = LANES == 16 ? 4 : LANES == 8 ? 3 : 2 };
#define LOG2_E 1.44269504088896341F

INLINE int ceil_div(int a, int b) {
    return (a + b - 1) / b;
}

// Hides the sum, or the compiler would keep the offset of every row of an unrolled loop, and run out of registers.
INLINE const char *next_row(const char *row, size_t stride) {
    row += stride;
    __asm__("" : "+r"(row));
    return row;
}

INLINE floats load(const void *source) {
    floats x;
    memcpy(&x, source, sizeof x);
    return x;
}

INLINE void store(void *target, floats x) {
    memcpy(target, &x, sizeof x);
}

INLINE words load_word(const void *source) {
    uint32_t word;
    memcpy(&word, source, sizeof word);
    return splat_word(word);
}

// Afterwards lane j of vector i holds what lane i of vector j did.
INLINE void transpose(words vectors[LANES]) {
    FOR_EACH (level, LANE_BITS)
        FOR_EACH (i, LANES)
            if (!(i >> level & 1))
                exchange(vectors + i, vectors + i + (1U << level), 1U << level);
}

enum fold { SUM_OF_FLOATS, SUM_OF_WORDS, LARGEST_FLOAT, LARGEST_WORD, LARGEST_SHORTS };

// Lane i of the result combines all lanes of vector i, in an order that does not depend on i. The vectors are scratch.
INLINE words fold_across(words vectors[LANES], const enum fold fold) {
    FOR_EACH (level, LANE_BITS) {
        FOR_EACH (i, (size_t)LANES / 2 >> level) {
            words a = vectors[2 * i], b = vectors[2 * i + 1];
            exchange(&a, &b, 1U << level);
            vectors[i] = fold == SUM_OF_FLOATS   ? (words)((floats)a + (floats)b)
                         : fold == SUM_OF_WORDS  ? a + b
                         : fold == LARGEST_WORD  ? larger_words(a, b)
                         : fold == LARGEST_FLOAT ? (words)larger((floats)a, (floats)b)
                                                 : larger_shorts(a, b);
        }
    }
    return vectors[0];
}

INLINE floats to_floats(ints x) {
    return __builtin_convertvector(x, floats);
}
INLINE floats choose(ints condition, floats yes, floats no) {
    return (floats)((condition & (ints)yes) | (~condition & (ints)no));
}
INLINE floats magnitude(floats x) {
    return (floats)((words)x & 0x7fffffff);
}
INLINE void prefetch(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

INLINE void prefetch_bytes(const void *first, size_t size) {
    for (size_t at = 0; at < size; at += CACHE_LINE)
        prefetch((const char *)first + at);
}

// The first prefetch in a page holds the CPU up while it finds the page. Several such waits overlap if they come at
// once.
INLINE void prefetch_pages(const void *first, size_t size) {
    enum { PAGE = 4096 };
    for (size_t at = 0; at < size; at += PAGE)
        prefetch((const char *)first + at);
    prefetch((const char *)first + size - 1);
}

// For a stream at memory speed. A CPU drops prefetches when its queue is full, and a line that was dropped stalls it
// for the whole latency, so each line is asked for a second time somewhat later.
INLINE void prefetch_stream(const char *address) {
    enum { SECOND_TRY = 2048 };
    prefetch(address);
    prefetch(address - SECOND_TRY);
}

// 2^x for x below 128, to a relative 3e-7. It is exactly 1 at 0, and exactly 0 from -127 down.
INLINE floats power_of_two(floats x) {
    const float shifter = 0x1.8p23F + 127; // adding it leaves the biased exponent in the low bits
    x = larger(splat(-127), x);
    floats shifted = x + shifter, fraction = x - (shifted - shifter);
    floats series = fma_lanes(fraction, splat(1.32764718e-3F), splat(9.67554096e-3F));
    series = fma_lanes(series, fraction, splat(5.55071309e-2F));
    series = fma_lanes(series, fraction, splat(2.40221202e-1F));
    series = fma_lanes(series, fraction, splat(6.93146944e-1F));
    return fma_lanes(series, fraction, splat(1)) * (floats)((words)shifted << 23);
}

INLINE floats sigmoid(floats x) {
    return 1 / (1 + power_of_two(-larger(splat(-126), x * LOG2_E)));
}
