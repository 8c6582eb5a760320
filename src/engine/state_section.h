// One attention section of a libllama sequence blob, to and from our rows. In native byte order:
//
//   u32 streams; for each stream: u32 n, and if n > 0:
//     n cells    i32 position, u32 1, extra bytes, i32 sequence
//     header     u32 V is transposed, u32 layers, extra bytes
//     K blocks   i32 type, u64 row size, n rows
//     V blocks   as K, or transposed: i32 type, u32 element size, u32 width, then `width` runs of n elements
//
// libllama lists cells in storage order and layer by layer. Our row is one token's cell followed by its part of every
// block, never transposed, so that any run of tokens is one run of bytes.
//
// In the place of the sequence, the row of an image's cell has the image's stamp. Rows are stored under the tokens up
// to their own, and an image's first cells hold too little of its name to rule out another image's.
#pragma once

#include "base/buffer.h"
#include "engine/positions.h"
#include "engine/snapshot.h"

// What differs between models and libllama versions, and cannot be read from the blob.
struct section_variant {
    size_t cell_extra;
    size_t header_extra;
    bool has_values;
};

enum { SECTION_HEADER_MAX = 16, BLOCK_HEADER_BYTES = 12 };

struct section_block {
    uint8_t header[BLOCK_HEADER_BYTES];
    size_t row_bytes;
    size_t element_bytes; // 0 unless transposed
};

struct section_format {
    uint32_t streams;
    size_t cell_bytes;
    uint8_t header[SECTION_HEADER_MAX];
    size_t header_bytes;
    struct section_block *blocks; // owned
    size_t block_count;
    size_t row_bytes;              // of our row
    size_t row_stride, row_offset; // the size of a stored row, which may hold a drafter's too, and where ours starts

    const struct positions *positions; // borrowed; of the slot whose rows are moving, or NULL
};

// Learns the format from a section of exactly `cells` cells at the start of `bytes`, and moves `bytes` past it.
bool section_learn(struct section_format *format, struct section_variant variant, struct text *bytes, int cells);
void section_format_free(struct section_format *format);

// Fills `runs` from the section at the start of `bytes`, and moves `bytes` past it. Fails if a row is missing or
// repeated.
bool section_read(const struct section_format *format, struct text *bytes, const struct row_run *runs, size_t count);

// Appends a section of the rows [first, end), or fails if `runs` lack one or have another image's.
bool section_write(const struct section_format *format, const struct row_runs *runs, int first, int end,
                   struct buffer *out);
