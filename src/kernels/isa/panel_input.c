// Rounds the inputs of a matrix product. Each token is rounded by itself, so the batch does not matter.
#include "kernels/isa/panel.h"

// Rounds `count` numbers to integers of at most `limit`, and returns their scale. NaN makes the scale NaN.
INLINE float round_block(ints *out, const float *input, const size_t count, float limit) {
    floats high = splat(0), poison = splat(0);
    for (size_t i = 0; i < count; i += LANES) {
        high = larger(high, magnitude(load(input + i)));
        poison += load(input + i) * 0;
    }
    float top = largest(high) + sum_lanes(poison);
    float inverse = top > 1e-30F ? limit / top : 0; // below that the inverse could overflow
    for (size_t i = 0; i < count; i += LANES)       // NaN must still make a code within the limit
        out[i / LANES] = nearest(larger(load(input + i) * inverse, splat(-limit)));
    return top / limit;
}

INLINE int sum_of(const ints *codes, const size_t count) {
    ints sum = {0};
    for (size_t i = 0; i < count / LANES; i++)
        sum += codes[i];
    return (int)sum_lanes(to_floats(sum));
}

INLINE size_t split_order(size_t i) {
    return (i & ~(size_t)3) | (i & 1) << 1 | (i >> 1 & 1);
}

static void round_to_shorts(struct input_chunk *out, const float *input, size_t columns) {
    typedef uint64_t fours __attribute__((vector_size(4 * LANES)));
    for (size_t block = 0; block < columns / BLOCK; block++) {
        ints codes[BLOCK / LANES];
        out->scales[block] = round_block(codes, input + block * BLOCK, BLOCK, INT16_MAX);
        for (size_t i = 0; i < BLOCK; i += LANES)
            store_shorts(out->codes + 2 * (block * BLOCK + i), codes[i / LANES]);
    }
    for (size_t i = 0; i < 2 * columns; i += sizeof(fours)) {
        fours x = (fours)load(out->codes + i), middle = (x ^ x >> 16) & 0xffff0000;
        store(out->codes + i, (floats)(x ^ middle ^ middle << 16));
    }
}

static void round_to_bytes(struct input_chunk *out, const float *input, size_t columns, int zero) {
    for (size_t block = 0; block < columns / BLOCK; block++) {
        ints codes[BLOCK / LANES];
        out->scales[block] = round_block(codes, input + block * BLOCK, BLOCK, INT8_MAX);
        out->offsets[block] = -zero * sum_of(codes, BLOCK);
        for (size_t i = 0; i < BLOCK; i += LANES)
            store_bytes(out->codes + block * BLOCK + i, codes[i / LANES]);
    }
}

static void round_to_groups(struct input_chunk *out, const float *input, size_t group) {
    ints codes[CHUNK / LANES];
    out->scales[0] = round_block(codes, input, CHUNK, INT8_MAX);
    for (size_t i = 0; i < CHUNK; i += LANES)
        store_bytes(out->codes + i, codes[i / LANES]);
    for (size_t i = 0; i < CHUNK / group; i++)
        out->sums[split_order(i)] = (int16_t)sum_of(codes + i * group / LANES, group);
}

void ISA(round_input)(enum format format, struct input_chunk *out, const float *input, size_t columns) {
    switch (method_of(format)) {
    case BY_FLOATS:
        memcpy(out->codes, input, columns * sizeof(float));
        break;
    case BY_SHORTS:
        round_to_shorts(out, input, columns);
        break;
    case BY_BYTES:
        round_to_bytes(out, input, columns, zero_code(format));
        break;
    case BY_GROUPS:
        round_to_groups(out, input, group_size(format));
        break;
    }
}
