// The number formats that the kernels read, in the byte layouts of GGUF files.
#pragma once

#include <stddef.h>

enum format {
    FORMAT_F32,
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_Q8_0, // f16 scale, 32 signed bytes
    FORMAT_Q4_0, // f16 scale, 16 bytes; low nibbles are values 0-15, high ones 16-31; zero is 8
    FORMAT_Q5_0, // f16 scale, 32 fifth bits, then nibbles as in Q4_0; zero is 16
    FORMAT_Q4_K, // f16 scale, f16 scale of minimums, 12 bytes of 6-bit scales and minimums, 128 bytes of nibbles
    FORMAT_Q5_K, // as Q4_K, with 32 bytes of fifth bits before the nibbles
    FORMAT_Q6_K, // 128 bytes of nibbles, 64 of bit pairs, 16 signed scales, f16 scale; zero is 32
    FORMAT_COUNT,
};

struct format_layout {
    const char *name;
    int block_values, block_bytes;
};

static inline struct format_layout format_layout(enum format format) {
    static const struct format_layout layouts[FORMAT_COUNT] = {
        [FORMAT_F32] = {"F32", 1, 4},       [FORMAT_F16] = {"F16", 1, 2},       [FORMAT_BF16] = {"BF16", 1, 2},
        [FORMAT_Q8_0] = {"Q8_0", 32, 34},   [FORMAT_Q4_0] = {"Q4_0", 32, 18},   [FORMAT_Q5_0] = {"Q5_0", 32, 22},
        [FORMAT_Q4_K] = {"Q4_K", 256, 144}, [FORMAT_Q5_K] = {"Q5_K", 256, 176}, [FORMAT_Q6_K] = {"Q6_K", 256, 210},
    };
    return layouts[format];
}

// The size of `values` numbers, which fill whole blocks.
static inline size_t format_bytes(enum format format, int values) {
    return (size_t)(values / format_layout(format).block_values) * (size_t)format_layout(format).block_bytes;
}
