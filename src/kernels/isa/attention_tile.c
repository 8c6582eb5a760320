// The arithmetic of attention on one rounded tile: two matrix products, and the softmax between them.
#include "kernels/isa/attention_tile.h"

#include "base/memory.h"

#include <math.h>

enum {
    BLOCK_ROWS = 6, // times two vectors: all the sums that 16 registers hold
    MAX_VECTORS = 4,
    STEPS = 4,      // of a product, unrolled
    ROW_SLOTS = 16, // GROUP_ROWS in whole vectors
};

// out = left . right * unit of the row, and then either times the column's unit or added to out * keep.
struct multiplication {
    float *out;
    const uint32_t *left, *right;
    const float *row_units, *column_units, *keep;
    size_t out_stride, depth, height, columns;
    struct tile *tile;
};

INLINE void store_total(const struct multiplication *m, const bool adds, size_t row, size_t column, ints total) {
    float *out = m->out + row * m->out_stride + column;
    floats unit = splat(m->row_units[row]);
    if (adds)
        store(out, fma_lanes(to_floats(total), unit, load(out) * m->keep[row]));
    else
        store(out, to_floats(total) * unit * load(m->column_units + column));
}

INLINE void store_sums(const size_t rows, const size_t vectors, const struct multiplication m, size_t column,
                       struct short_sums sums[][MAX_VECTORS]) {
    FOR_EACH (adds, 2)
        if (adds == (m.keep != NULL))
            FOR_EACH (r, rows)
                FOR_EACH (v, vectors)
                    store_total(&m, adds, r, column + v * LANES, total_of(sums[r][v]));
}

INLINE size_t fetches_per_steps(size_t rows) {
    return rows < BLOCK_ROWS && LANES == STRIP ? 2 : 1;
}

// `column` is a multiple of the block's width.
INLINE void multiply_block(const size_t rows, const size_t vectors, const struct multiplication *m, size_t column) {
    struct short_sums sums[BLOCK_ROWS][MAX_VECTORS];
    FOR_EACH (r, rows)
        FOR_EACH (v, vectors)
            sums[r][v] = (struct short_sums){0};
    const size_t depth = m->depth, height = m->height;
    const uint32_t *right = m->right + strip_offset(column, height);
    struct lookahead ahead = m->tile->ahead;
    for (const uint32_t *left = m->left, *end = left + depth; left < end;) {
        FOR_EACH (i, fetches_per_steps(rows))
            fetch_some(&ahead);
        FOR_EACH (k, STEPS) {
            // The shorter side is the inner loop, and so the one that is held in registers.
            FOR_EACH (outer, MAX(rows, vectors)) {
                FOR_EACH (inner, MIN(rows, vectors)) {
                    size_t r = rows < vectors ? inner : outer, v = rows < vectors ? outer : inner;
                    sums[r][v] = add_shorts(sums[r][v], splat_word(left[r * depth]),
                                            (words)load(right + strip_offset(v * LANES, height)));
                }
            }
            left = (const uint32_t *)next_row((const char *)left, sizeof *left);
            right = (const uint32_t *)next_row((const char *)right, CACHE_LINE);
        }
    }
    m->tile->ahead = ahead;
    store_sums(rows, vectors, *m, column, sums);
}

INLINE size_t block_vectors(size_t rows) {
    return rows * MAX_VECTORS * (sizeof(struct short_sums) / sizeof(ints)) + 5 <= REGISTERS ? MAX_VECTORS : 2;
}

int ISA(tile_fetches)(const struct attention *attention, int rows) {
    int vectors = (attention->key_size + attention->value_size) * TILE_WORDS / LANES;
    if (is_direct(rows))
        return vectors / MEASURED_PER_FETCH + vectors / USED_PER_FETCH;
    size_t most = (size_t)MIN(rows, BLOCK_ROWS);
    int passes = ceil_div(rows, BLOCK_ROWS), each = (int)fetches_per_steps(most);
    return vectors / MEASURED_PER_FETCH + vectors / ROUNDED_PER_FETCH +
           vectors * passes * each / (int)block_vectors(most) / STEPS;
}

INLINE void multiply_columns(const size_t rows, const struct multiplication *m) {
    const size_t widest = block_vectors(rows), rest = MIN(widest, STRIP / LANES);
    size_t column = 0;
    for (; column + widest * LANES <= m->columns; column += widest * LANES)
        multiply_block(rows, widest, m, column);
    for (; rest < widest && column < m->columns; column += STRIP)
        multiply_block(rows, rest, m, column);
}

#define MULTIPLIER(rows)                                                                                               \
    static void multiply_##rows(const struct multiplication *m) {                                                      \
        multiply_columns(rows, m);                                                                                     \
    }
MULTIPLIER(1)
MULTIPLIER(2)
MULTIPLIER(3)
MULTIPLIER(4)
MULTIPLIER(5)
MULTIPLIER(6)

static void multiply_directly(size_t rows, const struct multiplication *m) {
    ints totals[MAX_HEAD_SIZE / LANES][DIRECT_ROWS];
    struct direct_product product = {.rows = rows, .totals = totals};
    for (size_t r = 0; r < DIRECT_ROWS; r++)
        product.left[r] = m->left + MIN(r, rows - 1) * m->depth;
    (m->keep ? ISA(multiply_values) : ISA(multiply_keys))(m->tile, &product);
    const struct multiplication copy = *m;
    for (size_t r = 0; r < rows; r++)
        for (size_t column = 0; column < copy.columns; column += LANES)
            store_total(&copy, copy.keep, r, column, totals[column / LANES][r]);
}

// Moves `m` along the rows.
INLINE void multiply(size_t rows, struct multiplication *m) {
    static __typeof__(multiply_1) *const multipliers[BLOCK_ROWS] = {multiply_1, multiply_2, multiply_3,
                                                                    multiply_4, multiply_5, multiply_6};
    if (m->tile->direct) {
        multiply_directly(rows, m);
        return;
    }
    for (size_t count; rows > 0; rows -= count) {
        count = rows > BLOCK_ROWS ? (rows + 1) / 2 : rows;
        multipliers[count - 1](m);
        m->out += count * m->out_stride;
        m->left += count * m->depth;
        m->row_units += count;
        m->keep = m->keep ? m->keep + count : NULL;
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

// The softmax of a group of rows on one tile.
struct weighing {
    float scores[GROUP_ROWS][TILE]; // and later their weights, times the values' units
    uint32_t codes[GROUP_ROWS][TILE_WORDS];
    words lanes[GROUP_ROWS]; // a vector for each row, to be folded into one number
    float tops[ROW_SLOTS], keep[ROW_SLOTS], factors[ROW_SLOTS], units[ROW_SLOTS];
};

// Folds the vector of each of LANES rows. Lanes past the last row repeat it.
INLINE floats fold_rows(const struct weighing *w, size_t first, size_t rows, enum fold fold) {
    words lanes[LANES];
    FOR_EACH (i, LANES)
        lanes[i] = w->lanes[MIN(first + MIN(i, GROUP_ROWS - 1), rows - 1)];
    return (floats)fold_across(lanes, fold);
}

// Moves each top up to the row's highest score, and notes what that does to the earlier weights.
INLINE void raise_tops(struct weighing *w, const struct row_group *group, size_t rows) {
    for (size_t r = 0; r < rows; r++) {
        if (group->masks[r])
            apply_mask(w->scores[r], group->masks[r]);
        floats high = load(w->scores[r]);
        FOR_EACH (i, TILE / LANES - 1)
            high = larger(high, load(w->scores[r] + (i + 1) * LANES));
        w->lanes[r] = (words)high;
    }
    for (size_t first = 0; first < rows; first += LANES) {
        floats old = load(w->tops + first), top = larger(fold_rows(w, first, rows, LARGEST_FLOAT), old);
        store(w->tops + first, top);
        store(w->keep + first, power_of_two(old - top));
    }
}

// A masked cell's weight is zero, but its unit may be NaN.
INLINE void weigh_row(struct weighing *w, size_t r, struct softmax *softmax, const float *units, const bool masked) {
    floats top = splat(w->tops[r]), total = load(softmax->total) * w->keep[r], squares = splat(0);
    FOR_EACH (i, TILE / LANES) {
        floats scores = load(w->scores[r] + i * LANES), weights = power_of_two(scores - top);
        total += weights;
        weights *= load(units + i * LANES);
        if (masked)
            weights = choose(scores == -INFINITY, splat(0), weights);
        squares = fma_lanes(weights, weights, squares);
        store(w->scores[r] + i * LANES, weights);
    }
    store(softmax->total, total);
    softmax->top[0] = top[0];
    w->lanes[r] = (words)squares;
}

// The codes of a row get a fixed length as a vector. That bounds their sum, and is fine for flat and peaked rows alike.
INLINE void round_weights(struct weighing *w, size_t rows) {
    const float length = SUM_LIMIT / 8.0F - 8, least_square = 1e-35F; // 8 is the root of TILE; squares may underflow
    for (size_t first = 0; first < rows; first += LANES) {
        floats root = square_root(fold_rows(w, first, rows, SUM_OF_FLOATS) + least_square);
        store(w->factors + first, length / root);
        store(w->units + first, root * (1 / length));
    }
    for (size_t r = 0; r < rows; r++) {
        floats factor = splat(w->factors[r]);
        FOR_EACH (i, TILE_WORDS / LANES) {
            const float *low = w->scores[r] + i * LANES / STRIP * RUN + i * LANES % STRIP;
            store(w->codes[r] + i * LANES, (floats)round_pair(load(low), factor, load(low + STRIP), factor));
        }
    }
}

void ISA(tile_attend)(struct tile *tile, const struct row_group *group) {
    const struct attention *attention = tile->attention;
    const size_t rows = (size_t)group->count, size = softmax_size(attention);
    _Alignas(CACHE_LINE) struct weighing w;
    memset(w.tops, 0, sizeof w.tops);
    for (size_t r = 0; r < rows; r++)
        w.tops[r] = ((struct softmax *)(group->softmaxes + r * size))->top[0];
    multiply(rows, &(struct multiplication){.out = (float *)w.scores,
                                            .out_stride = TILE,
                                            .left = group->queries,
                                            .row_units = group->query_units,
                                            .right = tile->keys,
                                            .column_units = tile->key_units,
                                            .depth = key_words(attention),
                                            .height = key_words(attention),
                                            .columns = TILE,
                                            .tile = tile});
    if (attention->softcap != 0)
        apply_softcap((float *)w.scores, rows * TILE, attention->softcap);
    raise_tops(&w, group, rows);
    for (size_t r = 0; r < rows; r++) {
        struct softmax *softmax = (struct softmax *)(group->softmaxes + r * size);
        if (group->masks[r])
            weigh_row(&w, r, softmax, tile->value_units, true);
        else
            weigh_row(&w, r, softmax, tile->value_units, false);
    }
    round_weights(&w, rows);
    multiply(rows, &(struct multiplication){.out = ((struct softmax *)group->softmaxes)->sum,
                                            .out_stride = size / sizeof(float),
                                            .keep = w.keep,
                                            .left = (uint32_t *)w.codes,
                                            .row_units = w.units,
                                            .right = tile->values,
                                            .depth = TILE_WORDS,
                                            .height = VALUE_HEIGHT,
                                            .columns = (size_t)attention->value_size,
                                            .tile = tile});
}
