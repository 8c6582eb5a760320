// The steps of vector.h for AVX-512 with BW, DQ, VL and VNNI.
#pragma once

#include "kernels/isa/x86.h"

#define ISA(name) name##_avx512
#define ISA_NAME "AVX-512"
enum { REGISTERS = 32, DOT_IS_NARROW = 0, DOT_IS_SIGNED = 0 };

INLINE floats splat(float x) {
    return _mm512_set1_ps(x);
}
INLINE words splat_word(uint32_t x) {
    return (words)_mm512_set1_epi32((int)x);
}
INLINE floats fma_lanes(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}
INLINE floats larger(floats a, floats b) {
    return _mm512_max_ps(a, b);
}
INLINE bool any_bit(words x) {
    return _mm512_test_epi32_mask((__m512i)x, (__m512i)x) != 0;
}
INLINE ints nearest(floats x) {
    return (ints)_mm512_cvtps_epi32(x);
}
INLINE float largest(floats x) {
    return _mm512_reduce_max_ps(x);
}
INLINE float sum_lanes(floats x) {
    return _mm512_reduce_add_ps(x);
}

INLINE floats load_halves(const void *source) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(source));
}
INLINE words join_halves(words low, words high) {
    return (words)_mm512_mask_blend_epi16(0xaaaaaaaa, (__m512i)low, (__m512i)high);
}
INLINE floats low_halves(words x) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)x));
}
INLINE words load_shorts(const void *source) {
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(source));
}
INLINE words load_byte_pairs(const void *low, const void *high) {
    const __m512i spread = (__m512i)((words){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x01010101);
    __m512i lows = _mm512_maskz_shuffle_epi8(0x2222222222222222, _mm512_broadcast_i32x4(load_16_bytes(low)), spread);
    return (words)_mm512_mask_shuffle_epi8(lows, 0x8888888888888888, _mm512_broadcast_i32x4(load_16_bytes(high)),
                                           spread);
}
INLINE void store_shorts(void *target, ints x) {
    _mm256_storeu_si256(target, _mm512_cvtepi32_epi16((__m512i)x));
}
INLINE void store_bytes(void *target, ints x) {
    _mm_storeu_si128(target, _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE __m512i load_four_rows(const char *first, size_t stride) {
    __m512i low = _mm512_castsi256_si512(load_two_rows(first, first + stride));
    return _mm512_inserti64x4(low, load_two_rows(first + 2 * stride, first + 3 * stride), 1);
}

INLINE void load_across(words out[4], const char *first, size_t stride) {
    __m512i a = load_four_rows(first, 4 * stride), b = load_four_rows(first + stride, 4 * stride);
    __m512i c = load_four_rows(first + 2 * stride, 4 * stride), d = load_four_rows(first + 3 * stride, 4 * stride);
    __m512i low_ab = _mm512_unpacklo_epi32(a, b), low_cd = _mm512_unpacklo_epi32(c, d);
    __m512i high_ab = _mm512_unpackhi_epi32(a, b), high_cd = _mm512_unpackhi_epi32(c, d);
    out[0] = (words)_mm512_unpacklo_epi64(low_ab, low_cd);
    out[1] = (words)_mm512_unpackhi_epi64(low_ab, low_cd);
    out[2] = (words)_mm512_unpacklo_epi64(high_ab, high_cd);
    out[3] = (words)_mm512_unpackhi_epi64(high_ab, high_cd);
}

INLINE void exchange(words *a, words *b, const size_t distance) {
    __m512i x = (__m512i)*a, y = (__m512i)*b;
    if (distance == 8) {
        *a = (words)_mm512_shuffle_i32x4(x, y, 0x44);
        *b = (words)_mm512_shuffle_i32x4(x, y, 0xee);
    } else if (distance == 4) {
        *a = (words)_mm512_mask_permutex_epi64(x, 0xcc, y, 0x44);
        *b = (words)_mm512_mask_permutex_epi64(y, 0x33, x, 0xee);
    } else if (distance == 2) {
        *a = (words)_mm512_unpacklo_epi64(x, y);
        *b = (words)_mm512_unpackhi_epi64(x, y);
    } else {
        *a = (words)_mm512_mask_shuffle_epi32(x, 0xaaaa, y, _MM_PERM_CCAA);
        *b = (words)_mm512_mask_shuffle_epi32(y, 0x5555, x, _MM_PERM_DDBB);
    }
}

INLINE floats square_root(floats x) {
    return _mm512_sqrt_ps(x);
}
INLINE words larger_words(words a, words b) {
    return (words)_mm512_max_epu32((__m512i)a, (__m512i)b);
}
INLINE words larger_shorts(words a, words b) {
    return (words)_mm512_max_epi16((__m512i)a, (__m512i)b);
}
INLINE words scale_shorts(words a, words b) {
    return (words)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
}

INLINE ints dot_shorts(ints sum, words a, words b) {
    return (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

// Spelled out, because GCC copies the sums of the intrinsic, and with 24 of them runs out of registers.
INLINE struct short_sums add_shorts(struct short_sums sums, words a, words b) {
    ints total = sums.total;
    __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return (struct short_sums){total};
}

INLINE ints dot_bytes(ints partial, words a, words b) {
    return (ints)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)a, (__m512i)b);
}

INLINE words dot_scale(words pairs, bool high) {
    return (words)((ints)(high ? pairs : pairs << 16) >> 16);
}
INLINE ints dot_fold(ints total, ints partial, words scale) {
    return total + partial * (ints)scale;
}
