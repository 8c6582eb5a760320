#include "engine/state_section.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    CELL_BYTES = 12,
    HEADER_BYTES = 8,
    LAYERS_MAX = 1024, // twice libllama's own limit; it stops a wrong guess from allocating much
};

static const char *take(struct text *bytes, size_t size) {
    if (size > bytes->size)
        return NULL;
    const char *start = bytes->data;
    *bytes = text_slice(*bytes, size, bytes->size);
    return start;
}

static uint32_t load_u32(const void *bytes) {
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

static bool take_u32(struct text *bytes, uint32_t *value) {
    const char *start = take(bytes, sizeof *value);
    *value = start ? load_u32(start) : 0;
    return start;
}

// Passes the empty streams, and the count of the first that is not. Leaves `*cells` 0 if all are empty.
static bool enter_stream(struct text *bytes, uint32_t *streams_left, uint32_t *cells) {
    for (*cells = 0; *cells == 0 && *streams_left > 0; --*streams_left)
        if (!take_u32(bytes, cells))
            return false;
    return true;
}

static bool leave_streams(struct text *bytes, uint32_t streams_left) {
    uint32_t cells;
    return enter_stream(bytes, &streams_left, &cells) && cells == 0;
}

static bool learn_block(struct section_block *block, bool transposed, struct text *bytes, size_t cells) {
    const char *header = take(bytes, BLOCK_HEADER_BYTES);
    if (!header)
        return false;
    memcpy(block->header, header, BLOCK_HEADER_BYTES);
    uint64_t row_bytes;
    memcpy(&row_bytes, header + 4, sizeof row_bytes);
    block->element_bytes = transposed ? load_u32(header + 4) : 0;
    block->row_bytes = transposed ? block->element_bytes * load_u32(header + 8) : row_bytes;
    return block->row_bytes <= bytes->size && take(bytes, block->row_bytes * cells);
}

bool section_learn(struct section_format *format, struct section_variant variant, struct text *bytes, int cells) {
    section_format_free(format);
    format->cell_bytes = format->row_bytes = CELL_BYTES + variant.cell_extra;
    format->header_bytes = HEADER_BYTES + variant.header_extra;
    uint32_t found;
    if (!take_u32(bytes, &format->streams))
        return false;
    uint32_t streams_left = format->streams;
    if (!enter_stream(bytes, &streams_left, &found) || found != (uint32_t)cells)
        return false;
    for (int i = 0; i < cells; i++) {
        const char *cell = take(bytes, format->cell_bytes);
        if (!cell || load_u32(cell) != (uint32_t)i || load_u32(cell + 4) != 1)
            return false;
    }
    const char *header = take(bytes, format->header_bytes);
    if (!header || load_u32(header) > 1 || load_u32(header + 4) > LAYERS_MAX)
        return false;
    memcpy(format->header, header, format->header_bytes);
    size_t layers = load_u32(header + 4);
    format->block_count = layers * (variant.has_values ? 2 : 1);
    format->blocks = alloc_zeroed(format->block_count, sizeof *format->blocks);
    for (size_t i = 0; i < format->block_count; i++) {
        if (!learn_block(&format->blocks[i], i >= layers && load_u32(header), bytes, found))
            return false;
        format->row_bytes += format->blocks[i].row_bytes;
    }
    format->row_stride = format->row_bytes;
    return leave_streams(bytes, streams_left);
}

static uint8_t *find_row(const struct section_format *format, const struct row_run *runs, size_t count, int position) {
    uint8_t *row = row_runs_find(runs, count, format->row_stride, position);
    return row ? row + format->row_offset : NULL;
}

void section_format_free(struct section_format *format) {
    free(format->blocks);
    *format = (struct section_format){0};
}

// Copies `size` bytes in elements that lie `to_step` and `from_step` apart.
static void copy_spread(uint8_t *to, size_t to_step, const uint8_t *from, size_t from_step, size_t size,
                        size_t element) {
    for (size_t done = 0; done < size; done += element, to += to_step, from += from_step)
        if (element == sizeof(uint16_t)) // the usual size, spelled out so that it is one move
            memcpy(to, from, sizeof(uint16_t));
        else
            memcpy(to, from, element);
}

// Copies one block between libllama's order and our rows. rows[i] is the row of cell i, or NULL to pass it over.
static void copy_block(const struct section_block *block, uint8_t *data, uint8_t *const *rows, size_t cells,
                       size_t offset, bool to_rows) {
    size_t element = block->element_bytes ? block->element_bytes : block->row_bytes;
    for (size_t i = 0; i < cells; i++) {
        if (!rows[i])
            continue;
        if (to_rows)
            copy_spread(rows[i] + offset, element, data + i * element, cells * element, block->row_bytes, element);
        else
            copy_spread(data + i * element, cells * element, rows[i] + offset, element, block->row_bytes, element);
    }
}

static bool take_expected(struct text *bytes, const uint8_t *expected, size_t size) {
    const char *start = take(bytes, size);
    return start && memcmp(start, expected, size) == 0;
}

static bool read_blocks(const struct section_format *format, struct text *bytes, uint8_t *const *rows, size_t cells) {
    if (!take_expected(bytes, format->header, format->header_bytes))
        return false;
    size_t offset = format->cell_bytes;
    for (size_t i = 0; i < format->block_count; offset += format->blocks[i++].row_bytes) {
        const struct section_block *block = &format->blocks[i];
        if (!take_expected(bytes, block->header, BLOCK_HEADER_BYTES))
            return false;
        const char *data = take(bytes, block->row_bytes * cells);
        if (!data)
            return false;
        copy_block(block, (uint8_t *)data, rows, cells, offset, true);
    }
    return true;
}

// A cell with M-RoPE has x and y as its first extra bytes.
static int index_of_cell(const struct section_format *format, const char *cell) {
    bool grid = format->cell_bytes >= CELL_BYTES + 2 * sizeof(int32_t);
    return positions_index(format->positions,
                           (struct cell_place){(int)load_u32(cell), grid ? (int)load_u32(cell + 8) : -1,
                                               grid ? (int)load_u32(cell + 12) : -1});
}

bool section_read(const struct section_format *format, struct text *bytes, const struct row_run *runs, size_t count) {
    uint32_t streams_left;
    uint32_t cells;
    if (!take_u32(bytes, &streams_left) || !enter_stream(bytes, &streams_left, &cells))
        return false;
    const char *cell = take(bytes, cells * format->cell_bytes);
    if (!cell)
        return false;
    long missing = 0;
    for (size_t i = 0; i < count; i++)
        missing += runs[i].count;
    int first = count ? runs[0].first : 0, end = count ? runs[count - 1].first + runs[count - 1].count : 0;
    bool *filled = alloc_zeroed((size_t)(end - first), sizeof *filled), repeated = false;
    uint8_t **rows = alloc_zeroed(cells, sizeof *rows);
    for (size_t i = 0; i < cells; i++, cell += format->cell_bytes) {
        int index = index_of_cell(format, cell);
        rows[i] = find_row(format, runs, count, index);
        if (!rows[i])
            continue;
        // The sequence id is ignored on loading. Replacing it makes a row the same whichever slot computed it.
        size_t kept = format->cell_bytes - sizeof(int32_t);
        memcpy(rows[i], cell, kept);
        memcpy(rows[i] + kept, &(uint32_t){positions_stamp(format->positions, index)}, sizeof(uint32_t));
        repeated |= filled[index - first];
        filled[index - first] = true;
        missing--;
    }
    free(filled);
    bool whole = missing == 0 && !repeated && (cells == 0 || read_blocks(format, bytes, rows, cells));
    free(rows);
    return whole && leave_streams(bytes, streams_left);
}

static void write_stream(const struct section_format *format, uint8_t *const *rows, size_t cells, struct buffer *out) {
    for (size_t i = 0; i < cells; i++)
        buffer_append(out, rows[i], format->cell_bytes);
    buffer_append(out, format->header, format->header_bytes);
    size_t offset = format->cell_bytes;
    for (size_t i = 0; i < format->block_count; offset += format->blocks[i++].row_bytes) {
        const struct section_block *block = &format->blocks[i];
        buffer_append(out, block->header, BLOCK_HEADER_BYTES);
        copy_block(block, (uint8_t *)buffer_extend(out, block->row_bytes * cells), rows, cells, offset, false);
    }
}

bool section_write(const struct section_format *format, const struct row_runs *runs, int first, int end,
                   struct buffer *out) {
    uint32_t cells = (uint32_t)(end - first);
    uint8_t **rows = alloc_zeroed(cells, sizeof *rows);
    bool whole = true;
    for (uint32_t i = 0; whole && i < cells; i++) {
        rows[i] = find_row(format, runs->items, runs->count, first + (int)i);
        whole = rows[i] && load_u32(rows[i] + format->cell_bytes - sizeof(uint32_t)) ==
                               positions_stamp(format->positions, first + (int)i);
    }
    if (whole) {
        // libllama loads the rows from whichever stream has them.
        buffer_append(out, &format->streams, sizeof format->streams);
        buffer_append(out, &cells, sizeof cells);
        if (cells)
            write_stream(format, rows, cells, out);
        size_t empty_streams = (format->streams - 1) * sizeof cells;
        memset(buffer_extend(out, empty_streams), 0, empty_streams);
    }
    free(rows);
    return whole;
}
