// Attention over one tile of cells of one KV head. A row is one token's query for one of the heads that share it.
// Cells lie along the lanes for the scores, and a value's components for the weighted sum, so rows never mix and a
// row's sums are the same however many rows there are. Scores are kept in units of log 2.
#pragma once

#include "kernels/isa/set.h"

enum {
    TILE = ATTENTION_TILE,
    GROUP_ROWS = 6,          // times two vectors: all the sums that 16 registers hold
    VALUE_HEIGHT = TILE + 1, // one spare row keeps the strips of a value out of one cache set
    HALF_MINUS_INFINITY = 0xfc00,
};

// Lower than any score, yet finite, so that a row that has seen nothing needs no special case.
#define NO_SCORE (-1e30F)

// A softmax in progress: the weights are relative to 2^top.
struct softmax {
    float total[HEAD_STEP]; // the first LANES add up to the sum of the weights
    float top[HEAD_STEP];   // only the first is used; the rest keeps `sum` aligned
    float sum[];            // of the weighted values
};

// Memory to fetch while computing: `lines` cache lines at each call of fetch_some, in rows of `width` bytes.
struct lookahead {
    const char *row;
    size_t at, width, stride;
    int rows_left, lines;
};

// The right side of a product. A row is cut into cache lines, which lie `line_stride` bytes apart.
struct matrix {
    const char *data;
    size_t row_stride, line_stride;
    bool halves; // f16 rather than floats
};

struct tile {
    const struct attention *attention;
    float *key_scratch, *value_scratch;
    struct matrix keys;   // [component][cell]
    struct matrix values; // [cell][component]
    bool values_are_finite;
    struct lookahead next_keys, next_values;
};

// Who sees a tile.
struct audience {
    int rows;    // of one KV head
    bool masked; // whether one of them sees only a part
};

// Up to GROUP_ROWS consecutive rows.
struct row_group {
    int count;
    const float *queries; // scaled
    char *softmaxes;
    const uint16_t *masks[GROUP_ROWS]; // this tile's part; NULL if it is all zero
};

INLINE size_t softmax_size(const struct attention *attention) {
    return sizeof(struct softmax) + (size_t)attention->value_size * sizeof(float);
}

INLINE struct softmax *softmax_at(const struct attention *attention, char *first, size_t index) {
    return (struct softmax *)(first + index * softmax_size(attention));
}

// About how often the work on one tile with this many rows stops to prefetch.
int ISA(tile_fetches)(const struct attention *attention, int rows);
// Prepares the keys and values of the tile that starts at `cell`.
void ISA(tile_load)(struct tile *tile, int cell, int head, int stream, struct audience audience);
void ISA(tile_attend)(struct tile *tile, const struct row_group *group);
