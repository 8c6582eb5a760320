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

// What turns the numbers of each cell into codes: a float, or for each quantized block a ratio in both halves.
typedef uint32_t cell_factors[MAX_HEAD_SIZE / RUN][TILE];

// The keys or the values of a tile.
struct cells {
    const char *first;
    size_t stride, size;
    uint32_t (*factors)[TILE];
    struct lookahead ahead;
};

INLINE bool is_quantized(enum format format) {
    return format_layout(format).block_values > 1;
}

// Counts a loop's vectors from 0, in a group of LANES that is part of a longer series.
INLINE void fetch_every(struct cells *cells, const size_t interval, const size_t i, size_t group) {
    if (interval <= LANES ? i % interval == 0 : i == 0 && group % (interval / LANES) == 0)
        fetch_some(&cells->ahead);
}

// A bound on the numbers of each of LANES cells. Sizes are compared as integers, which puts NaN above all else. The
// high half of a float is enough.
INLINE floats plain_tops(enum format format, struct cells *cells, size_t first) {
    const uint32_t kept = format == FORMAT_F32 ? 0x7fff0000 : 0x7fff7fff;
    const size_t bytes = format_bytes(format, 1) * cells->size;
    const char *rows = cells->first + first * cells->stride;
    words tops[LANES];
    FOR_EACH(i, LANES)
    tops[i] = (words){0};
    size_t at = 0;
    for (; at + sizeof(words) <= bytes; at += sizeof(words)) {
        const char *row = rows + at;
        FOR_EACH(i, LANES) {
            fetch_every(cells, MEASURED_PER_FETCH, i, at / sizeof(words));
            tops[i] = larger_shorts(tops[i], (words)load(row) & kept);
            row = next_row(row, cells->stride);
        }
    }
    if (at < bytes)
        FOR_EACH(i, LANES)
    tops[i] = larger_shorts(tops[i], load_shorts(rows + at + i * cells->stride) & kept);
    words top = fold_across(tops, LARGEST_SHORTS);
    if (format == FORMAT_F16)
        return low_halves(larger_shorts(top, top >> 16));
    return (floats)(larger_shorts(top, top << 16) | 0xffff);
}

// Leaves the bits of each block's scale in its factor.
INLINE void gather_scales(enum format format, struct cells *cells) {
    for (size_t block = 0; block < cells->size / RUN; block++) {
        const char *scale = cells->first + block * format_bytes(format, RUN);
        for (size_t first = 0; first < TILE; first += STRIP) {
            FOR_EACH(i, STRIP) {
                uint16_t half;
                if (i % (MEASURED_PER_FETCH * LANES / STRIP) == 0)
                    fetch_some(&cells->ahead);
                memcpy(&half, scale, sizeof half);
                cells->factors[block][first + i] = half;
                scale = next_row(scale, cells->stride);
            }
        }
    }
}

// The largest of those scales in each of LANES cells.
INLINE floats block_tops(const struct cells *cells, size_t first) {
    words top = {0};
    for (size_t block = 0; block < cells->size / RUN; block++)
        top = larger_shorts(top, (words)load(&cells->factors[block][first]) & 0x7fff);
    return low_halves(top);
}

INLINE void measure(enum format format, struct cells *cells, float *units) {
    const float largest_code = format == FORMAT_Q8_0 ? 128 : format == FORMAT_Q4_0 ? 8 : 1;
    if (is_quantized(format))
        gather_scales(format, cells);
    for (size_t first = 0; first < TILE; first += LANES) {
        floats top = is_quantized(format) ? block_tops(cells, first) : plain_tops(format, cells, first);
        floats factor = choose(top > TOO_SMALL, (float)CELL_LIMIT / top, splat(0));
        store(units + first, top * (largest_code / CELL_LIMIT) + top * 0);
        if (!is_quantized(format))
            store(&cells->factors[0][first], factor);
        for (size_t block = 0; is_quantized(format) && block < cells->size / RUN; block++) {
            floats scales = low_halves((words)load(&cells->factors[block][first]));
            store(&cells->factors[block][first], (floats)round_pair(scales, factor, scales, factor));
        }
    }
}

// LANES numbers of a cell: those from `within` on in the run that starts at `run`.
struct part {
    const char *run;
    size_t within;
    words factor;
};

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

// Turns one run of LANES cells into columns. Its second half is `gap` after the first.
INLINE void load_key_run(enum format format, struct cells *cells, uint32_t *out, size_t first, size_t run,
                         const size_t gap) {
    const uint32_t *factors = cells->factors[is_quantized(format) ? run : 0] + first;
    FOR_EACH(group, STRIP / LANES) {
        const size_t within = group * LANES;
        const char *row = cells->first + first * cells->stride + run * format_bytes(format, RUN);
        words block[LANES];
        FOR_EACH(i, LANES) {
            words factor = splat_word(factors[i]);
            fetch_every(cells, ROUNDED_PER_FETCH, i, group);
            block[i] = round_parts(format, (struct part){row, within, factor}, (struct part){row, within + gap, factor},
                                   factor);
            row = next_row(row, cells->stride);
        }
        transpose(block);
        FOR_EACH(i, LANES)
        store(out + (run * STRIP + within + i) * STRIP, (floats)block[i]);
    }
}

INLINE void load_keys(enum format format, struct tile *tile, struct cells cells) {
    measure(format, &cells, tile->key_units);
    for (size_t first = 0; first < TILE; first += LANES) {
        uint32_t *out = tile->keys + strip_offset(first, key_words(tile->attention));
        for (size_t run = 0; run < cells.size / RUN; run++)
            load_key_run(format, &cells, out, first, run, STRIP);
        if (!is_quantized(format) && cells.size % RUN) // the first half stands in for the second, and meets zeros
            load_key_run(format, &cells, out, first, cells.size / RUN, 0);
    }
    tile->ahead = cells.ahead;
}

// Rounds the first `count` numbers of one run in all cells. Two cells share a word.
INLINE void load_value_run(enum format format, struct cells *cells, uint32_t *out, size_t run, const size_t count) {
    const uint32_t *factors = cells->factors[is_quantized(format) ? run : 0];
    out += strip_offset(run * RUN, VALUE_HEIGHT);
    for (size_t first = 0; first < TILE; first += RUN) {
        const char *row = cells->first + first * cells->stride + run * format_bytes(format, RUN);
        FOR_EACH(i, STRIP) {
            words low = splat_word(factors[first + i]), high = splat_word(factors[first + i + STRIP]);
            if (i * (RUN / LANES) % ROUNDED_PER_FETCH == 0)
                fetch_some(&cells->ahead);
            FOR_EACH(v, count / LANES)
            store(out + (first / 2 + i) * STRIP + strip_offset(v * LANES, VALUE_HEIGHT),
                  (floats)round_parts(format, (struct part){row, v * LANES, low},
                                      (struct part){row + STRIP * cells->stride, v * LANES, high},
                                      join_halves(low, high)));
            row = next_row(row, cells->stride);
        }
    }
}

INLINE void load_values(enum format format, struct tile *tile, struct cells cells) {
    measure(format, &cells, tile->value_units);
    for (size_t run = 0; run < cells.size / RUN; run++)
        load_value_run(format, &cells, tile->values, run, RUN);
    if (!is_quantized(format) && cells.size % RUN)
        load_value_run(format, &cells, tile->values, cells.size / RUN, STRIP);
    tile->ahead = cells.ahead;
}

// Gives each format its own copy of a loop.
#define WITH_FORMAT(format, function, ...)                                                                             \
    ((format) == FORMAT_F16    ? function(FORMAT_F16, __VA_ARGS__)                                                     \
     : (format) == FORMAT_BF16 ? function(FORMAT_BF16, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q8_0 ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
                               : function(FORMAT_F32, __VA_ARGS__))

void ISA(tile_load)(struct tile *tile, int cell, int head, int stream) {
    const struct attention *attention = tile->attention;
    _Alignas(CACHE_LINE) cell_factors factors;
    struct cells keys = {row_at(&attention->keys, cell, head, stream), attention->keys.token_stride,
                         (size_t)attention->key_size, factors, tile->ahead};
    WITH_FORMAT(attention->key_format, load_keys, tile, keys);
    struct cells values = {row_at(&attention->values, cell, head, stream), attention->values.token_stride,
                           (size_t)attention->value_size, factors, tile->ahead};
    WITH_FORMAT(attention->value_format, load_values, tile, values);
}
