// The arithmetic of attention on one tile: widening, two matrix products, and the softmax between them.
#include "kernels/isa/attention_tile.h"

#include "base/memory.h"
#include "kernels/isa/widen.h"

#include <math.h>

enum { STRIP = HEAD_STEP, MAX_VECTORS = 4 };

INLINE void fetch_lines(struct lookahead *ahead) {
    if (ahead->rows_left == 0)
        return;
    const char *first = ahead->row + ahead->at;
    for (size_t line = 0; line < (size_t)ahead->lines; line++)
        prefetch(first + line * CACHE_LINE);
    ahead->at += (size_t)ahead->lines * CACHE_LINE;
    if (ahead->at >= ahead->width) {
        ahead->at = 0;
        ahead->row += ahead->stride;
        ahead->rows_left--;
    }
}

// Called every few dozen cycles, so that memory is busy all through the arithmetic.
INLINE void fetch_some(struct tile *tile) {
    fetch_lines(&tile->next_keys);
    fetch_lines(&tile->next_values);
}

INLINE size_t strip_offset(size_t column, size_t height) {
    return column / STRIP * height * STRIP + column % STRIP;
}

// Turns LANES rows into the columns of `out`.
INLINE void transpose_keys(enum format format, struct tile *tile, float *out, const char *rows, size_t stride) {
    const size_t size = (size_t)tile->attention->key_size, step = format_layout(format).block_values > 1 ? 32 : STRIP;
    for (size_t i = 0; i < size; i += step, rows += format_bytes(format, (int)step)) {
        floats scales = step == STRIP ? splat(1) : scales_across(rows, stride);
        UNROLLED
        for (size_t first = 0; first < step; first += STRIP) {
            floats columns[STRIP];
            fetch_some(tile);
            if (step == STRIP) {
                widen_across(format, columns, rows, stride);
                widen_across(format, columns + 8, rows + format_bytes(format, 8), stride);
            } else {
                codes_across(format, columns, rows, stride, first);
            }
            UNROLLED
            for (size_t j = 0; j < STRIP; j++)
                store(out + (i + first + j) * STRIP, step == STRIP ? columns[j] : columns[j] * scales);
        }
    }
}

// Widens a row into the strips of the values.
INLINE void widen_row(enum format format, float *out, const char *row, size_t size) {
    const size_t strip_stride = (size_t)VALUE_HEIGHT * STRIP;
    const int step = format_layout(format).block_values > 1 ? 32 : STRIP;
    for (size_t i = 0; i < size; i += (size_t)step) {
        floats part[32 / LANES];
        UNROLLED
        for (size_t j = 0; j < (size_t)step / LANES; j++)
            part[j] = widen(format, row, j * LANES);
        UNROLLED
        for (size_t j = 0; j < (size_t)step / LANES; j++)
            store(out + j * LANES / STRIP * strip_stride + j * LANES % STRIP, part[j]);
        row += format_bytes(format, step);
        out += (size_t)step / STRIP * strip_stride;
    }
}

INLINE void load_keys(enum format format, struct tile *tile, const char *first) {
    size_t size = (size_t)tile->attention->key_size, stride = tile->attention->keys.token_stride;
    for (size_t cell = 0; cell < TILE; cell += LANES)
        transpose_keys(format, tile, tile->key_scratch + strip_offset(cell, size), first + cell * stride, stride);
}

// Transposes f16 keys as they are. A word holds two components; words from an even and an odd cell trade halves.
static void load_half_keys(struct tile *tile, const char *first) {
    size_t size = (size_t)tile->attention->key_size, stride = tile->attention->keys.token_stride;
    for (size_t cell = 0; cell < TILE; cell += 2 * (size_t)LANES) {
        const char *rows = first + cell * stride;
        float *out = tile->key_scratch + strip_offset(cell / 2, size);
        for (size_t i = 0; i < size; i += 8) {
            words even[4], odd[4];
            if (i % STRIP == 0)
                fetch_some(tile);
            load_across(even, rows + 2 * i, 2 * stride);
            load_across(odd, rows + stride + 2 * i, 2 * stride);
            UNROLLED
            for (size_t j = 0; j < 4; j++) {
                store(out + (i + 2 * j) * STRIP, (floats)join_halves(even[j], odd[j] << 16));
                store(out + (i + 2 * j + 1) * STRIP, (floats)join_halves(even[j] >> 16, odd[j]));
            }
        }
    }
}

INLINE void load_values(enum format format, struct tile *tile, const char *first) {
    size_t size = (size_t)tile->attention->value_size, stride = tile->attention->values.token_stride;
    for (size_t cell = 0; cell < TILE; cell++) {
        if (cell % 8 == 0)
            fetch_some(tile);
        widen_row(format, tile->value_scratch + cell * STRIP, first + cell * stride, size);
    }
}

static bool values_are_finite(const struct tile *tile) {
    words seen = {0};
    for (size_t column = 0; column < (size_t)tile->attention->value_size; column += STRIP)
        for (size_t i = 0; i < (size_t)TILE * STRIP; i += LANES)
            seen |= (words)(load(tile->value_scratch + strip_offset(column, VALUE_HEIGHT) + i) * 0);
    return !any_bit(seen << 1);
}

// Gives each format its own copy of a loop.
#define WITH_FORMAT(format, function, ...)                                                                             \
    ((format) == FORMAT_F16    ? function(FORMAT_F16, __VA_ARGS__)                                                     \
     : (format) == FORMAT_BF16 ? function(FORMAT_BF16, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q8_0 ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
                               : function(FORMAT_F32, __VA_ARGS__))

void ISA(tile_load)(struct tile *tile, int cell, int head, int stream, struct audience audience) {
    // For few rows, widening f16 at each use is cheaper than a pass of its own.
    bool few_rows = audience.rows <= 2 * GROUP_ROWS;
    const struct attention *attention = tile->attention;
    const char *keys = row_at(&attention->keys, cell, head, stream),
               *values = row_at(&attention->values, cell, head, stream);
    tile->keys = (struct matrix){(char *)tile->key_scratch, CACHE_LINE, (size_t)attention->key_size * CACHE_LINE,
                                 few_rows && attention->key_format == FORMAT_F16};
    if (tile->keys.halves)
        load_half_keys(tile, keys);
    else
        WITH_FORMAT(attention->key_format, load_keys, tile, keys);
    if (few_rows && attention->value_format == FORMAT_F16 && !audience.masked) {
        tile->values = (struct matrix){values, attention->values.token_stride, CACHE_LINE, true};
    } else {
        tile->values =
            (struct matrix){(char *)tile->value_scratch, CACHE_LINE, (size_t)VALUE_HEIGHT * CACHE_LINE, false};
        WITH_FORMAT(attention->value_format, load_values, tile, values);
    }
    tile->values_are_finite = !audience.masked || values_are_finite(tile);
}

// out = left . right, added to out * keep if `keep` is given.
struct multiplication {
    float *out;
    const float *keep, *left;
    const struct matrix *right;
    size_t out_stride, depth, columns;
    struct tile *tile;
};

INLINE size_t column_offset(const bool halves, size_t column, size_t line_stride) {
    size_t bytes = column * (halves ? 2 : 4);
    return bytes / CACHE_LINE * line_stride + bytes % CACHE_LINE;
}

// `column` is a multiple of the block's width.
INLINE void multiply_block(const size_t rows, const size_t vectors, const bool halves, const struct multiplication *m,
                           size_t column) {
    floats sums[GROUP_ROWS][MAX_VECTORS];
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = m->keep ? load(m->out + r * m->out_stride + column + v * LANES) * m->keep[r] : splat(0);
    }
    const size_t depth = m->depth, line_stride = m->right->line_stride,
                 row_stride = halves ? m->right->row_stride : CACHE_LINE;
    const char *right = m->right->data + column_offset(halves, column, line_stride);
    for (const float *left = m->left, *end = left + depth; left < end;) {
        fetch_some(m->tile);
        UNROLLED_BY_FOUR
        for (size_t k = 0; k < STRIP; k++, left++, right += row_stride) {
            // The shorter side is the inner loop, and so the one that is held in registers.
            UNROLLED
            for (size_t outer = 0; outer < MAX(rows, vectors); outer++) {
                UNROLLED
                for (size_t inner = 0; inner < MIN(rows, vectors); inner++) {
                    size_t r = rows < vectors ? inner : outer, v = rows < vectors ? outer : inner;
                    const char *part = right + column_offset(halves, v * LANES, line_stride);
                    sums[r][v] = fma_lanes(splat(left[r * depth]), halves ? load_halves(part) : load(part), sums[r][v]);
                }
            }
        }
    }
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            store(m->out + r * m->out_stride + column + v * LANES, sums[r][v]);
    }
}

INLINE size_t block_vectors(size_t rows) {
    return rows * MAX_VECTORS + 4 <= REGISTERS ? MAX_VECTORS : 2;
}

// There is a stop after every STRIP components, in each pass over the keys or the values.
int ISA(tile_fetches)(const struct attention *attention, int rows) {
    int passes = TILE / LANES / (int)block_vectors((size_t)MIN(rows, GROUP_ROWS)) * ceil_div(rows, GROUP_ROWS);
    return (attention->key_size * TILE / LANES / 2 + (attention->key_size + attention->value_size) * passes) / STRIP;
}

INLINE void multiply_columns(const size_t rows, const bool halves, const struct multiplication *m) {
    const size_t widest = block_vectors(rows);
    size_t column = 0;
    for (; column + widest * LANES <= m->columns; column += widest * LANES)
        multiply_block(rows, widest, halves, m, column);
    for (; widest * LANES > STRIP && column < m->columns; column += STRIP)
        multiply_block(rows, STRIP / LANES, halves, m, column);
}

#define MULTIPLIER(rows)                                                                                               \
    static void multiply_##rows(const struct multiplication *m) {                                                      \
        if (m->right->halves)                                                                                          \
            multiply_columns(rows, true, m);                                                                           \
        else                                                                                                           \
            multiply_columns(rows, false, m);                                                                          \
    }
MULTIPLIER(1)
MULTIPLIER(2)
MULTIPLIER(3)
MULTIPLIER(4)
MULTIPLIER(5)
MULTIPLIER(6)

static void multiply(int rows, const struct multiplication *m) {
    static __typeof__(multiply_1) *const multipliers[GROUP_ROWS] = {multiply_1, multiply_2, multiply_3,
                                                                    multiply_4, multiply_5, multiply_6};
    multipliers[rows - 1](m);
}

static void apply_softcap(float *scores, size_t count, float softcap) {
    float cap = softcap * LOG2_E;
    for (size_t i = 0; i < count; i += LANES)
        store(scores + i, (sigmoid(load(scores + i) * (2 / cap)) * 2 - 1) * cap);
}

static void apply_mask(float *scores, const uint16_t *mask) {
    for (size_t i = 0; i < TILE; i += LANES) {
        floats bias = load_halves(mask + i);
        store(scores + i, choose(bias == -INFINITY, bias, fma_lanes(bias, splat(LOG2_E), load(scores + i))));
    }
}

// Moves the softmax's top up to the highest score, and returns what that does to the earlier weights.
INLINE float raise_top(struct softmax *softmax, const float *scores) {
    floats high = load(scores);
    UNROLLED
    for (size_t i = LANES; i < TILE; i += LANES)
        high = larger(high, load(scores + i));
    float old = softmax->top[0];
    if (!any_bit((words)(high > old)))
        return 1;
    softmax->top[0] = largest(high);
    return power_of_two(splat(old - softmax->top[0]))[0];
}

INLINE void scores_to_weights(struct softmax *softmax, float *scores, float keep) {
    floats top = splat(softmax->top[0]), total = load(softmax->total) * keep;
    UNROLLED
    for (size_t i = 0; i < TILE; i += LANES) {
        floats weights = power_of_two(load(scores + i) - top);
        store(scores + i, weights);
        total += weights;
    }
    store(softmax->total, total);
}

// The same sums as the product, leaving out masked cells: their weight is zero, but zero times NaN is not.
static void add_visible(const struct tile *tile, float *sum, const float *weights, const uint16_t *mask, float keep) {
    for (size_t column = 0; column < (size_t)tile->attention->value_size; column += LANES) {
        const float *values = tile->value_scratch + strip_offset(column, VALUE_HEIGHT);
        floats part = load(sum + column) * keep;
        for (size_t cell = 0; cell < TILE; cell++)
            if (!mask || mask[cell] != HALF_MINUS_INFINITY)
                part = fma_lanes(splat(weights[cell]), load(values + cell * STRIP), part);
        store(sum + column, part);
    }
}

void ISA(tile_attend)(struct tile *tile, const struct row_group *group) {
    const struct attention *attention = tile->attention;
    size_t rows = (size_t)group->count, key_size = (size_t)attention->key_size;
    _Alignas(CACHE_LINE) float scores[GROUP_ROWS][TILE];
    float keep[GROUP_ROWS];
    multiply(group->count, &(struct multiplication){.out = (float *)scores,
                                                    .out_stride = TILE,
                                                    .left = group->queries,
                                                    .right = &tile->keys,
                                                    .depth = key_size,
                                                    .columns = TILE,
                                                    .tile = tile});
    if (attention->softcap != 0)
        apply_softcap((float *)scores, rows * TILE, attention->softcap);
    for (size_t r = 0; r < rows; r++) {
        if (group->masks[r])
            apply_mask(scores[r], group->masks[r]);
        keep[r] = raise_top(softmax_at(attention, group->softmaxes, r), scores[r]);
    }
    for (size_t r = 0; r < rows; r++) {
        scores_to_weights(softmax_at(attention, group->softmaxes, r), scores[r], keep[r]);
    }
    if (!tile->values_are_finite) {
        for (size_t r = 0; r < rows; r++)
            add_visible(tile, softmax_at(attention, group->softmaxes, r)->sum, scores[r], group->masks[r], keep[r]);
        return;
    }
    multiply(group->count, &(struct multiplication){.out = softmax_at(attention, group->softmaxes, 0)->sum,
                                                    .out_stride = softmax_size(attention) / sizeof(float),
                                                    .keep = keep,
                                                    .left = (float *)scores,
                                                    .right = &tile->values,
                                                    .depth = TILE,
                                                    .columns = (size_t)attention->value_size,
                                                    .tile = tile});
}
