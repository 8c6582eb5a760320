// The rule for the engine's flash attention nodes.
#include "engine/kernel_rule.h"

enum { QUERIES, KEYS, VALUES, MASK, SINKS, SOURCES };
// The last two are hints: how exact the sums must be, and how many cells a token sees at most.
enum { SCALE, ALIBI, SOFTCAP, PRECISION, MOST_VISIBLE, PARAMS };

static struct rows rows_of(const struct ggml_tensor *tensor) {
    return (struct rows){tensor->data, tensor->nb[1], tensor->nb[2], tensor->ne[3] == 1 ? 0 : tensor->nb[3]};
}

static struct attention describe(const struct ggml_tensor *node, const union node_params *params) {
    const struct ggml_tensor *queries = node->src[QUERIES], *keys = node->src[KEYS], *values = node->src[VALUES];
    return (struct attention){.streams = (int)queries->ne[3],
                              .tokens = (int)queries->ne[1],
                              .heads = (int)queries->ne[2],
                              .kv_heads = (int)keys->ne[2],
                              .cells = (int)keys->ne[1],
                              .key_size = (int)keys->ne[0],
                              .value_size = (int)values->ne[0],
                              .key_format = kernel_format(keys->type),
                              .value_format = kernel_format(values->type),
                              .queries = rows_of(queries),
                              .keys = rows_of(keys),
                              .values = rows_of(values),
                              .mask = rows_of(node->src[MASK]),
                              .sinks = node->src[SINKS] ? node->src[SINKS]->data : NULL,
                              .scale = params->floats[SCALE],
                              .softcap = params->floats[SOFTCAP],
                              .out = node->data};
}

static bool shapes_agree(const struct ggml_tensor *node) {
    const int64_t *queries = node->src[QUERIES]->ne, *keys = node->src[KEYS]->ne, *values = node->src[VALUES]->ne;
    const int64_t *mask = node->src[MASK]->ne, *out = node->ne;
    return keys[0] == queries[0] && keys[3] == queries[3] && values[1] == keys[1] && values[2] == keys[2] &&
           values[3] == keys[3] && mask[0] == keys[1] && mask[1] >= queries[1] && mask[2] == 1 &&
           (mask[3] == 1 || mask[3] == queries[3]) && out[0] == values[0] && out[1] == queries[2] &&
           out[2] == queries[1] && out[3] == queries[3];
}

static bool accepts(const struct ggml_tensor *node, const union node_params *params) {
    if (!node_has_only(node, SOURCES, PARAMS) || params->floats[ALIBI] != 0 || !node->src[MASK] || !shapes_agree(node))
        return false;
    for (int i = 0; i < SOURCES; i++)
        if (node->src[i] && node->src[i]->nb[0] != ggml_type_size(node->src[i]->type))
            return false;
    const struct ggml_tensor *sinks = node->src[SINKS];
    if (sinks && (sinks->type != GGML_TYPE_F32 || sinks->ne[0] != node->ne[1]))
        return false;
    struct attention attention = describe(node, params);
    return node->src[QUERIES]->type == GGML_TYPE_F32 && node->src[MASK]->type == GGML_TYPE_F16 &&
           attention.key_format != FORMAT_COUNT && attention.value_format != FORMAT_COUNT &&
           attention_is_covered(&attention);
}

static void run(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                struct worker *worker) {
    struct attention attention = describe(node, params);
    // Layers share a mask. With a new one all workers meet inside the kernel, so all have read this before it changes.
    attention.mask_unchanged = state->mapped_mask == node->src[MASK] && node->src[MASK]->ne[1] == attention.tokens &&
                               node->src[MASK]->ne[3] == attention.streams;
    state->set->attend(&attention, worker);
    if (worker->index == 0 && !attention.mask_unchanged)
        state->mapped_mask = node->src[MASK];
}

static struct ggml_tensor *example(struct ggml_context *context, int index) {
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_BF16,
                                           GGML_TYPE_F32};
    enum { SIZE = 64, CELLS = 64, HEADS = 4, KV_HEADS = 2, TOKENS = 3, STREAMS = 2 };
    if (index == sizeof types / sizeof *types)
        return NULL;
    struct ggml_tensor *sources[] = {
        [QUERIES] = ggml_new_tensor_4d(context, GGML_TYPE_F32, SIZE, HEADS, TOKENS, STREAMS),
        [KEYS] = ggml_new_tensor_4d(context, types[index], SIZE, KV_HEADS, CELLS, STREAMS),
        [VALUES] = ggml_new_tensor_4d(context, types[index], SIZE, KV_HEADS, CELLS, STREAMS),
    };
    for (int i = QUERIES; i <= VALUES; i++)
        sources[i] = ggml_permute(context, sources[i], 0, 2, 1, 3);
    struct ggml_tensor *mask =
        ggml_set_name(ggml_new_tensor_4d(context, GGML_TYPE_F16, CELLS, TOKENS, 1, STREAMS), "mask");
    // A low cap keeps the weights small enough for a sink to show.
    float softcap = index % 2 ? 0.5F : 0;
    struct ggml_tensor *node =
        ggml_flash_attn_ext(context, sources[QUERIES], sources[KEYS], sources[VALUES], mask, 0.4F, 0, softcap);
    if (softcap != 0)
        ggml_flash_attn_ext_add_sinks(node, ggml_new_tensor_1d(context, GGML_TYPE_F32, HEADS));
    return node;
}

// The engine rounds queries to the keys' type, which moves its result by up to 0.5%.
const struct kernel_rule attention_rule = {"attention", GGML_OP_FLASH_ATTN_EXT, accepts, run, example, 0.01F, NULL};
