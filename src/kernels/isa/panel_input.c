// Rounds the inputs of a matrix product. Each token is rounded by itself, so the batch does not matter.
#include "kernels/isa/panel.h"

enum { BLOCKS = CHUNK / BLOCK, SLOTS = BLOCKS > LANES ? BLOCKS : LANES };

// The largest size among some numbers, in each lane. Sizes are compared as integers, which puts NaN above all else.
INLINE words sizes_of(const float *input, const size_t count) {
    words top = (words)magnitude(load(input));
    FOR_EACH (i, count / LANES - 1)
        top = larger_words(top, (words)magnitude(load(input + (i + 1) * LANES)));
    return top;
}

// Folds each of `count` vectors into one 32-bit number. `out` has room for whole vectors.
INLINE void fold_each(void *out, const words *vectors, const size_t count, enum fold fold) {
    FOR_EACH (group, (count + LANES - 1) / LANES) {
        words some[LANES];
        FOR_EACH (i, LANES)
            some[i] = vectors[(group * LANES + i) % count];
        store((words *)out + group, (floats)fold_across(some, fold));
    }
}

// Below 1e-30 the inverse could overflow.
INLINE floats inverse_of(floats top, float limit) {
    return choose(top > 1e-30F, limit / top, splat(0));
}

// NaN must still make a code within the limit. Its block's scale is NaN.
INLINE ints codes_of(const float *input, float inverse, float limit) {
    return nearest(larger(load(input) * inverse, splat(-limit)));
}

// Writes the scale of each block of 32, and its inverse.
INLINE void measure_blocks(struct input_chunk *out, float *inverses, const float *input, size_t blocks, float limit) {
    words sizes[BLOCKS];
    _Alignas(CACHE_LINE) float tops[SLOTS];
    FOR_EACH (block, BLOCKS)
        sizes[block] = block < blocks ? sizes_of(input + block * BLOCK, BLOCK) : (words){0};
    fold_each(tops, sizes, BLOCKS, LARGEST_WORD);
    for (size_t first = 0; first < BLOCKS; first += LANES) {
        floats top = load(tops + first);
        store(inverses + first, inverse_of(top, limit));
        store(tops + first, top / limit + top * 0);
    }
    memcpy(out->scales, tops, sizeof out->scales);
}

// Returns the sums of the codes in each lane.
INLINE words round_to_bytes(char *out, const float *input, const size_t count, float inverse) {
    ints sums = {0};
    FOR_EACH (i, count / LANES) {
        ints codes = codes_of(input + i * LANES, inverse, INT8_MAX);
        store_bytes(out + i * LANES, codes);
        sums += codes;
    }
    return (words)sums;
}

INLINE size_t split_order(size_t i) {
    return (i & ~(size_t)3) | (i & 1) << 1 | (i >> 1 & 1);
}

static void round_short_blocks(struct input_chunk *out, const float *input, size_t columns) {
    typedef uint64_t fours __attribute__((vector_size(4 * LANES)));
    float inverses[SLOTS];
    measure_blocks(out, inverses, input, columns / BLOCK, INT16_MAX);
    for (size_t i = 0; i < columns; i += LANES)
        store_shorts(out->codes + 2 * i, codes_of(input + i, inverses[i / BLOCK], INT16_MAX));
    for (size_t i = 0; i < 2 * columns; i += sizeof(fours)) {
        fours x = (fours)load(out->codes + i), middle = (x ^ x >> 16) & 0xffff0000;
        store(out->codes + i, (floats)(x ^ middle ^ middle << 16));
    }
}

static void round_byte_blocks(struct input_chunk *out, const float *input, size_t columns, int zero) {
    float inverses[SLOTS];
    words sums[BLOCKS];
    _Alignas(CACHE_LINE) int32_t totals[SLOTS];
    measure_blocks(out, inverses, input, columns / BLOCK, INT8_MAX);
    FOR_EACH (block, BLOCKS) {
        size_t first = block * BLOCK;
        sums[block] =
            first < columns ? round_to_bytes(out->codes + first, input + first, BLOCK, inverses[block]) : (words){0};
    }
    fold_each(totals, sums, BLOCKS, SUM_OF_WORDS);
    for (size_t block = 0; block < BLOCKS; block++)
        out->offsets[block] = -zero * totals[block];
}

INLINE void round_groups(struct input_chunk *out, const float *input, const size_t group) {
    words sums[CHUNK / 16], sizes[1] = {sizes_of(input, CHUNK / 2)};
    _Alignas(CACHE_LINE) int32_t totals[CHUNK / 16];
    floats top;
    sizes[0] = larger_words(sizes[0], sizes_of(input + CHUNK / 2, CHUNK / 2));
    fold_each(&top, sizes, 1, LARGEST_WORD);
    out->scales[0] = top[0] / INT8_MAX + top[0] * 0;
    float inverse = inverse_of(top, INT8_MAX)[0];
    FOR_EACH (i, CHUNK / group)
        sums[i] = round_to_bytes(out->codes + i * group, input + i * group, group, inverse);
    fold_each(totals, sums, CHUNK / group, SUM_OF_WORDS);
    FOR_EACH (i, CHUNK / group)
        out->sums[split_order(i)] = (int16_t)totals[i];
}

void ISA(round_input)(enum format format, struct input_chunk *out, const float *input, size_t columns) {
    switch (method_of(format)) {
    case BY_FLOATS:
        memcpy(out->codes, input, columns * sizeof(float));
        break;
    case BY_SHORTS:
        round_short_blocks(out, input, columns);
        break;
    case BY_BYTES:
        round_byte_blocks(out, input, columns, zero_code(format));
        break;
    case BY_GROUPS:
        if (group_size(format) == 16)
            round_groups(out, input, 16);
        else
            round_groups(out, input, 32);
        break;
    }
}
