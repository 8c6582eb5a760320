// Where a slot's cells lie for libllama. Everywhere else a cell is known by its index among the slot's tokens.
// With M-RoPE the two part ways: all cells of an image share one position, differ in x and y, and take up only as many
// positions as the image's longer side. Each function accepts NULL, for a slot that has only text.
#pragma once

#include "base/cells.h"

struct placed_image {
    int first, count; // its cells so far
    int position;     // of the first
    int columns;      // 0 if each cell has a position of its own
    uint32_t stamp;
    bool whole;
};

// A zeroed one has no images.
struct positions {
    struct placed_image *images; // owned; ascending
    size_t count, capacity;
};

struct cell_place {
    int position, x, y;
};

// Notes the tokens that follow the first `length`. An image's first piece must hold its head.
void positions_append(struct positions *positions, int length, const token_id *tokens, int count);
void positions_cut(struct positions *positions, int length);
void positions_free(struct positions *positions);

// `index` may lie past the last image, where only text follows.
struct cell_place positions_place(const struct positions *positions, int index);

// The reverse, or -1. It reads x and y only within a grid.
int positions_index(const struct positions *positions, struct cell_place place);

// The stamp of the image that the cell belongs to, or 0 for text.
uint32_t positions_stamp(const struct positions *positions, int index);
