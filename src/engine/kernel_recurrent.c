// The rules for the nodes of recurrent layers: the two kinds of step, and the convolution with its input.
// Engines differ in how they make the steps' nodes, so the examples go by each function's type.
#include "base/memory.h"
#include "engine/kernel_in_place.h"

typedef struct ggml_tensor *tensor;

// Whether the first `count` sources exist, are F32 and have contiguous rows.
static bool sources_are_floats(const struct ggml_tensor *node, int count) {
    for (int i = 0; i < count; i++)
        if (!node->src[i] || node->src[i]->type != GGML_TYPE_F32 || node->src[i]->nb[0] != sizeof(float))
            return false;
    return true;
}

static bool has_shape(const struct ggml_tensor *t, int64_t a, int64_t b, int64_t c, int64_t d) {
    return t->ne[0] == a && t->ne[1] == b && t->ne[2] == c && t->ne[3] == d;
}

static struct rows by_head(const struct ggml_tensor *t) {
    return (struct rows){t->data, t->nb[2], t->nb[1], t->nb[3]};
}

// A step's node holds the outputs, then one state or more. Engines that keep several say how many in the parameters.
static struct recurrence describe_step(const struct ggml_tensor *node, const union node_params *params,
                                       const struct ggml_tensor *queries, const struct ggml_tensor *keys,
                                       const struct ggml_tensor *values) {
    return (struct recurrence){.sequences = (int)values->ne[3],
                               .tokens = (int)values->ne[2],
                               .heads = (int)values->ne[1],
                               .key_heads = (int)keys->ne[1],
                               .key_size = (int)keys->ne[0],
                               .value_size = (int)values->ne[0],
                               .snapshots = MAX(params->ints[0], 1),
                               .queries = by_head(queries),
                               .keys = by_head(keys),
                               .values = by_head(values),
                               .out = node->data,
                               .new_states = (float *)node->data + ggml_nelements(values),
                               .snapshot_floats =
                                   (size_t)(values->ne[3] * values->ne[1] * values->ne[0] * keys->ne[0])};
}

static struct step_states states_of(struct recurrence r, tensor olds, tensor slots) {
    return (struct step_states){.olds = olds,
                                .slots = slots,
                                .news = r.new_states,
                                .bytes = r.snapshot_floats / (size_t)r.sequences * sizeof(float),
                                .sequences = r.sequences,
                                .snapshots = MIN(r.snapshots, r.tokens)};
}

static bool step_is_covered(const struct ggml_tensor *node, const struct recurrence *r,
                            const struct ggml_tensor *queries, const struct ggml_tensor *keys) {
    int64_t rows = (int64_t)r->sequences * r->heads * r->value_size;
    return recurrence_is_covered(r) && has_shape(keys, r->key_size, r->key_heads, r->tokens, r->sequences) &&
           ggml_are_same_shape(queries, keys) &&
           ggml_nelements(node) == rows * (r->tokens + (int64_t)r->key_size * r->snapshots);
}

enum { DELTA_QUERIES, DELTA_KEYS, DELTA_VALUES, DELTA_GATES, DELTA_RATES, DELTA_STATES, DELTA_SOURCES };

static struct recurrence describe_delta(const struct ggml_tensor *node, const union node_params *params) {
    const tensor *src = node->src;
    struct recurrence r = describe_step(node, params, src[DELTA_QUERIES], src[DELTA_KEYS], src[DELTA_VALUES]);
    r.kind = RECURRENCE_DELTA;
    r.log_decays = by_head(src[DELTA_GATES]);
    r.rates = by_head(src[DELTA_RATES]);
    r.states = src[DELTA_STATES]->data;
    return r;
}

static bool accepts_delta(const struct ggml_tensor *node, const union node_params *params) {
    if (!node_has_only(node, DELTA_SOURCES, 1) || !sources_are_floats(node, DELTA_SOURCES))
        return false;
    const tensor *src = node->src;
    struct recurrence r = describe_delta(node, params);
    return step_is_covered(node, &r, src[DELTA_QUERIES], src[DELTA_KEYS]) && r.key_size == r.value_size &&
           has_shape(src[DELTA_GATES], 1, r.heads, r.tokens, r.sequences) &&
           ggml_are_same_shape(src[DELTA_GATES], src[DELTA_RATES]) && ggml_is_contiguous(src[DELTA_STATES]) &&
           ggml_nelements(src[DELTA_STATES]) == (int64_t)r.sequences * r.heads * r.value_size * r.key_size;
}

static void run_delta(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                      struct worker *worker) {
    struct recurrence recurrence = describe_delta(node, params);
    in_place_redirect(node, &recurrence);
    state->set->recur(&recurrence, worker);
}

static struct step_states delta_states(const struct ggml_tensor *node, const union node_params *params) {
    return states_of(describe_delta(node, params), node->src[DELTA_STATES], NULL);
}

enum { MAMBA_STATES, MAMBA_VALUES, MAMBA_TIMES, MAMBA_DECAYS, MAMBA_KEYS, MAMBA_QUERIES, MAMBA_SLOTS, MAMBA_SOURCES };

static struct recurrence describe_mamba(const struct ggml_tensor *node, const union node_params *params) {
    const tensor *src = node->src;
    struct recurrence r = describe_step(node, params, src[MAMBA_QUERIES], src[MAMBA_KEYS], src[MAMBA_VALUES]);
    r.kind = RECURRENCE_MAMBA;
    r.log_decays = (struct rows){.data = src[MAMBA_DECAYS]->data, .head_stride = src[MAMBA_DECAYS]->nb[1]};
    r.rates = (struct rows){src[MAMBA_TIMES]->data, src[MAMBA_TIMES]->nb[1], sizeof(float), src[MAMBA_TIMES]->nb[2]};
    r.states = src[MAMBA_STATES]->data;
    r.slots = src[MAMBA_SLOTS]->data;
    return r;
}

static bool is_index_list(const struct ggml_tensor *t, int64_t count) {
    return t && t->type == GGML_TYPE_I32 && t->nb[0] == sizeof(int32_t) && has_shape(t, count, 1, 1, 1);
}

static bool accepts_mamba(const struct ggml_tensor *node, const union node_params *params) {
    const tensor *src = node->src;
    if (!node_has_only(node, MAMBA_SOURCES, 1) || !sources_are_floats(node, MAMBA_SLOTS) ||
        !is_index_list(src[MAMBA_SLOTS], src[MAMBA_VALUES]->ne[3]))
        return false;
    struct recurrence r = describe_mamba(node, params);
    return step_is_covered(node, &r, src[MAMBA_QUERIES], src[MAMBA_KEYS]) &&
           has_shape(src[MAMBA_DECAYS], 1, r.heads, 1, 1) &&
           has_shape(src[MAMBA_TIMES], r.heads, r.tokens, r.sequences, 1) && ggml_is_contiguous(src[MAMBA_STATES]) &&
           has_shape(src[MAMBA_STATES], r.key_size, r.value_size, r.heads, src[MAMBA_STATES]->ne[3]);
}

static void run_mamba(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                      struct worker *worker) {
    struct recurrence recurrence = describe_mamba(node, params);
    in_place_redirect(node, &recurrence);
    state->set->recur(&recurrence, worker);
}

static struct step_states mamba_states(const struct ggml_tensor *node, const union node_params *params) {
    return states_of(describe_mamba(node, params), node->src[MAMBA_STATES], node->src[MAMBA_SLOTS]);
}

static bool accepts_convolution(const struct ggml_tensor *node, const union node_params *params) {
    (void)params;
    if (!node_has_only(node, 2, 0) || !sources_are_floats(node, 2))
        return false;
    const struct ggml_tensor *series = node->src[0], *weights = node->src[1];
    int64_t taps = weights->ne[0], channels = node->ne[0];
    return taps <= MAX_TAPS && channels % CONVOLUTION_CHANNELS == 0 && has_shape(weights, taps, channels, 1, 1) &&
           has_shape(series, taps - 1 + node->ne[1], channels, node->ne[2], 1) && node->ne[3] == 1 &&
           ggml_is_contiguous(series) && ggml_is_contiguous(weights);
}

static void run_convolution(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                            struct worker *worker) {
    (void)params;
    state->set->convolve(&(struct convolution){.sequences = (int)node->ne[2],
                                               .tokens = (int)node->ne[1],
                                               .channels = (int)node->ne[0],
                                               .taps = (int)node->src[1]->ne[0],
                                               .series = node->src[0]->data,
                                               .weights = node->src[1]->data,
                                               .out = node->data},
                         worker);
}

// A concatenation along the first dimension, with a transposed second part.
static bool accepts_join(const struct ggml_tensor *node, const union node_params *params) {
    (void)params;
    const struct ggml_tensor *history = node->src[0], *news = node->src[1];
    return node_has_only(node, 2, 0) && sources_are_floats(node, 1) && ggml_is_contiguous(history) &&
           news->type == GGML_TYPE_F32 && news->nb[1] == sizeof(float) && news->nb[0] % sizeof(float) == 0 &&
           node->ne[1] % CONVOLUTION_CHANNELS == 0 && node->ne[3] == 1;
}

static void run_join(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                     struct worker *worker) {
    (void)params;
    const struct ggml_tensor *history = node->src[0], *news = node->src[1];
    state->set->join_series(&(struct series_join){.sequences = (int)node->ne[2],
                                                  .tokens = (int)news->ne[0],
                                                  .channels = (int)node->ne[1],
                                                  .kept = (int)history->ne[0],
                                                  .history = history->data,
                                                  .news = {news->data, news->nb[0], 0, news->nb[2]},
                                                  .out = node->data},
                            worker);
}

enum { SIZE = 16, HEADS = 4, KEY_HEADS = 2, TOKENS = 3, SEQUENCES = 2, SLOTS = 3 };

// `function` if its arguments after the context are these, else NULL.
#define IF_TAKES(function, ...)                                                                                        \
    _Generic(&(function), tensor(*)(struct ggml_context *, __VA_ARGS__)                                                \
             : &(function), default                                                                                    \
             : (tensor(*)(struct ggml_context *, __VA_ARGS__))NULL)

static tensor per_token(struct ggml_context *context, int size, int heads) {
    return ggml_new_tensor_4d(context, GGML_TYPE_F32, size, heads, TOKENS, SEQUENCES);
}

static tensor delta_example(struct ggml_context *context, int index) {
    __auto_type plain = IF_TAKES(ggml_gated_delta_net, tensor, tensor, tensor, tensor, tensor, tensor);
    __auto_type with_snapshots =
        IF_TAKES(ggml_gated_delta_net, tensor, tensor, tensor, tensor, tensor, tensor, int64_t);
    tensor queries = per_token(context, SIZE, KEY_HEADS), keys = per_token(context, SIZE, KEY_HEADS);
    tensor values = per_token(context, SIZE, HEADS), rates = per_token(context, 1, HEADS);
    tensor gates = ggml_set_name(per_token(context, 1, HEADS), "negative");
    if (plain && index == 0)
        return plain(context, queries, keys, values, gates, rates,
                     ggml_new_tensor_3d(context, GGML_TYPE_F32, SIZE * SIZE * HEADS, 1, SEQUENCES));
    if (with_snapshots && index < 2)
        return with_snapshots(context, queries, keys, values, gates, rates,
                              ggml_new_tensor_4d(context, GGML_TYPE_F32, SIZE, SIZE, HEADS, SEQUENCES),
                              index ? TOKENS : 1);
    return NULL;
}

static tensor mamba_example(struct ggml_context *context, int index) {
    __auto_type plain = IF_TAKES(ggml_ssm_scan, tensor, tensor, tensor, tensor, tensor, tensor, tensor);
    __auto_type with_snapshots =
        IF_TAKES(ggml_ssm_scan, tensor, tensor, tensor, tensor, tensor, tensor, tensor, int64_t);
    tensor states = ggml_new_tensor_4d(context, GGML_TYPE_F32, SIZE, SIZE / 2, HEADS, SLOTS);
    tensor values = per_token(context, SIZE / 2, HEADS);
    tensor times = ggml_new_tensor_3d(context, GGML_TYPE_F32, HEADS, TOKENS, SEQUENCES);
    tensor decays = ggml_set_name(ggml_new_tensor_2d(context, GGML_TYPE_F32, 1, HEADS), "negative");
    tensor keys = per_token(context, SIZE, KEY_HEADS), queries = per_token(context, SIZE, KEY_HEADS);
    tensor slots = ggml_new_tensor_1d(context, GGML_TYPE_I32, SEQUENCES);
    if (plain && index == 0)
        return plain(context, states, values, times, decays, keys, queries, slots);
    if (with_snapshots && index < 2)
        return with_snapshots(context, states, values, times, decays, keys, queries, slots, index ? TOKENS : 1);
    return NULL;
}

static tensor convolution_example(struct ggml_context *context, int index) {
    enum { TAPS = 4 };
    return index > 0
               ? NULL
               : ggml_ssm_conv(context, ggml_new_tensor_3d(context, GGML_TYPE_F32, TAPS - 1 + TOKENS, SIZE, SEQUENCES),
                               ggml_new_tensor_2d(context, GGML_TYPE_F32, TAPS, SIZE));
}

static tensor join_example(struct ggml_context *context, int index) {
    tensor news = ggml_transpose(context, ggml_new_tensor_3d(context, GGML_TYPE_F32, SIZE, TOKENS, SEQUENCES));
    return index > 0 ? NULL
                     : ggml_concat(context, ggml_new_tensor_3d(context, GGML_TYPE_F32, 2, SIZE, SEQUENCES), news, 0);
}

#define ROUNDING 1e-4F // both sides compute in floats
const struct kernel_rule delta_rule = {
    "DeltaNet", GGML_OP_GATED_DELTA_NET, accepts_delta, run_delta, delta_example, ROUNDING, delta_states};
const struct kernel_rule mamba_rule = {"Mamba-2",     GGML_OP_SSM_SCAN, accepts_mamba, run_mamba,
                                       mamba_example, ROUNDING,         mamba_states};
const struct kernel_rule convolution_rule = {
    "convolution", GGML_OP_SSM_CONV, accepts_convolution, run_convolution, convolution_example, ROUNDING, NULL};
const struct kernel_rule join_rule = {"transposition", GGML_OP_CONCAT, accepts_join, run_join, join_example, 0, NULL};
