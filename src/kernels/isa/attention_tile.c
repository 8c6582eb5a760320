// The arithmetic of attention on one tile: widening, two matrix products, and the softmax between them.
#include "kernels/isa/attention_tile.h"

#include "kernels/isa/widen.h"

#include <math.h>

enum { STRIP = HEAD_STEP, MAX_VECTORS = 4 };

// Called every few dozen cycles, so that memory is busy all through the arithmetic.
INLINE void fetch_some(struct lookahead *ahead) {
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

INLINE size_t strip_offset(size_t column, size_t height) {
    return column / STRIP * height * STRIP + column % STRIP;
}

// Turns LANES rows into the columns of `out`.
INLINE void transpose_keys(enum format format, struct tile *tile, float *out, const char *rows, size_t stride) {
    size_t size = (size_t)tile->attention->key_size;
    for (size_t i = 0; i < size; i += STRIP) {
        fetch_some(&tile->next_keys);
        UNROLLED
        for (size_t half = i; half < i + STRIP; half += 8) {
            floats columns[8];
            widen_across(format, columns, rows + half * (size_t)format_layout(format).block_bytes, stride);
            UNROLLED
            for (size_t j = 0; j < 8; j++)
                store(out + (half + j) * STRIP, columns[j]);
        }
    }
}

// Widens a row into strips that lie `strip_stride` floats apart.
INLINE void widen_row(enum format format, float *out, size_t strip_stride, const char *row, size_t size) {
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
    for (size_t cell = 0; cell < TILE; cell += LANES) {
        float *out = tile->keys + strip_offset(cell, size);
        if (format_layout(format).block_values == 1) {
            transpose_keys(format, tile, out, first + cell * stride, stride);
            continue;
        }
        float *plain = tile->values; // not in use yet
        for (size_t lane = 0; lane < LANES; lane++)
            widen_row(format, plain + lane * size, STRIP, first + (cell + lane) * stride, size);
        transpose_keys(FORMAT_F32, tile, out, (const char *)plain, size * sizeof(float));
    }
}

INLINE void load_values(enum format format, struct tile *tile, const char *first) {
    size_t size = (size_t)tile->attention->value_size, stride = tile->attention->values.token_stride;
    for (size_t cell = 0; cell < TILE; cell++) {
        if (cell % 4 == 0)
            fetch_some(&tile->next_values);
        widen_row(format, tile->values + cell * STRIP, (size_t)VALUE_HEIGHT * STRIP, first + cell * stride, size);
    }
}

static bool values_are_finite(const struct tile *tile) {
    words seen = {0};
    for (size_t column = 0; column < (size_t)tile->attention->value_size; column += STRIP)
        for (size_t i = 0; i < (size_t)TILE * STRIP; i += LANES)
            seen |= (words)(load(tile->values + strip_offset(column, VALUE_HEIGHT) + i) * 0);
    return !any_bit(seen << 1);
}

// Gives each format its own copy of a loop.
#define WITH_FORMAT(format, function, ...)                                                                             \
    ((format) == FORMAT_F16    ? function(FORMAT_F16, __VA_ARGS__)                                                     \
     : (format) == FORMAT_BF16 ? function(FORMAT_BF16, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q8_0 ? function(FORMAT_Q8_0, __VA_ARGS__)                                                    \
     : (format) == FORMAT_Q4_0 ? function(FORMAT_Q4_0, __VA_ARGS__)                                                    \
                               : function(FORMAT_F32, __VA_ARGS__))

void ISA(tile_load)(struct tile *tile, int cell, int head, int stream, bool masked) {
    const struct attention *attention = tile->attention;
    WITH_FORMAT(attention->key_format, load_keys, tile, row_at(&attention->keys, cell, head, stream));
    WITH_FORMAT(attention->value_format, load_values, tile, row_at(&attention->values, cell, head, stream));
    tile->values_are_finite = !masked || values_are_finite(tile);
}

// out = left . right, added to out * keep if `keep` is given. `right` is in strips of `height` rows.
struct multiplication {
    float *out;
    const float *keep, *left, *right;
    size_t out_stride, depth, height, columns;
    struct lookahead *ahead;
};

INLINE void multiply_block(const size_t rows, const size_t vectors, const struct multiplication *m, size_t column) {
    floats sums[GROUP_ROWS][MAX_VECTORS];
    UNROLLED
    for (size_t r = 0; r < rows; r++) {
        UNROLLED
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = m->keep ? load(m->out + r * m->out_stride + column + v * LANES) * m->keep[r] : splat(0);
    }
    const float *left = m->left, *right = m->right + strip_offset(column, m->height);
    const size_t depth = m->depth, height = m->height;
    for (const float *end = left + depth; left < end;) {
        fetch_some(m->ahead);
        UNROLLED_BY_FOUR
        for (size_t k = 0; k < STRIP; k++, left++, right += STRIP) {
            UNROLLED
            for (size_t r = 0; r < rows; r++) {
                floats factor = splat(left[r * depth]);
                UNROLLED
                for (size_t v = 0; v < vectors; v++)
                    sums[r][v] = fma_lanes(factor, load(right + strip_offset(v * LANES, height)), sums[r][v]);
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

INLINE void multiply_rows(const size_t rows, const struct multiplication *m) {
    const size_t widest = rows * MAX_VECTORS + 4 <= REGISTERS ? MAX_VECTORS : 2;
    size_t column = 0;
    for (; column + widest * LANES <= m->columns; column += widest * LANES)
        multiply_block(rows, widest, m, column);
    for (; widest * LANES > STRIP && column < m->columns; column += STRIP)
        multiply_block(rows, STRIP / LANES, m, column);
}

static void multiply(int rows, const struct multiplication *m) {
    switch (rows) {
    case 1:
        multiply_rows(1, m);
        break;
    case 2:
        multiply_rows(2, m);
        break;
    case 3:
        multiply_rows(3, m);
        break;
    case 4:
        multiply_rows(4, m);
        break;
    case 5:
        multiply_rows(5, m);
        break;
    default:
        multiply_rows(GROUP_ROWS, m);
    }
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
        const float *values = tile->values + strip_offset(column, VALUE_HEIGHT);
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
                                                    .right = tile->keys,
                                                    .depth = key_size,
                                                    .height = key_size,
                                                    .columns = TILE,
                                                    .ahead = &tile->next_keys});
    if (attention->softcap != 0)
        apply_softcap((float *)scores, rows * TILE, attention->softcap);
    for (size_t r = 0; r < rows; r++) {
        if (group->masks[r])
            apply_mask(scores[r], group->masks[r]);
        keep[r] = raise_top(softmax_at(attention, group->softmaxes, r), scores[r]);
    }
    for (size_t r = 0; r < rows; r++) {
        fetch_some(&tile->next_values);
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
                                                    .right = tile->values,
                                                    .depth = TILE,
                                                    .height = VALUE_HEIGHT,
                                                    .columns = (size_t)attention->value_size,
                                                    .ahead = &tile->next_values});
}
