// Rounds queries, and the keys and values of a tile in every format, to 16-bit codes.
#include "base/memory.h"
#include "kernels/isa/attention_tile.h"

// Below this a factor could overflow, so such numbers count as zero.
#define TOO_SMALL 1e-30F

float ISA(round_query)(const struct attention *attention, uint32_t *out, const float *query) {
    const size_t size = (size_t)attention->key_size;
    floats high = splat(0), sum = splat(0);
    for (size_t i = 0; i < size; i += LANES) {
        high = larger(high, magnitude(load(query + i)));
        sum += magnitude(load(query + i));
    }
    float by_top = largest(high) / INT16_MAX, by_sum = sum_lanes(sum) / (SUM_LIMIT - MAX_HEAD_SIZE);
    float unit = by_top > by_sum ? by_top : by_sum; // which keeps a NaN
    floats factor = splat(unit > TOO_SMALL ? 1 / unit : 0);
    for (size_t word = 0; word < key_words(attention); word += LANES) {
        size_t i = word / STRIP * RUN + word % STRIP;
        floats later = i + STRIP < size ? load(query + i + STRIP) : splat(0);
        store(out + word, (floats)round_pair(load(query + i), factor, later, factor));
    }
    return unit * attention->scale * LOG2_E;
}

// The keys or the values of a tile, and what turns their numbers into codes.
struct cells {
    float factors[TILE];                        // of plain numbers
    uint32_t ratios[MAX_HEAD_SIZE / RUN][TILE]; // of each quantized block, for scale_shorts, in both halves
    const char *first;
    size_t stride, size;
};

INLINE bool is_quantized(enum format format) {
    return format_layout(format).block_values > 1;
}

// Sizes are compared as integers, which puts NaN above all else. The high half of a float is enough for a bound.
INLINE words size_bits(enum format format, const char *row, size_t bytes) {
    const uint32_t kept = format == FORMAT_F32 ? 0x7fff0000 : 0x7fff7fff;
    words top = {0};
    size_t at = 0;
    for (; at + sizeof top <= bytes; at += sizeof top)
        top = larger_shorts(top, (words)load(row + at) & kept);
    return at < bytes ? larger_shorts(top, load_shorts(row + at) & kept) : top;
}

// A bound on the numbers of each of LANES cells.
INLINE floats plain_tops(enum format format, struct tile *tile, const struct cells *cells, size_t first) {
    words tops[LANES];
    UNROLLED
    for (size_t i = 0; i < LANES; i++) {
        if (i % 8 == 0)
            fetch_some(tile);
        tops[i] = size_bits(format, cells->first + (first + i) * cells->stride, format_bytes(format, 1) * cells->size);
    }
    words top = fold_across(tops, LARGEST_SHORTS);
    if (format == FORMAT_F16)
        return low_halves(larger_shorts(top, top >> 16));
    return (floats)(larger_shorts(top, top << 16) | 0xffff);
}

// The same for the scales of quantized cells, which gather_scales has put in `ratios`.
INLINE floats block_tops(const struct cells *cells, size_t first) {
    words top = {0};
    for (size_t block = 0; block < cells->size / RUN; block++)
        top = larger_shorts(top, (words)load(&cells->ratios[block][first]) & 0x7fff);
    return low_halves(top);
}

INLINE void gather_scales(enum format format, struct tile *tile, struct cells *cells) {
    for (size_t block = 0; block < cells->size / RUN; block++) {
        const char *scale = cells->first + block * format_bytes(format, RUN);
        fetch_some(tile);
        UNROLLED
        for (size_t cell = 0; cell < TILE; cell++, scale += cells->stride) {
            uint16_t half;
            memcpy(&half, scale, sizeof half);
            cells->ratios[block][cell] = half;
        }
    }
}

INLINE void measure(enum format format, struct tile *tile, struct cells *cells, float *units) {
    const float largest_code = format == FORMAT_Q8_0 ? 128 : format == FORMAT_Q4_0 ? 8 : 1;
    if (is_quantized(format))
        gather_scales(format, tile, cells);
    for (size_t first = 0; first < TILE; first += LANES) {
        floats top = is_quantized(format) ? block_tops(cells, first) : plain_tops(format, tile, cells, first);
        floats factor = choose(top > TOO_SMALL, (float)CELL_LIMIT / top, splat(0));
        store(units + first, top * (largest_code / CELL_LIMIT) + top * 0);
        store(cells->factors + first, factor);
        for (size_t block = 0; is_quantized(format) && block < cells->size / RUN; block++) {
            floats scales = low_halves((words)load(&cells->ratios[block][first]));
            store(&cells->ratios[block][first], (floats)round_pair(scales, factor, scales, factor));
        }
    }
}

// LANES numbers of a cell: those from `within` on in the run that starts at `run`.
struct part {
    const char *run;
    size_t within;
    words factor; // the cell's factor, or the block's ratio
};

INLINE struct part part_of(enum format format, const struct cells *cells, size_t cell, const char *row, size_t run) {
    return (struct part){
        .run = row + run * format_bytes(format, RUN),
        .factor = is_quantized(format) ? splat_word(cells->ratios[run][cell]) : (words)splat(cells->factors[cell])};
}

INLINE floats widen(enum format format, struct part part) {
    const char *first = part.run + format_bytes(format, 1) * part.within;
    return format == FORMAT_F16    ? load_halves(first)
           : format == FORMAT_BF16 ? (floats)(load_shorts(first) << 16)
                                   : load(first);
}

// Quantized codes are moved to the top of 16 bits, where they are fractions, and multiplied with their ratio.
INLINE words round_parts(enum format format, struct part low, struct part high, words ratios) {
    if (!is_quantized(format))
        return round_pair(widen(format, low), (floats)low.factor, widen(format, high), (floats)high.factor);
    if (format == FORMAT_Q8_0)
        return scale_shorts(load_byte_pairs(low.run + 2 + low.within, high.run + 2 + high.within), ratios);
    words bytes = load_byte_pairs(low.run + 2 + low.within % STRIP, high.run + 2 + high.within % STRIP);
    words nibbles = high.within < STRIP ? bytes << 4 : low.within < STRIP ? join_halves(bytes << 4, bytes) : bytes;
    return scale_shorts((nibbles & 0xf000f000) ^ 0x80008000, ratios);
}

// Turns a vector of words from each of LANES cells into columns. The second half of a run is `gap` after the first.
INLINE void load_key_block(enum format format, struct tile *tile, const struct cells *cells, size_t first, size_t run,
                           size_t within, size_t gap) {
    words block[LANES];
    const char *row = cells->first + first * cells->stride;
    UNROLLED
    for (size_t i = 0; i < LANES; i++, row += cells->stride) {
        if (i % 8 == 0)
            fetch_some(tile);
        struct part low = part_of(format, cells, first + i, row, run), high = low;
        low.within = within;
        high.within = within + gap;
        block[i] = round_parts(format, low, high, low.factor);
    }
    transpose(block);
    uint32_t *out = tile->keys + strip_offset(first, key_words(tile->attention)) + (run * STRIP + within) * STRIP;
    UNROLLED
    for (size_t i = 0; i < LANES; i++)
        store(out + i * STRIP, (floats)block[i]);
}

INLINE void load_keys(enum format format, struct tile *tile, struct cells *cells) {
    measure(format, tile, cells, tile->key_units);
    for (size_t first = 0; first < TILE; first += LANES) {
        for (size_t run = 0; run * RUN < cells->size; run++) {
            // If the last run lacks its second half, the first stands in for it, and meets zeros in the query.
            size_t gap = is_quantized(format) || (run + 1) * RUN <= cells->size ? STRIP : 0;
            for (size_t within = 0; within < STRIP; within += LANES)
                load_key_block(format, tile, cells, first, run, within, gap);
        }
    }
}

// Rounds the first `count` numbers of a run in two cells, which share the words.
INLINE void load_value_run(enum format format, uint32_t *out, struct part low, struct part high, const size_t count) {
    words ratios = join_halves(low.factor, high.factor);
    UNROLLED
    for (size_t within = 0; within < count; within += LANES) {
        low.within = high.within = within;
        store(out + strip_offset(within, VALUE_HEIGHT), (floats)round_parts(format, low, high, ratios));
    }
}

INLINE void load_values(enum format format, struct tile *tile, struct cells *cells) {
    const size_t size = cells->size, stride = cells->stride;
    measure(format, tile, cells, tile->value_units);
    for (size_t run = 0; run * RUN < size; run++) {
        uint32_t *out = tile->values + strip_offset(run * RUN, VALUE_HEIGHT);
        for (size_t start = 0; start < TILE; start += RUN) {
            const char *row = cells->first + start * stride;
            UNROLLED
            for (size_t i = 0; i < STRIP; i++, row += stride, out += STRIP) {
                if (i % (LANES / 4) == 0)
                    fetch_some(tile);
                struct part low = part_of(format, cells, start + i, row, run);
                struct part high = part_of(format, cells, start + i + STRIP, row + STRIP * stride, run);
                if (is_quantized(format) || (run + 1) * RUN <= size)
                    load_value_run(format, out, low, high, RUN);
                else
                    load_value_run(format, out, low, high, STRIP);
            }
        }
    }
}

// Gives each format its own copy of a loop.
#define WITH_FORMAT(format, function, ...)                                                                             \
    ((format) == FORMAT_F16    ? function(FORMAT_F16, __VA_ARGS__)                                                     \
     : (format) == FORMAT_BF16 ? function(FORMAT_BF16, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q8_0 ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
                               : function(FORMAT_F32, __VA_ARGS__))

static void point_at(struct cells *cells, const struct rows *rows, int size, int cell, int head, int stream) {
    cells->first = row_at(rows, cell, head, stream);
    cells->stride = rows->token_stride;
    cells->size = (size_t)size;
}

void ISA(tile_load)(struct tile *tile, int cell, int head, int stream) {
    const struct attention *attention = tile->attention;
    _Alignas(CACHE_LINE) struct cells cells;
    point_at(&cells, &attention->keys, attention->key_size, cell, head, stream);
    WITH_FORMAT(attention->key_format, load_keys, tile, &cells);
    point_at(&cells, &attention->values, attention->value_size, cell, head, stream);
    WITH_FORMAT(attention->value_format, load_values, tile, &cells);
}
