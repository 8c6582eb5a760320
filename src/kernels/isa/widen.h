// Reads the formats of a KV cache as floats.
#pragma once

#include "kernels/formats.h"
#include "kernels/isa/vector.h"

// The LANES numbers of `row` from index `first`, a multiple of LANES.
INLINE floats widen(enum format format, const char *row, size_t first) {
    const char *block = row + first / 32 * (size_t)format_layout(format).block_bytes;
    switch (format) {
    case FORMAT_F16:
        return load_halves(row + 2 * first);
    case FORMAT_BF16:
        return (floats)(load_shorts(row + 2 * first) << 16);
    case FORMAT_Q8_0:
        return to_floats(load_bytes(block + 2 + first % 32)) * load_half(block);
    case FORMAT_Q4_0:
        return to_floats((load_bytes(block + 2 + first % 16) >> (int)(first % 32 / 4 & 4) & 15) - 8) * load_half(block);
    default:
        return load(row + 4 * first);
    }
}

// Eight consecutive numbers from each of LANES rows of F32, F16 or BF16, as eight vectors in which a lane is a row.
INLINE void widen_across(enum format format, floats out[8], const char *first, size_t stride) {
    words packed[4];
    if (format == FORMAT_F16) {
        load_halves_across(out, first, stride);
    } else if (format == FORMAT_BF16) {
        load_across(packed, first, stride);
        UNROLLED
        for (size_t i = 0; i < 8; i++)
            out[i] = (floats)(i % 2 ? packed[i / 2] & 0xffff0000 : packed[i / 2] << 16);
    } else {
        UNROLLED
        for (size_t i = 0; i < 8; i++) {
            if (i % 4 == 0)
                load_across(packed, first + 4 * i, stride);
            out[i] = (floats)packed[i % 4];
        }
    }
}
