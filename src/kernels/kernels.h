// CPU kernels on plain arrays. Each is written once, in isa/, and built for every instruction set.
// A kernel is called by all workers of a team at once. The sums that make one output never depend on the number of
// workers, or on what else is in the batch. Strides are in bytes.
#pragma once

#include "kernels/formats.h"
#include "kernels/team.h"

#include <stdint.h>

// Rows of numbers, indexed by token (or cache cell), head and sequence (or stream).
struct rows {
    const void *data;
    size_t token_stride, head_stride, sequence_stride;
};

static inline const void *row_at(const struct rows *rows, int token, int head, int sequence) {
    return (const char *)rows->data + (size_t)token * rows->token_stride + (size_t)head * rows->head_stride +
           (size_t)sequence * rows->sequence_stride;
}

// out = softmax(scale * query . keys + mask) . values. A cell whose mask is minus infinity may hold any bytes.
struct attention {
    int streams, tokens, heads, kv_heads, cells, key_size, value_size;
    enum format key_format, value_format;
    struct rows queries, keys, values;
    struct rows mask;    // f16, one row of `cells` for each token
    bool mask_unchanged; // the team's last attention had this very mask
    const float *sinks;  // for each head, the score of a cell that has no value; or NULL
    float scale;
    float softcap; // unless 0, a score s becomes softcap * tanh(s / softcap)
    float *out;    // [stream][token][head][value_size]
};

// out = weights . input, for each token and each expert that it chose. Inputs are rounded to 8 or 16 bits first if the
// weights are quantized.
struct product {
    enum format format;
    int rows, columns, tokens;
    const void *weights; // [expert][row][column]
    int experts, chosen; // both 1 for a plain matrix
    struct rows choices; // int32, `chosen` for each token; no data for a plain matrix
    struct rows inputs;  // the head is the choice; its stride is 0 if all of a token's experts read the same input
    float *out;          // [token][choice][row]
};

struct kernel_set {
    const char *name;
    void (*attend)(const struct attention *attention, struct worker *worker);
    void (*multiply)(const struct product *product, struct worker *worker);
};

// The builds that this CPU can run, fastest first; NULL past the last.
const struct kernel_set *kernel_set_at(int index);

// Whether the kernels cover these formats and sizes.
bool attention_is_covered(const struct attention *attention);
bool product_is_covered(enum format format, int64_t columns);

enum {
    ATTENTION_TILE = 64, // cells handled at once; the engine pads its caches to multiples of 256
    HEAD_STEP = 16,      // the widest vector, of which head sizes are multiples
    MAX_HEAD_SIZE = 1024,
    PRODUCT_STEP = 32, // the smallest quantized block, of which row lengths are multiples
};
