// From the top, a cell has the bits 1 and 0, a bit that marks the last of its run, and 29 bits of payload.
// Only the head has a payload: bits of the name, and in the low bits of the second cell the columns.
#include "base/cells.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"

enum { LAST = 1 << 29, PAYLOAD = LAST - 1 };

void cells_append(struct tokens *tokens, const uint8_t name[CELLS_NAME_BYTES], int count, int columns) {
    assert(count >= CELLS_HEAD && 0 <= columns && columns <= CELLS_COLUMNS_MAX);
    int32_t head[CELLS_HEAD];
    memcpy(head, name, sizeof head);
    head[1] = (head[1] & ~CELLS_COLUMNS_MAX) | columns;
    for (int i = 0; i < count; i++) {
        token_id cell = INT32_MIN | (i == count - 1 ? LAST : 0) | (i < CELLS_HEAD ? head[i] & PAYLOAD : 0);
        tokens_append(tokens, &cell, 1);
    }
}

int cells_columns(const token_id *run) {
    return run[1] & CELLS_COLUMNS_MAX;
}

uint32_t cells_stamp(const token_id *run) {
    return (uint32_t)run[CELLS_HEAD - 1] ^ (uint32_t)run[CELLS_HEAD - 2] << 3 >> 1;
}

bool cells_same_image(const token_id *run, const token_id *other) {
    return memcmp(run, other, CELLS_HEAD * sizeof *run) == 0;
}

bool cells_inside(const token_id *ids, int count) {
    return count > 0 && token_is_cell(ids[count - 1]) && !(ids[count - 1] & LAST);
}

int cells_whole(const token_id *ids, int count) {
    while (cells_inside(ids, count))
        count--;
    return count;
}

int cells_next(const token_id *ids, int from, int count) {
    while (from < count && !token_is_cell(ids[from]))
        from++;
    return MIN(from, count);
}

int cells_end(const token_id *ids, int at, int count) {
    do
        at++;
    while (at < count && cells_inside(ids, at));
    return at;
}
