// The steps of vector.h for 64-bit Arm with the dot product extension.
#pragma once

#include <arm_neon.h>
#include <stdbool.h>

#define ISA(name) name##_neon
#define ISA_NAME "NEON"
#define VECTOR_OPERAND "+w"
enum { REGISTERS = 32, DOT_IS_NARROW = 0, DOT_IS_SIGNED = 1 };

INLINE floats splat(float x) {
    return (floats)vdupq_n_f32(x);
}
INLINE words splat_word(uint32_t x) {
    return (words)vdupq_n_u32(x);
}
INLINE floats larger(floats a, floats b) {
    return (floats)vmaxq_f32((float32x4_t)a, (float32x4_t)b);
}
INLINE bool any_bit(words x) {
    return vmaxvq_u32((uint32x4_t)x) != 0;
}
INLINE ints nearest(floats x) {
    return (ints)vcvtnq_s32_f32((float32x4_t)x);
}
INLINE float largest(floats x) {
    return vmaxvq_f32((float32x4_t)x);
}
INLINE float sum_lanes(floats x) {
    return vaddvq_f32((float32x4_t)x);
}

INLINE floats fma_lanes(floats a, floats b, floats c) {
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE floats load_halves(const void *source) {
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(source)));
}
INLINE words join_halves(words low, words high) {
    return (low & 0xffff) | (high & 0xffff0000);
}
INLINE floats low_halves(words x) {
    return (floats)vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32((uint32x4_t)x)));
}
INLINE words load_shorts(const void *source) {
    return (words)vmovl_u16(vreinterpret_u16_u8(vld1_u8(source)));
}
INLINE void store_shorts(void *target, ints x) {
    vst1_u8(target, vreinterpret_u8_s16(vmovn_s32((int32x4_t)x)));
}

INLINE uint8x8_t load_four_bytes(const void *source) {
    uint32_t four;
    memcpy(&four, source, sizeof four);
    return vcreate_u8(four);
}

INLINE words load_byte_pairs(const void *low, const void *high) {
    return (words)vshll_n_u8(vzip1_u8(load_four_bytes(low), load_four_bytes(high)), 8);
}

INLINE void store_bytes(void *target, ints x) {
    int16x4_t narrow = vmovn_s32((int32x4_t)x);
    uint32_t four = vget_lane_u32(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(narrow, narrow))), 0);
    memcpy(target, &four, sizeof four);
}

INLINE uint32x4_t load_row(const char *source) {
    return vreinterpretq_u32_u8(vld1q_u8((const uint8_t *)source));
}

INLINE void load_across(words out[4], const char *first, size_t stride) {
    uint32x4x2_t even = vzipq_u32(load_row(first), load_row(first + 2 * stride));
    uint32x4x2_t odd = vzipq_u32(load_row(first + stride), load_row(first + 3 * stride));
    out[0] = (words)vzip1q_u32(even.val[0], odd.val[0]);
    out[1] = (words)vzip2q_u32(even.val[0], odd.val[0]);
    out[2] = (words)vzip1q_u32(even.val[1], odd.val[1]);
    out[3] = (words)vzip2q_u32(even.val[1], odd.val[1]);
}

INLINE void exchange(words *a, words *b, const size_t distance) {
    words x = *a, y = *b;
    if (distance == 2) {
        *a = (words)vtrn1q_u64((uint64x2_t)x, (uint64x2_t)y);
        *b = (words)vtrn2q_u64((uint64x2_t)x, (uint64x2_t)y);
    } else {
        *a = (words)vtrn1q_u32((uint32x4_t)x, (uint32x4_t)y);
        *b = (words)vtrn2q_u32((uint32x4_t)x, (uint32x4_t)y);
    }
}

INLINE floats square_root(floats x) {
    return (floats)vsqrtq_f32((float32x4_t)x);
}
INLINE words larger_words(words a, words b) {
    return (words)vmaxq_u32((uint32x4_t)a, (uint32x4_t)b);
}
INLINE words larger_shorts(words a, words b) {
    return (words)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}
INLINE words scale_shorts(words a, words b) {
    return (words)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

// The two products of a lane are added up apart, and meet only at the end.
struct short_sums {
    int32x4_t low, high;
};

INLINE struct short_sums add_shorts(struct short_sums sums, words a, words b) {
    return (struct short_sums){vmlal_s16(sums.low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b)),
                               vmlal_high_s16(sums.high, (int16x8_t)a, (int16x8_t)b)};
}
INLINE ints total_of(struct short_sums sums) {
    return (ints)vpaddq_s32(sums.low, sums.high);
}

INLINE ints dot_shorts(ints sum, words a, words b) {
    return sum + total_of(add_shorts((struct short_sums){0}, a, b));
}

INLINE ints dot_bytes(ints partial, words a, words b) {
    return (ints)vdotq_s32((int32x4_t)partial, (int8x16_t)a, (int8x16_t)b);
}

INLINE words dot_scale(words pairs, bool high) {
    return (words)((ints)(high ? pairs : pairs << 16) >> 16);
}
INLINE ints dot_fold(ints total, ints partial, words scale) {
    return total + partial * (ints)scale;
}

// Denormal numbers run at full speed here.
INLINE unsigned flush_denormals(void) {
    return 0;
}
INLINE void restore_denormals(unsigned saved) {
    (void)saved;
}
