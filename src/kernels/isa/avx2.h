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
INLINE floats splat_half(uint16_t x) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)x));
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
INLINE ints load_bytes(const void *source) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(source));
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

INLINE void load_halves_across(floats out[8], const char *first, size_t stride) {
    const __m256i evens_first = _mm256_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15, //
                                                 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
    words pairs[4];
    load_across(pairs, first, stride);
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        __m256i sorted = _mm256_shuffle_epi8((__m256i)pairs[i], evens_first);
        __m128i low = _mm256_castsi256_si128(sorted), high = _mm256_extracti128_si256(sorted, 1);
        out[2 * i] = _mm256_cvtph_ps(_mm_unpacklo_epi64(low, high));
        out[2 * i + 1] = _mm256_cvtph_ps(_mm_unpackhi_epi64(low, high));
    }
}

INLINE ints dot_shorts(ints sum, words a, words b) {
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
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
