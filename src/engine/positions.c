#include "engine/positions.h"

#include <stdlib.h>

#include "base/memory.h"

// The last image that starts by `at`, which is a position or an index; or NULL.
static const struct placed_image *image_by(const struct positions *positions, int at, bool is_position) {
    size_t low = 0;
    for (size_t high = positions ? positions->count : 0; low < high;) {
        size_t middle = (low + high) / 2;
        const struct placed_image *image = &positions->images[middle];
        if ((is_position ? image->position : image->first) <= at)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &positions->images[low - 1] : NULL;
}

static int position_after(const struct placed_image *image) {
    return image->position + (image->columns ? MAX(image->columns, image->count / image->columns) : image->count);
}

void positions_append(struct positions *positions, int length, const token_id *tokens, int count) {
    for (int at = 0, end = 0; (at = cells_next(tokens, end, count)) < count;) {
        end = cells_end(tokens, at, count);
        if (positions->count == 0 || positions->images[positions->count - 1].whole) {
            // Only a forged slot file has a run without a head, and its restore then fails.
            bool headed = end - at >= CELLS_HEAD;
            struct placed_image image = {
                .first = length + at,
                .position = positions_place(positions, length + at).position,
                .columns = headed ? cells_columns(tokens + at) : 0,
                .stamp = headed ? cells_stamp(tokens + at) : 1,
            };
            positions->images = alloc_grow(positions->images, &positions->capacity, positions->count + 1, sizeof image);
            positions->images[positions->count++] = image;
        }
        struct placed_image *image = &positions->images[positions->count - 1];
        image->count += end - at;
        image->whole = !cells_inside(tokens, end);
    }
}

void positions_cut(struct positions *positions, int length) {
    while (positions->count && positions->images[positions->count - 1].first >= length)
        positions->count--;
    struct placed_image *last = positions->count ? &positions->images[positions->count - 1] : NULL;
    if (last && length < last->first + last->count) {
        last->count = length - last->first;
        last->whole = false;
    }
}

void positions_free(struct positions *positions) {
    free(positions->images);
    *positions = (struct positions){0};
}

struct cell_place positions_place(const struct positions *positions, int index) {
    const struct placed_image *image = image_by(positions, index, false);
    int offset = image ? index - image->first : 0, position = index;
    if (image && offset >= image->count)
        position = position_after(image) + offset - image->count;
    else if (image && !image->columns)
        position = image->position + offset;
    else if (image)
        return (struct cell_place){image->position, image->position + offset % image->columns,
                                   image->position + offset / image->columns};
    return (struct cell_place){position, position, position};
}

int positions_index(const struct positions *positions, struct cell_place place) {
    const struct placed_image *image = image_by(positions, place.position, true);
    if (!image)
        return place.position;
    if (place.position >= position_after(image))
        return image->first + image->count + place.position - position_after(image);
    if (!image->columns)
        return image->first + place.position - image->position;
    int64_t column = (int64_t)place.x - image->position, row = (int64_t)place.y - image->position;
    bool inside = 0 <= column && column < image->columns && 0 <= row && row * image->columns + column < image->count;
    return inside ? image->first + (int)(row * image->columns + column) : -1;
}

uint32_t positions_stamp(const struct positions *positions, int index) {
    const struct placed_image *image = image_by(positions, index, false);
    return image && index < image->first + image->count ? image->stamp : 0;
}
