// Rounds queries, and the keys and values of a tile in every format, to 16-bit codes.
#include "base/memory.h"
#include "kernels/isa/attention_tile.h"

// Below this a factor could overflow, so such numbers count as zero.
#define TOO_SMALL 1e-30F

enum { VALUE_VECTORS = 2 }; // of a value's components that are taken together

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

// A pass over the keys or the values. It is a local variable, so that it stays in registers.
struct pass {
    struct cells cells;
    struct lookahead ahead;
};

INLINE bool is_quantized(enum format format) {
    return format_layout(format).block_values > 1;
}

// Counts a loop's vectors from 0, in a group of LANES that is part of a longer series.
INLINE void fetch_every(struct pass *pass, const size_t interval, const size_t i, size_t group) {
    if (interval <= LANES ? i % interval == 0 : i == 0 && group % (interval / LANES) == 0)
        fetch_some(&pass->ahead);
}

// A bound on the numbers of each of LANES cells. Sizes are compared as integers, which puts NaN above all else. The
// high half of a float is enough.
INLINE floats plain_tops(enum format format, struct pass *pass, size_t first) {
    const uint32_t kept = format == FORMAT_F32 ? 0x7fff0000 : 0x7fff7fff;
    const size_t bytes = format_bytes(format, 1) * pass->cells.size;
    const char *rows = pass->cells.first + first * pass->cells.stride;
    words tops[LANES];
    FOR_EACH (i, LANES)
        tops[i] = (words){0};
    size_t at = 0;
    for (; at + sizeof(words) <= bytes; at += sizeof(words)) {
        const char *row = rows + at;
        FOR_EACH (i, LANES) {
            fetch_every(pass, MEASURED_PER_FETCH, i, at / sizeof(words));
            tops[i] = larger_shorts(tops[i], (words)load(row) & kept);
            row = next_row(row, pass->cells.stride);
        }
    }
    if (at < bytes)
        FOR_EACH (i, LANES)
            tops[i] = larger_shorts(tops[i], load_shorts(rows + at + i * pass->cells.stride) & kept);
    words top = fold_across(tops, LARGEST_SHORTS);
    if (format == FORMAT_F16)
        return low_halves(larger_shorts(top, top >> 16));
    return (floats)(larger_shorts(top, top << 16) | 0xffff);
}

// Leaves the bits of each block's scale in its factor.
INLINE void gather_scales(enum format format, struct pass *pass) {
    for (size_t block = 0; block < pass->cells.size / RUN; block++) {
        const char *scale = pass->cells.first + block * format_bytes(format, RUN);
        for (size_t first = 0; first < TILE; first += STRIP) {
            FOR_EACH (i, STRIP) {
                uint16_t half;
                if (i % (MEASURED_PER_FETCH * LANES / STRIP) == 0)
                    fetch_some(&pass->ahead);
                memcpy(&half, scale, sizeof half);
                pass->cells.factors[block][first + i] = half;
                scale = next_row(scale, pass->cells.stride);
            }
        }
    }
}

// The largest of those scales in each of LANES cells.
INLINE floats block_tops(const struct pass *pass, size_t first) {
    words top = {0};
    for (size_t block = 0; block < pass->cells.size / RUN; block++)
        top = larger_shorts(top, (words)load(&pass->cells.factors[block][first]) & 0x7fff);
    return low_halves(top);
}

INLINE void measure(enum format format, struct pass *pass, float *units) {
    const float largest_code = format == FORMAT_Q8_0 ? 128 : format == FORMAT_Q4_0 ? 8 : 1;
    if (is_quantized(format))
        gather_scales(format, pass);
    for (size_t first = 0; first < TILE; first += LANES) {
        floats top = is_quantized(format) ? block_tops(pass, first) : plain_tops(format, pass, first);
        floats factor = choose(top > TOO_SMALL, (float)CELL_LIMIT / top, splat(0));
        store(units + first, top * (largest_code / CELL_LIMIT) + top * 0);
        if (!is_quantized(format))
            store(&pass->cells.factors[0][first], factor);
        for (size_t block = 0; is_quantized(format) && block < pass->cells.size / RUN; block++) {
            floats scales = low_halves((words)load(&pass->cells.factors[block][first]));
            store(&pass->cells.factors[block][first], (floats)round_pair(scales, factor, scales, factor));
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

// Makes LANES words, from `word` on, of each of LANES keys, as vectors in which a lane is a cell.
INLINE void key_block(enum format format, struct pass *pass, words block[LANES], size_t first, size_t word,
                      const size_t within, const size_t interval) {
    const size_t run = word / STRIP;
    const uint32_t *factors = pass->cells.factors[is_quantized(format) ? run : 0] + first;
    const char *row = pass->cells.first + first * pass->cells.stride + run * format_bytes(format, RUN);
    // If a run lacks its second half, the first stands in for it, and meets zeros in the query.
    const size_t gap = is_quantized(format) || (run + 1) * RUN <= pass->cells.size ? STRIP : 0;
    FOR_EACH (i, LANES) {
        words factor = splat_word(factors[i]);
        fetch_every(pass, interval, i, within / LANES);
        block[i] =
            round_parts(format, (struct part){row, within, factor}, (struct part){row, within + gap, factor}, factor);
        row = next_row(row, pass->cells.stride);
    }
    transpose(block);
}

// Stores the codes or, with a product, multiplies them at once with its first `direct` rows. The same goes for the
// values.
INLINE void pass_keys(enum format format, struct tile *tile, const struct direct_product *product,
                      const size_t direct) {
    struct pass pass = {tile->key_cells, tile->ahead};
    const size_t depth = key_words(tile->attention);
    for (size_t first = 0; first < TILE; first += LANES) {
        uint32_t *out = tile->keys + strip_offset(first, depth);
        struct short_sums sums[DIRECT_ROWS] = {0};
        for (size_t word = 0; word < depth; word += STRIP) {
            FOR_EACH (v, STRIP / LANES) {
                words block[LANES];
                key_block(format, &pass, block, first, word, v * LANES, direct ? USED_PER_FETCH : ROUNDED_PER_FETCH);
                FOR_EACH (i, LANES) {
                    if (!direct)
                        store(out + (word + v * LANES + i) * STRIP, (floats)block[i]);
                    FOR_EACH (r, direct)
                        sums[r] = add_shorts(sums[r], block[i], splat_word(product->left[r][word + v * LANES + i]));
                }
            }
        }
        FOR_EACH (r, direct)
            product->totals[first / LANES][r] = total_of(sums[r]);
    }
    tile->ahead = pass.ahead;
}

// Takes `vectors` of components of all values, from `within` on in one run. Two cells share a word.
INLINE void pass_value_part(enum format format, struct pass *pass, uint32_t *out, const struct direct_product *product,
                            const size_t direct, size_t run, const size_t within, const size_t vectors) {
    const uint32_t *factors = pass->cells.factors[is_quantized(format) ? run : 0];
    struct short_sums sums[VALUE_VECTORS][DIRECT_ROWS] = {0};
    out += strip_offset(run * RUN, VALUE_HEIGHT);
    for (size_t first = 0; first < TILE; first += RUN) {
        const char *row = pass->cells.first + first * pass->cells.stride + run * format_bytes(format, RUN);
        FOR_EACH (i, STRIP) {
            words low = splat_word(factors[first + i]), high = splat_word(factors[first + i + STRIP]);
            if (i * VALUE_VECTORS % (direct ? USED_PER_FETCH : ROUNDED_PER_FETCH) == 0)
                fetch_some(&pass->ahead);
            FOR_EACH (v, vectors) {
                const size_t at = within + v * LANES;
                words codes =
                    round_parts(format, (struct part){row, at, low},
                                (struct part){row + STRIP * pass->cells.stride, at, high}, join_halves(low, high));
                if (!direct)
                    store(out + (first / 2 + i) * STRIP + strip_offset(at, VALUE_HEIGHT), (floats)codes);
                FOR_EACH (r, direct)
                    sums[v][r] = add_shorts(sums[v][r], codes, splat_word(product->left[r][first / 2 + i]));
            }
            row = next_row(row, pass->cells.stride);
        }
    }
    FOR_EACH (v, vectors)
        FOR_EACH (r, direct)
            product->totals[(run * RUN + within) / LANES + v][r] = total_of(sums[v][r]);
}

INLINE void pass_values(enum format format, struct tile *tile, const struct direct_product *product,
                        const size_t direct) {
    enum { WIDTH = VALUE_VECTORS * LANES };
    struct pass pass = {tile->value_cells, tile->ahead};
    for (size_t run = 0; run * RUN < pass.cells.size; run++) {
        bool whole = is_quantized(format) || (run + 1) * RUN <= pass.cells.size;
        FOR_EACH (part, RUN / WIDTH) {
            if (whole || (part + 1) * WIDTH <= STRIP)
                pass_value_part(format, &pass, tile->values, product, direct, run, part * WIDTH, VALUE_VECTORS);
            else if (part * WIDTH < STRIP)
                pass_value_part(format, &pass, tile->values, product, direct, run, 0, 1);
        }
    }
    tile->ahead = pass.ahead;
}

// Gives each format its own copy of a loop.
#define WITH_FORMAT(format, function, ...)                                                                             \
    ((format) == FORMAT_F16    ? function(FORMAT_F16, __VA_ARGS__)                                                     \
     : (format) == FORMAT_BF16 ? function(FORMAT_BF16, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q8_0 ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
                               : function(FORMAT_F32, __VA_ARGS__))

static void measure_cells(struct tile *tile, enum format format, const struct cells *cells, float *units) {
    struct pass pass = {*cells, tile->ahead};
    WITH_FORMAT(format, measure, &pass, units);
    tile->ahead = pass.ahead;
}

void ISA(tile_load)(struct tile *tile, int cell, int head, int stream, int rows) {
    const struct attention *attention = tile->attention;
    tile->direct = is_direct(rows);
    tile->key_cells.first = row_at(&attention->keys, cell, head, stream);
    tile->value_cells.first = row_at(&attention->values, cell, head, stream);
    measure_cells(tile, attention->value_format, &tile->value_cells, tile->value_units);
    if (!tile->direct)
        WITH_FORMAT(attention->value_format, pass_values, tile, NULL, 0);
    measure_cells(tile, attention->key_format, &tile->key_cells, tile->key_units);
    if (!tile->direct)
        WITH_FORMAT(attention->key_format, pass_keys, tile, NULL, 0);
}

// Only the usual format gets a second copy, for heads that share a cell among fewer rows.
void ISA(multiply_keys)(struct tile *tile, const struct direct_product *product) {
    if (product->rows < DIRECT_ROWS && tile->attention->key_format == FORMAT_F16)
        pass_keys(FORMAT_F16, tile, product, DIRECT_ROWS - 1);
    else
        WITH_FORMAT(tile->attention->key_format, pass_keys, tile, product, DIRECT_ROWS);
}

void ISA(multiply_values)(struct tile *tile, const struct direct_product *product) {
    if (product->rows < DIRECT_ROWS && tile->attention->value_format == FORMAT_F16)
        pass_values(FORMAT_F16, tile, product, DIRECT_ROWS - 1);
    else
        WITH_FORMAT(tile->attention->value_format, pass_values, tile, product, DIRECT_ROWS);
}
