// How an image stands in a list of tokens: as a run of negative ids, one for each cell that it takes in the KV cache.
// The run spells the image's name and shape, so whatever compares or hashes tokens needs to know nothing of images.
// A run is indivisible: no request may resume inside one.
#pragma once

#include <stdbool.h>

#include "base/tokens.h"

enum {
    CELLS_NAME_BYTES = 32,
    CELLS_HEAD = 6, // the first cells of a run, which hold 160 bits of its name; no run is shorter
    CELLS_COLUMNS_MAX = (1 << 14) - 1,
};

// Whether the token is a cell of an image. No cell is -1.
static inline bool token_is_cell(token_id token) {
    return token >> 30 == -2;
}

// `columns` is the width of the grid that the cells share one position in, or 0 if each has a position of its own.
void cells_append(struct tokens *tokens, const uint8_t name[CELLS_NAME_BYTES], int count, int columns);

// These read the head of a run.
int cells_columns(const token_id *run);
uint32_t cells_stamp(const token_id *run); // never 0, and independent of the run's first cells
bool cells_same_image(const token_id *run, const token_id *other);

// Whether an image goes on after the first `count` tokens.
bool cells_inside(const token_id *ids, int count);

// `count`, or the start of the image that it lies inside.
int cells_whole(const token_id *ids, int count);

// The first cell in [from, count), or `count`.
int cells_next(const token_id *ids, int from, int count);

// The end of the run that the cell at `at` belongs to, or `count` if that comes first.
int cells_end(const token_id *ids, int at, int count);
