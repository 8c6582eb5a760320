// Unpacks each format of weights into a panel. Rows are turned into lanes first, while the bits are still packed, and
// all the rest is plain arithmetic on lanes. Nothing outside the blocks is read.
#include "kernels/isa/panel.h"

#define LOW_NIBBLES 0x0f0f0f0fU
#define FIFTH_BITS 0x10101010U
#define TOP_PAIRS 0x30303030U

// One side of a panel, and the LANES rows that fill it.
struct side {
    struct panel *panel;
    size_t index;
    const char *rows;
    size_t stride;
    const char *ahead;
    // When `direct`, a constant, codes are not stored but multiplied with `input` into the block's `total`.
    bool direct;
    const struct input_chunk *input;
    ints total;
};

// Takes four words of codes, from `step` on.
INLINE void put_codes(enum format format, struct side *side, size_t step, const words codes[4]) {
    const size_t run = safe_steps(format, 4);
    ints partial = {0};
    UNROLLED
    for (size_t i = 0; i < 4; i++) {
        if (!side->direct) {
            side->panel->codes[step + i][side->index] = codes[i];
            continue;
        }
        words input = load_word(side->input->codes + 4 * (step + i));
        partial =
            method_of(format) == BY_SHORTS ? dot_shorts(partial, codes[i], input) : dot_bytes(partial, codes[i], input);
        if (method_of(format) == BY_SHORTS ? i < 3 : (i + 1) % run != 0)
            continue;
        words scale = method_of(format) == BY_GROUPS
                          ? side->panel->group_scales[4 * step / group_size(format)][side->index]
                          : unit_scale();
        ints total = method_of(format) == BY_SHORTS ? side->total + partial : dot_fold(side->total, partial, scale);
        KEEP_IN_REGISTER(total);
        side->total = total;
        partial = (ints){0};
    }
}

// Reads 16 bytes of each row.
INLINE void read_words(words out[4], struct side *side, size_t offset) {
    load_across(out, side->rows + offset, side->stride);
}

// Prefetches the memory that stands for `count` bytes of each row's block.
INLINE void fetch_ahead(const struct side *side, size_t from, const size_t count) {
    UNROLLED
    for (size_t at = 0; at < count * LANES; at += CACHE_LINE)
        prefetch_stream(side->ahead + from * LANES + at);
}

INLINE words even_bytes(words x) {
    return (words)((shorts)(x << 8) >> 8);
}
INLINE words odd_bytes(words x) {
    return (words)((shorts)x >> 8);
}

INLINE void unpack_floats(struct side *side, size_t block) {
    FOR_EACH (i, BLOCK / 4) {
        words columns[4];
        fetch_ahead(side, 16 * i, 16);
        read_words(columns, side, 16 * i);
        FOR_EACH (j, 4)
            side->panel->codes[block * BLOCK + 4 * i + j][side->index] = columns[j];
    }
}

INLINE void unpack_q8_0(struct side *side, size_t block) {
    words bytes[4];
    read_words(bytes, side, 0);
    side->panel->scales[block][side->index] = low_halves(bytes[0]);
    UNROLLED
    for (size_t half = 0; half < 2; half++) {
        fetch_ahead(side, 16 * half, half ? 18 : 16);
        read_words(bytes, side, 2 + 16 * half);
        words codes[8];
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            codes[2 * i] = even_bytes(bytes[i]);
            codes[2 * i + 1] = odd_bytes(bytes[i]);
            bytes[i] ^= (uint32_t)zero_code(FORMAT_Q8_0) * 0x01010101U;
        }
        if (method_of(FORMAT_Q8_0) == BY_SHORTS) {
            put_codes(FORMAT_Q8_0, side, 16 * block + 8 * half, codes);
            put_codes(FORMAT_Q8_0, side, 16 * block + 8 * half + 4, codes + 4);
        } else {
            put_codes(FORMAT_Q8_0, side, 8 * block + 4 * half, bytes);
        }
    }
}

// Q4_0 and Q5_0.
INLINE void unpack_nibbles(enum format format, struct side *side, size_t block) {
    const size_t size = format_bytes(format, BLOCK);
    words header[4], nibbles[4], codes[4];
    fetch_ahead(side, 0, size);
    read_words(header, side, 0);
    read_words(nibbles, side, size - 16);
    side->panel->scales[block][side->index] = low_halves(header[0]);
    words fifths = header[0] >> 16 | header[1] << 16;
    UNROLLED
    for (size_t high = 0; high < 2; high++) {
        UNROLLED
        for (size_t i = 0; i < 4; i++) {
            codes[i] = nibbles[i] >> (4 * high) & LOW_NIBBLES;
            if (format == FORMAT_Q5_0) // the multiplier moves each of four bits to bit 4 of its own byte
                codes[i] |= (fifths >> (16 * high + 4 * i) & 15) * 0x02040810U & FIFTH_BITS;
        }
        put_codes(format, side, 8 * block + 4 * high, codes);
    }
}

// Stores the scales and minimums of groups 4n to 4n+3, given as signed bytes.
INLINE void store_four_groups(struct side *side, size_t n, words scales, words minimums) {
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        side->panel->group_scales[4 * n + i][side->index] =
            dot_scale(i % 2 ? odd_bytes(scales) : even_bytes(scales), i >= 2);
    side->panel->minimums[2 * n][side->index] = even_bytes(minimums);
    side->panel->minimums[2 * n + 1][side->index] = odd_bytes(minimums);
}

// Q4_K and Q5_K. Each run of 32 bytes holds one group in its low nibbles and the next in its high ones.
INLINE void unpack_q4_k(enum format format, struct side *side) {
    const size_t start = format_bytes(format, CHUNK) - 128;
    words header[4], fifths[4], nibbles[4], codes[4];
    fetch_ahead(side, 0, start);
    read_words(header, side, 0);
    side->panel->scales[0][side->index] = low_halves(header[0]);
    side->panel->scales[1][side->index] = low_halves(header[0] >> 16);
    store_four_groups(side, 0, header[1] & (LOW_NIBBLES | TOP_PAIRS), header[2] & (LOW_NIBBLES | TOP_PAIRS));
    store_four_groups(side, 1, (header[3] & LOW_NIBBLES) | (header[1] >> 2 & TOP_PAIRS),
                      (header[3] >> 4 & LOW_NIBBLES) | (header[2] >> 2 & TOP_PAIRS));
    for (size_t half = 0; half < 2; half++) {
        if (format == FORMAT_Q5_K)
            read_words(fifths, side, 16 + 16 * half);
        UNROLLED
        for (size_t group = 0; group < 8; group++) {
            if (group % 2 == 0) {
                fetch_ahead(side, start + 64 * half + 8 * group, 16);
                read_words(nibbles, side, start + 16 * group + 16 * half);
            }
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                codes[i] = nibbles[i] >> (group % 2 * 4) & LOW_NIBBLES;
                if (format == FORMAT_Q5_K)
                    codes[i] |= (group < 4 ? fifths[i] << (4 - group) : fifths[i] >> (group - 4)) & FIFTH_BITS;
            }
            put_codes(format, side, 8 * group + 4 * half, codes);
        }
    }
}

// Codes stay unsigned: their zero of 32 acts as a minimum of 32 times each group's scale.
INLINE void unpack_q6_k(struct side *side) {
    words header[4], pairs[4], nibbles[4], codes[4];
    fetch_ahead(side, 0, 18);
    read_words(header, side, 194);
    floats scale = low_halves(header[3] >> 16);
    side->panel->scales[0][side->index] = scale;
    side->panel->scales[1][side->index] = scale * 32;
    read_words(header, side, 192);
    UNROLLED
    for (size_t n = 0; n < 4; n++)
        store_four_groups(side, n, header[n], header[n]);
    for (size_t part = 0; part < 4; part++) {
        size_t half = part / 2, within = part % 2;
        read_words(pairs, side, 128 + 16 * part);
        UNROLLED
        for (size_t turn = 0; turn < 4; turn++) {
            size_t run = turn / 2, high = turn % 2, quarter = run + 2 * high;
            if (!high) {
                fetch_ahead(side, 18 + 48 * part + 24 * run, 24);
                read_words(nibbles, side, 64 * half + 32 * run + 16 * within);
            }
            UNROLLED
            for (size_t i = 0; i < 4; i++) {
                words top = quarter < 3 ? pairs[i] << (4 - 2 * quarter) : pairs[i] >> 2;
                codes[i] = (nibbles[i] >> (4 * high) & LOW_NIBBLES) | (top & TOP_PAIRS);
            }
            put_codes(FORMAT_Q6_K, side, 32 * half + 8 * quarter + 4 * within, codes);
        }
    }
}

INLINE size_t step_of(enum format format) {
    return method_of(format) == BY_GROUPS ? CHUNK : BLOCK;
}

// Unpacks the block that the side points at, and moves on to the next.
INLINE void unpack_block(enum format format, struct side *side, size_t block) {
    if (method_of(format) == BY_FLOATS)
        unpack_floats(side, block);
    else if (format == FORMAT_Q8_0)
        unpack_q8_0(side, block);
    else if (method_of(format) == BY_BYTES)
        unpack_nibbles(format, side, block);
    else if (format == FORMAT_Q6_K)
        unpack_q6_k(side);
    else
        unpack_q4_k(format, side);
    side->rows += format_bytes(format, (int)step_of(format));
    side->ahead += format_bytes(format, (int)step_of(format)) * LANES;
}

INLINE void unpack(enum format format, struct panel *panel, const struct panel_source *source) {
    struct side side = {.panel = panel, .stride = source->stride, .ahead = source->ahead};
    for (side.index = 0; side.index < SIDES; side.index++) {
        side.rows = source->first + side.index * LANES * side.stride;
        for (size_t block = 0, end = source->columns / step_of(format); block < end; block++)
            unpack_block(format, &side, block);
    }
}

INLINE void multiply_directly(enum format format, struct panel *panel, const struct panel_source *source,
                              const char *input, size_t input_stride, floats sums[SIDES]) {
    const size_t step = step_of(format), columns = source->columns;
    struct side side = {.panel = panel, .stride = source->stride, .ahead = source->ahead, .direct = true};
    for (size_t half = 0; half < SIDES; half++) {
        floats sum = splat(0);
        side.rows = source->first + half * LANES * side.stride;
        for (size_t column = 0; column < columns; column += step) {
            size_t block = column % CHUNK / step;
            side.input = (const struct input_chunk *)(input + column / CHUNK * input_stride);
            side.total = method_of(format) == BY_BYTES ? (ints)load_word(&side.input->offsets[block]) : (ints){0};
            unpack_block(format, &side, block);
            sum = method_of(format) == BY_GROUPS
                      ? add_groups(format, sum, side.total, panel, 0, side.input)
                      : add_block(sum, side.total, panel->scales[block][0], side.input, block);
        }
        sums[half] = sum;
    }
}

// Both sides at once: a row's sum is one chain, and a single chain would leave the CPU waiting.
static void multiply_floats_directly(const struct panel_source *source, const char *input, size_t input_stride,
                                     floats sums[SIDES]) {
    memset(sums, 0, SIDES * sizeof *sums);
    for (size_t first = 0; first < source->columns; first += CHUNK, input += input_stride) {
        const char *numbers = ((const struct input_chunk *)input)->codes;
        floats chunk_sums[SIDES] = {0};
        for (size_t column = first; column < source->columns && column < first + CHUNK; column += LANES) {
            FOR_EACH (s, SIDES) {
                const char *row = source->first + s * LANES * source->stride + 4 * column;
                words weights[LANES];
                fetch_ahead(&(struct side){.ahead = source->ahead}, 4 * (SIDES * column + s * LANES), sizeof(words));
                FOR_EACH (i, LANES) {
                    weights[i] = (words)load(row);
                    row = next_row(row, source->stride);
                }
                transpose(weights);
                FOR_EACH (i, LANES)
                    chunk_sums[s] = fma_lanes((floats)weights[i], (floats)load_word(numbers + 4 * i), chunk_sums[s]);
            }
            numbers += sizeof(words);
        }
        for (size_t s = 0; s < SIDES; s++)
            sums[s] += chunk_sums[s];
    }
}

// Gives each format its own copy of a loop.
#define WITH_QUANTIZED(format, function, ...)                                                                          \
    ((format) == FORMAT_Q8_0   ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q5_0 ? function(FORMAT_Q5_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_K ? function(FORMAT_Q4_K, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q5_K ? function(FORMAT_Q5_K, __VA_ARGS__)                                                    \
                               : function(FORMAT_Q6_K, __VA_ARGS__))

void ISA(multiply_directly)(enum format format, struct panel *panel, const struct panel_source *source,
                            const char *input, size_t input_stride, floats sums[SIDES]) {
    if (method_of(format) == BY_FLOATS)
        multiply_floats_directly(source, input, input_stride, sums);
    else
        WITH_QUANTIZED(format, multiply_directly, panel, source, input, input_stride, sums);
}

void ISA(unpack_panel)(enum format format, struct panel *panel, const struct panel_source *source) {
    if (method_of(format) == BY_FLOATS)
        unpack(FORMAT_F32, panel, source);
    else
        WITH_QUANTIZED(format, unpack, panel, source);
}
