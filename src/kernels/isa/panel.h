// The two operands of a matrix product as its inner loop reads them, CHUNK columns at a time. Weights are unpacked
// into a panel in which each lane is a row; they are never changed where they lie. Inputs are rounded once for each
// product, and are read a 32-bit word at a time.
#pragma once

#include "kernels/isa/set.h"

enum {
    CHUNK = 256,          // the largest quantized block
    BLOCK = PRODUCT_STEP, // the smallest
    SIDES = 2,            // vectors of rows in a panel: each input word that is loaded serves both
    PANEL_ROWS = SIDES * LANES,
};

// How a format's products are summed.
enum method {
    BY_FLOATS,
    BY_SHORTS, // blocks of 32 with one scale, as 16-bit numbers
    BY_BYTES,  // blocks of 32 with one scale, as bytes
    BY_GROUPS, // blocks of 256, in groups that each have an integer scale and a minimum
};

INLINE enum method method_of(enum format format) {
    int block = format_layout(format).block_values;
    // Two products of full bytes overflow a narrow sum. Shorts are as fast there as any way around that, and finer.
    if (format == FORMAT_Q8_0 && DOT_IS_NARROW)
        return BY_SHORTS;
    return block == 1 ? BY_FLOATS : block == BLOCK ? BY_BYTES : BY_GROUPS;
}

// BY_BYTES: the code that stands for zero.
INLINE int zero_code(enum format format) {
    return format == FORMAT_Q4_0 ? 8 : format == FORMAT_Q5_0 ? 16 : DOT_IS_SIGNED ? 0 : 128;
}

// BY_GROUPS: the columns in a group.
INLINE size_t group_size(enum format format) {
    return format == FORMAT_Q6_K ? 16 : 32;
}

struct panel {
    floats scales[CHUNK / BLOCK][SIDES];   // of each block; BY_GROUPS: of the group scales, then of the minimums
    words group_scales[CHUNK / 16][SIDES]; // made by dot_scale
    words minimums[CHUNK / 32][SIDES];     // 16-bit pairs, in split order
    words codes[CHUNK][SIDES];             // a float, two shorts in split order, or four bytes
};

// Split order is 0, 2, 1, 3 within every four: the even and the odd bytes of a word are the cheapest to widen.
struct input_chunk {
    float scales[CHUNK / BLOCK]; // BY_GROUPS has only one
    union {
        int32_t offsets[CHUNK / BLOCK]; // BY_BYTES: minus the zero code times the block's sum
        int16_t sums[CHUNK / 16];       // BY_GROUPS: of each group, in split order
    };
    char codes[];
};

INLINE size_t input_chunk_size(enum format format) {
    enum method method = method_of(format);
    return sizeof(struct input_chunk) + (size_t)CHUNK * (method == BY_FLOATS ? 4 : method == BY_SHORTS ? 2 : 1);
}

// How many words of codes one partial sum can take, out of `steps`, before 16 bits could overflow.
INLINE size_t safe_steps(enum format format, size_t steps) {
    if (!DOT_IS_NARROW)
        return steps;
    return format == FORMAT_Q6_K ? 2 : format == FORMAT_Q5_K || format == FORMAT_Q5_0 ? 4 : steps;
}

INLINE words unit_scale(void) {
    return dot_scale(splat_word(1), false);
}

// These two turn the exact integer total of a block into floats, and add it to a sum.
INLINE floats add_block(floats sum, ints total, floats scale, const struct input_chunk *input, size_t block) {
    return fma_lanes(to_floats(total), scale * input->scales[block], sum);
}

INLINE floats add_groups(enum format format, floats sum, ints total, const struct panel *panel, size_t side,
                         const struct input_chunk *input) {
    ints low = {0};
    UNROLLED
    for (size_t pair = 0; pair < CHUNK / group_size(format) / 2; pair++)
        low = dot_shorts(low, panel->minimums[pair][side], load_word(input->sums + 2 * pair));
    floats block = fma_lanes(to_floats(total), panel->scales[0][side], to_floats(-low) * panel->scales[1][side]);
    return fma_lanes(block, splat(input->scales[0]), sum);
}

// `columns` is CHUNK, or fewer whole blocks at the end of a row.
void ISA(round_input)(enum format format, struct input_chunk *out, const float *input, size_t columns);

// Some columns of PANEL_ROWS rows. While they are read, as many bytes are prefetched from `ahead` on.
struct panel_source {
    const char *first, *ahead;
    size_t stride, columns;
};

void ISA(unpack_panel)(enum format format, struct panel *panel, const struct panel_source *source);

// The product of PANEL_ROWS whole rows with one input, whose chunks lie `input_stride` apart. It
// makes the same sums as the other two, but uses each code as it is unpacked. The panel is scratch.
void ISA(multiply_directly)(enum format format, struct panel *panel, const struct panel_source *source,
                            const char *input, size_t input_stride, floats sums[SIDES]);

// Adds the panel's product with each input to that input's sums.
void ISA(multiply_panel)(enum format format, const struct panel *panel, size_t columns, const char *inputs,
                         const uint32_t *indices, size_t count, floats (*sums)[SIDES]);
