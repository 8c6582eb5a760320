// The steps of vector.h for AVX2 with FMA and F16C.
#pragma once

#include "kernels/isa/x86.h"

#define ISA(name) name##_avx2
#define ISA_NAME "AVX2"
enum { REGISTERS = 16, DOT_IS_NARROW = 1, DOT_IS_SIGNED = 0 };

INLINE floats splat(float x) {
    return _mm256_set1_ps(x);
}
INLINE words splat_word(uint32_t x) {
    return (words)_mm256_set1_epi32((int)x);
}
INLINE floats fma_lanes(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}
INLINE floats larger(floats a, floats b) {
    return _mm256_max_ps(a, b);
}
INLINE bool any_bit(words x) {
    return !_mm256_testz_si256((__m256i)x, (__m256i)x);
}
INLINE ints nearest(floats x) {
    return (ints)_mm256_cvtps_epi32(x);
}

INLINE float largest(floats x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_max_ps(half, _mm_movehdup_ps(half))[0];
}

INLINE float sum_lanes(floats x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}

INLINE __m128i pack_lanes(words x) {
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
}

INLINE floats load_halves(const void *source) {
    return _mm256_cvtph_ps(load_16_bytes(source));
}
INLINE words join_halves(words low, words high) {
    return (words)_mm256_blend_epi16((__m256i)low, (__m256i)high, 0xaa);
}
INLINE floats low_halves(words x) {
    return _mm256_cvtph_ps(pack_lanes((words)((ints)(x << 16) >> 16)));
}
INLINE words load_shorts(const void *source) {
    return (words)_mm256_cvtepu16_epi32(load_16_bytes(source));
}
INLINE words load_byte_pairs(const void *low, const void *high) {
    const words spread = {0x80800080, 0x80800180, 0x80800280, 0x80800380,
                          0x80800480, 0x80800580, 0x80800680, 0x80800780};
    __m256i lows = _mm256_broadcastq_epi64(_mm_loadl_epi64(low)),
            highs = _mm256_broadcastq_epi64(_mm_loadl_epi64(high));
    return (words)(_mm256_shuffle_epi8(lows, (__m256i)spread) |
                   _mm256_shuffle_epi8(highs, (__m256i)(spread << 16 | spread >> 16)));
}
INLINE void store_shorts(void *target, ints x) {
    _mm_storeu_si128(target, pack_lanes((words)x));
}

INLINE void store_bytes(void *target, ints x) {
    __m128i packed = pack_lanes((words)x);
    _mm_storel_epi64(target, _mm_packs_epi16(packed, packed));
}

INLINE void load_across(words out[4], const char *first, size_t stride) {
    __m256i row[4];
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        row[i] = load_two_rows(first + i * stride, first + (i + 4) * stride);
    __m256i low01 = _mm256_unpacklo_epi32(row[0], row[1]), high01 = _mm256_unpackhi_epi32(row[0], row[1]);
    __m256i low23 = _mm256_unpacklo_epi32(row[2], row[3]), high23 = _mm256_unpackhi_epi32(row[2], row[3]);
    out[0] = (words)_mm256_unpacklo_epi64(low01, low23);
    out[1] = (words)_mm256_unpackhi_epi64(low01, low23);
    out[2] = (words)_mm256_unpacklo_epi64(high01, high23);
    out[3] = (words)_mm256_unpackhi_epi64(high01, high23);
}

INLINE void exchange(words *a, words *b, const size_t distance) {
    __m256i x = (__m256i)*a, y = (__m256i)*b;
    if (distance == 4) {
        *a = (words)_mm256_inserti128_si256(x, _mm256_castsi256_si128(y), 1);
        *b = (words)_mm256_permute2x128_si256(x, y, 0x31);
    } else if (distance == 2) {
        *a = (words)_mm256_unpacklo_epi64(x, y);
        *b = (words)_mm256_unpackhi_epi64(x, y);
    } else {
        *a = (words)_mm256_blend_epi32(x, _mm256_slli_epi64(y, 32), 0xaa);
        *b = (words)_mm256_blend_epi32(_mm256_srli_epi64(x, 32), y, 0xaa);
    }
}

INLINE floats square_root(floats x) {
    return _mm256_sqrt_ps(x);
}
INLINE words larger_words(words a, words b) {
    return (words)_mm256_max_epu32((__m256i)a, (__m256i)b);
}
INLINE words larger_shorts(words a, words b) {
    return (words)_mm256_max_epi16((__m256i)a, (__m256i)b);
}
INLINE words scale_shorts(words a, words b) {
    return (words)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
}

INLINE ints dot_shorts(ints sum, words a, words b) {
    return (ints)_mm256_add_epi32((__m256i)sum, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}

INLINE struct short_sums add_shorts(struct short_sums sums, words a, words b) {
    ints total = dot_shorts(sums.total, a, b);
    KEEP_IN_REGISTER(total);
    return (struct short_sums){total};
}

INLINE ints dot_bytes(ints partial, words a, words b) {
    return (ints)((shorts)partial + (shorts)_mm256_maddubs_epi16((__m256i)a, (__m256i)b));
}

INLINE words dot_scale(words pairs, bool high) {
    const words low_twice = {0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c,
                             0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c};
    return (words)_mm256_shuffle_epi8((__m256i)pairs, (__m256i)(low_twice + (high ? 0x02020202U : 0)));
}

INLINE ints dot_fold(ints total, ints partial, words scale) {
    return dot_shorts(total, (words)partial, scale);
}
