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

// The f16 scales with which the blocks of LANES rows start.
INLINE floats scales_across(const char *block, size_t stride) {
    words header[4];
    load_across(header, block, stride);
    return low_halves(header[0]);
}

// Codes 0 to 15, or 16 to 31, of a block of Q8_0 or Q4_0 in each of LANES rows.
INLINE void codes_across(enum format format, floats out[16], const char *block, size_t stride, size_t first) {
    words bytes[4];
    load_across(bytes, block + 2 + (format == FORMAT_Q8_0 ? first : 0), stride);
    UNROLLED
    for (size_t i = 0; i < 16; i++) {
        if (format == FORMAT_Q8_0)
            out[i] = to_floats((ints)(bytes[i / 4] << (24 - i % 4 * 8)) >> 24);
        else
            out[i] = to_floats((ints)(bytes[i / 4] >> (i % 4 * 8 + first / 4) & 15) - 8);
    }
}
