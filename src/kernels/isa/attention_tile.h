// Attention over one tile of cells of one KV head. A row is one token's query for one of the heads that share it.
// Both products are sums of 16-bit integers, which x86 makes twice as fast as sums of floats. Each query, key and value
// is rounded by itself, and so are a row's weights for one tile, so a row's sums are the same however many rows there
// are. Scores are kept in units of log 2.
#pragma once

#include "kernels/isa/set.h"

enum {
    TILE = ATTENTION_TILE,
    GROUP_ROWS = 12, // share the steps across lanes that a softmax needs
    DIRECT_ROWS = 4, // up to here, keeping a tile's codes is not worth it
    HALF_MINUS_INFINITY = 0xfc00,
    // A word holds two codes: of each run of RUN numbers, the nth and the one STRIP later.
    STRIP = HEAD_STEP,
    RUN = 2 * STRIP,
    TILE_WORDS = TILE / 2,
    VALUE_HEIGHT = TILE_WORDS + 1, // one spare line keeps the strips of a value out of one cache set
    // Keys and values have codes up to CELL_LIMIT. The sizes of the codes that they meet add up to at most SUM_LIMIT,
    // so 32 bits hold every sum. Both sides are then about as fine as f16.
    CELL_LIMIT = (1 << 13) - 2,
    SUM_LIMIT = 1 << 18,
};

// Lower than any score, yet finite, so that a row that has seen nothing needs no special case.
#define NO_SCORE (-1e30F)

// A softmax in progress: the weights are relative to 2^top.
struct softmax {
    float total[HEAD_STEP]; // the first LANES add up to the sum of the weights
    float top[HEAD_STEP];   // only the first is used; the rest keeps `sum` aligned
    float sum[];            // of the weighted values
};

// Keys and values to fetch while computing. Each call of fetch_some moves on by a step, at most about a cache line.
struct lookahead {
    const char *keys, *values;
    size_t key_step, value_step;
};

// The keys or the values of a tile.
struct cells {
    const char *first;
    size_t stride, size;
    // What turns a cell's numbers into codes: one float, or for each quantized block a ratio in both halves of a word.
    uint32_t (*factors)[TILE];
};

// A unit is what a code of 1 stands for. It is NaN for a cell that holds anything but finite numbers.
struct tile {
    _Alignas(CACHE_LINE) float key_units[TILE];
    float value_units[TILE];
    const struct attention *attention;
    struct cells key_cells, value_cells;
    bool direct;      // the codes are used as they are made, and not kept in the next two
    uint32_t *keys;   // [strip of cells][word of components][cell]
    uint32_t *values; // [strip of components][word of cells][component]
    struct lookahead ahead;
};

// Up to GROUP_ROWS consecutive rows.
struct row_group {
    int count;
    const uint32_t *queries;
    const float *query_units;
    char *softmaxes;
    const uint16_t *masks[GROUP_ROWS]; // this tile's part; NULL if it is all zero
};

// With narrower vectors, the extra loads of a direct product cost more than it saves.
INLINE bool is_direct(int rows) {
    return LANES == STRIP && rows <= DIRECT_ROWS;
}

INLINE size_t key_words(const struct attention *attention) {
    return (size_t)ceil_div(attention->key_size, RUN) * STRIP;
}

INLINE size_t softmax_size(const struct attention *attention) {
    return sizeof(struct softmax) + (size_t)attention->value_size * sizeof(float);
}

INLINE struct softmax *softmax_at(const struct attention *attention, char *first, size_t index) {
    return (struct softmax *)(first + index * softmax_size(attention));
}

// Where a column starts, in strips of `height` lines.
INLINE size_t strip_offset(size_t column, size_t height) {
    return column / STRIP * height * STRIP + column % STRIP;
}

// The codes of two products, as words.
INLINE words round_pair(floats low, floats low_factor, floats high, floats high_factor) {
    const floats shifter = splat(0x1.8p23F); // adding it leaves the nearest integer in the low bits
    return join_halves((words)fma_lanes(low, low_factor, shifter), (words)fma_lanes(high, high_factor, shifter) << 16);
}

// Called every few cycles, so that memory is busy all through the arithmetic. Loops work on a copy of the lookahead.
INLINE void fetch_some(struct lookahead *ahead) {
    prefetch_stream(ahead->keys);
    prefetch_stream(ahead->values);
    ahead->keys = next_row(ahead->keys, ahead->key_step);
    ahead->values = next_row(ahead->values, ahead->value_step);
}

// How many vectors of codes are measured, rounded, or used directly for each call of fetch_some.
enum {
    MEASURED_PER_FETCH = 8 * STRIP / LANES,
    ROUNDED_PER_FETCH = 4 * STRIP / LANES,
    USED_PER_FETCH = 2 * STRIP / LANES
};

// The left side of a direct product, and its sums. Spare rows repeat the last.
struct direct_product {
    size_t rows;
    const uint32_t *left[DIRECT_ROWS];
    ints (*totals)[DIRECT_ROWS]; // for each LANES columns
};

// Writes key_words() words and returns their unit, which includes the attention's scale.
float ISA(round_query)(const struct attention *attention, uint32_t *out, const float *query);
// Prepares the tile that starts at `cell` for this many rows.
void ISA(tile_load)(struct tile *tile, int cell, int head, int stream, int rows);
void ISA(multiply_keys)(struct tile *tile, const struct direct_product *product);
void ISA(multiply_values)(struct tile *tile, const struct direct_product *product);
void ISA(tile_attend)(struct tile *tile, const struct row_group *group);
// About how often the work on one tile with this many rows calls fetch_some.
int ISA(tile_fetches)(const struct attention *attention, int rows);
