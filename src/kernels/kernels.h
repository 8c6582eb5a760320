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
// The factors of both products are rounded to 16-bit integers.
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

// A head's state has a row of `key_size` for each of its `value_size` outputs. For each token, with r a row and v its
// value:
//   Gated DeltaNet  r *= exp(log_decay);         r += rate * (v - r . key) * key;  out = r . query / sqrt(key_size)
//   Mamba-2         r *= exp(log_decay * time);  r += time * v * key;              out = r . query
// where time is softplus(rate). DeltaNet's heads take turns at the key heads; in Mamba-2 neighbours share one.
struct recurrence {
    enum { RECURRENCE_DELTA, RECURRENCE_MAMBA } kind;
    int sequences, tokens, heads, key_heads, key_size, value_size;
    int snapshots; // how many of the last tokens have their state kept
    struct rows queries, keys, values, log_decays, rates;
    const float *states;    // [slot][head][row][key_size]
    const int32_t *slots;   // where each sequence's state is; NULL if they are in order
    float *new_states;      // [tokens before the last][sequence][head][row][key_size]
    size_t snapshot_floats; // from one token's new states to the next's; a sequence's may lie where its old one does
    float *out;             // [sequence][token][head][value_size]
};

// Appends each channel's new tokens to its history.
struct series_join {
    int sequences, tokens, channels, kept;
    const float *history; // [sequence][channel][kept]
    struct rows news;     // of `channels`
    float *out;           // [sequence][channel][kept + tokens]
};

struct convolution {
    int sequences, tokens, channels, taps;
    const float *series;  // [sequence][channel][taps - 1 + tokens]
    const float *weights; // [channel][tap]
    float *out;           // [sequence][token][channel]
};

struct kernel_set {
    const char *name;
    void (*attend)(const struct attention *attention, struct worker *worker);
    void (*multiply)(const struct product *product, struct worker *worker);
    void (*recur)(const struct recurrence *recurrence, struct worker *worker);
    void (*join_series)(const struct series_join *join, struct worker *worker);
    void (*convolve)(const struct convolution *convolution, struct worker *worker);

    // For measuring the machine's limits. The first three return how many operations they did.
    double (*spin_floats)(size_t rounds);
    double (*spin_shorts)(size_t rounds);
    double (*spin_bytes)(size_t rounds);
    void (*read_memory)(const char *first, size_t size);
};

// The builds that this CPU can run, fastest first; NULL past the last.
const struct kernel_set *kernel_set_at(int index);

// Whether the kernels cover these formats and sizes.
bool attention_is_covered(const struct attention *attention);
bool product_is_covered(enum format format, int64_t columns);
bool recurrence_is_covered(const struct recurrence *recurrence);

enum {
    ATTENTION_TILE = 64, // cells handled at once; the engine pads its caches to multiples of 256
    HEAD_STEP = 16,      // the widest vector, of which head sizes are multiples
    MAX_HEAD_SIZE = 1024,
    PRODUCT_STEP = 32,         // the smallest quantized block, of which row lengths are multiples
    RECURRENCE_ROWS = 4,       // of a state, updated together; value sizes are multiples
    CONVOLUTION_CHANNELS = 16, // the widest vector, of which channel counts are multiples
    MAX_TAPS = 8,              // models use 3 or 4
};
