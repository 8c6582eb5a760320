// Unpacks each format of weights into a panel. Rows are turned into lanes first, while the bits are still packed, and
// all the rest is plain arithmetic on lanes. Nothing outside the blocks is read.
#include "kernels/isa/panel.h"
#include "kernels/isa/widen.h"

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
};

// Reads 16 bytes of each row.
INLINE void read_words(words out[4], struct side *side, size_t offset) {
    load_across(out, side->rows + offset, side->stride);
}

// Prefetches the memory that stands for bytes [from, to) of each row's block.
INLINE void fetch_ahead(const struct side *side, const size_t from, const size_t to) {
    UNROLLED
    for (size_t at = from * LANES; at < to * LANES; at += CACHE_LINE)
        prefetch(side->ahead + at);
}

INLINE words even_bytes(words x) {
    return (words)((shorts)(x << 8) >> 8);
}
INLINE words odd_bytes(words x) {
    return (words)((shorts)x >> 8);
}

INLINE void unpack_floats(enum format format, struct side *side, size_t block) {
    const size_t bytes = format_bytes(format, 8);
    UNROLLED
    for (size_t i = 0; i < BLOCK / 8; i++) {
        floats columns[8];
        fetch_ahead(side, i * bytes, (i + 1) * bytes);
        widen_across(format, columns, side->rows + i * bytes, side->stride);
        UNROLLED
        for (size_t j = 0; j < 8; j++)
            side->panel->codes[block * BLOCK + i * 8 + j][side->index] = (words)columns[j];
    }
}

INLINE void unpack_q8_0(struct side *side, size_t block) {
    words bytes[8];
    fetch_ahead(side, 0, 34);
    read_words(bytes, side, 0);
    side->panel->scales[block][side->index] = low_halves(bytes[0]);
    read_words(bytes, side, 2);
    read_words(bytes + 4, side, 18);
    UNROLLED
    for (size_t i = 0; i < 8; i++) {
        if (method_of(FORMAT_Q8_0) == BY_SHORTS) {
            side->panel->codes[block * 16 + 2 * i][side->index] = even_bytes(bytes[i]);
            side->panel->codes[block * 16 + 2 * i + 1][side->index] = odd_bytes(bytes[i]);
        } else {
            side->panel->codes[block * 8 + i][side->index] = bytes[i] ^ (uint32_t)zero_code(FORMAT_Q8_0) * 0x01010101U;
        }
    }
}

// Q4_0 and Q5_0.
INLINE void unpack_nibbles(enum format format, struct side *side, size_t block) {
    const size_t size = format_bytes(format, BLOCK);
    words header[4], nibbles[4];
    fetch_ahead(side, 0, size);
    read_words(header, side, 0);
    read_words(nibbles, side, size - 16);
    side->panel->scales[block][side->index] = low_halves(header[0]);
    words fifths = header[0] >> 16 | header[1] << 16;
    UNROLLED
    for (size_t i = 0; i < 8; i++) {
        words codes = nibbles[i % 4] >> (i / 4 * 4) & LOW_NIBBLES;
        if (format == FORMAT_Q5_0) // the multiplier moves each of four bits to bit 4 of its own byte
            codes |= (fifths >> (4 * i) & 15) * 0x02040810U & FIFTH_BITS;
        side->panel->codes[block * 8 + i][side->index] = codes;
    }
}

// Stores the scales and minimums of groups 4n to 4n+3, given as signed bytes.
INLINE void store_four_groups(struct side *side, size_t n, words scales, words minimums) {
    UNROLLED
    for (size_t i = 0; i < 4; i++)
        side->panel->group_scales[4 * n + i][side->index] = dot_scale((ints)(scales << (24 - 8 * i)) >> 24);
    side->panel->minimums[2 * n][side->index] = even_bytes(minimums);
    side->panel->minimums[2 * n + 1][side->index] = odd_bytes(minimums);
}

// Q4_K and Q5_K. Each run of 32 bytes holds one group in its low nibbles and the next in its high ones.
INLINE void unpack_q4_k(enum format format, struct side *side) {
    const size_t start = format_bytes(format, CHUNK) - 128;
    words header[4], fifths[4], nibbles[4];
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
        for (size_t run = 0; run < 4; run++) {
            fetch_ahead(side, start + 64 * half + 16 * run, start + 64 * half + 16 * run + 16);
            read_words(nibbles, side, start + 32 * run + 16 * half);
            UNROLLED
            for (size_t i = 0; i < 8; i++) {
                size_t group = 2 * run + i / 4;
                words codes = nibbles[i % 4] >> (i / 4 * 4) & LOW_NIBBLES;
                if (format == FORMAT_Q5_K)
                    codes |= (group < 4 ? fifths[i % 4] << (4 - group) : fifths[i % 4] >> (group - 4)) & FIFTH_BITS;
                side->panel->codes[group * 8 + half * 4 + i % 4][side->index] = codes;
            }
        }
    }
}

// Codes stay unsigned: their zero of 32 acts as a minimum of 32 times each group's scale.
INLINE void unpack_q6_k(struct side *side) {
    words header[4], pairs[4], nibbles[4];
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
        for (size_t run = 0; run < 2; run++) {
            fetch_ahead(side, 18 + 48 * part + 24 * run, 18 + 48 * part + 24 * run + 24);
            read_words(nibbles, side, 64 * half + 32 * run + 16 * within);
            UNROLLED
            for (size_t i = 0; i < 8; i++) {
                size_t quarter = run + i / 4 * 2;
                words top = quarter < 3 ? pairs[i % 4] << (4 - 2 * quarter) : pairs[i % 4] >> 2;
                side->panel->codes[32 * half + 8 * quarter + 4 * within + i % 4][side->index] =
                    (nibbles[i % 4] >> (i / 4 * 4) & LOW_NIBBLES) | (top & TOP_PAIRS);
            }
        }
    }
}

INLINE void unpack(enum format format, struct panel *panel, const char *first, size_t stride, size_t columns,
                   const char *ahead) {
    const int step = method_of(format) == BY_GROUPS ? CHUNK : BLOCK;
    struct side side = {.panel = panel, .stride = stride, .ahead = ahead};
    for (side.index = 0; side.index < SIDES; side.index++) {
        side.rows = first + side.index * LANES * stride;
        for (size_t block = 0; block < columns / (size_t)step; block++) {
            if (method_of(format) == BY_FLOATS)
                unpack_floats(format, &side, block);
            else if (format == FORMAT_Q8_0)
                unpack_q8_0(&side, block);
            else if (method_of(format) == BY_BYTES)
                unpack_nibbles(format, &side, block);
            else if (format == FORMAT_Q6_K)
                unpack_q6_k(&side);
            else
                unpack_q4_k(format, &side);
            side.rows += format_bytes(format, step);
            side.ahead += format_bytes(format, step) * LANES;
        }
    }
}

void ISA(unpack_panel)(enum format format, struct panel *panel, const char *first, size_t stride, size_t columns,
                       const char *ahead) {
#define CASE(name)                                                                                                     \
    case name:                                                                                                         \
        unpack(name, panel, first, stride, columns, ahead);                                                            \
        break
    switch (format) {
        CASE(FORMAT_F32);
        CASE(FORMAT_F16);
        CASE(FORMAT_BF16);
        CASE(FORMAT_Q8_0);
        CASE(FORMAT_Q4_0);
        CASE(FORMAT_Q5_0);
        CASE(FORMAT_Q4_K);
        CASE(FORMAT_Q5_K);
        CASE(FORMAT_Q6_K);
    case FORMAT_COUNT:
        break;
    }
}
