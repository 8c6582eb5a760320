// The context's parameters: the layout of slots, batch sizes, threads, the KV cache's types and RoPE.
#include <string.h>

#include "base/machine.h"
#include "base/memory.h"
#include "engine/params.h"

enum {
    DEFAULT_SLOTS = 4,    // as in llama-server
    CELL_STEP = 256,      // the engine pads each sequence's cells to a multiple of this
    MOST_CELLS = 1 << 30, // positions are 32-bit, and padding must not overflow them
};

void params_set_context(struct params *params, int64_t cells) {
    int64_t step = (int64_t)CELL_STEP * (params->context.kv_unified ? 1 : params->slots);
    params->context.n_ctx = (uint32_t)((MIN(cells, MOST_CELLS) + step - 1) / step * step);
}

static bool lay_out_slots(struct params *params, const struct engine_options *options, struct error *error) {
    if (options->slots > ENGINE_MAX_SLOTS)
        return fail(error, ERROR_INVALID, "--parallel: at most %d slots are possible", ENGINE_MAX_SLOTS);
    params->slots = options->slots > 0 ? options->slots : DEFAULT_SLOTS;
    bool unified = options->unified == CHOICE_AUTO ? options->slots <= 1 : options->unified == CHOICE_ON;
    params->context.kv_unified = unified;
    params->context.n_seq_max = (uint32_t)params->slots + unified; // a unified cache has a scratch sequence
#if ENGINE_HAS_OUTPUTS_MAX
    params->context.n_outputs_max = params->context.n_seq_max; // the engine reserves a row for each sequence
#endif
    params_set_context(params,
                       options->context > 0 ? options->context : (int64_t)options->context_per_slot * params->slots);
    return true;
}

static void size_batches(struct llama_context_params *context, const struct engine_options *options) {
    if (options->batch > 0)
        context->n_batch = (uint32_t)options->batch;
    if (options->micro_batch > 0)
        context->n_ubatch = (uint32_t)options->micro_batch;
    // The engine plans its buffers with a token of every sequence in one batch, and aborts if they do not fit.
    context->n_batch = MAX(context->n_batch, context->n_seq_max);
    context->n_ubatch = MIN(MAX(context->n_ubatch, context->n_seq_max), context->n_batch);
}

static void choose_threads(struct llama_context_params *context, const struct engine_options *options) {
    context->n_threads = options->threads > 0 ? options->threads : machine_cores();
    context->n_threads_batch = options->batch_threads > 0 ? options->batch_threads : context->n_threads;
}

static bool choose_cache_type(const char *flag, const char *name, int head_size, enum ggml_type *type,
                              struct error *error) {
    static const enum ggml_type usable[] = {GGML_TYPE_F32,  GGML_TYPE_F16,  GGML_TYPE_BF16,
                                            GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,
                                            GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL};
    if (!name)
        return true;
    for (size_t i = 0; i < COUNT_OF(usable); i++) {
        if (strcmp(name, ggml_type_name(usable[i])) != 0)
            continue;
        *type = usable[i];
        int block = (int)ggml_blck_size(*type);
        return head_size % block == 0 ||
               fail(error, ERROR_INVALID, "%s %s needs a head size that is a multiple of %d, and this model's is %d",
                    flag, name, block, head_size);
    }
    return fail(error, ERROR_INVALID, "%s: '%s' is not a type for the KV cache", flag, name);
}

static bool choose_attention(struct params *params, const struct engine_options *options, struct error *error) {
    bool quantized = ggml_is_quantized(params->context.type_v);
    if (options->flash_attention == CHOICE_OFF) {
        params->context.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
        return !quantized ||
               fail(error, ERROR_INVALID, "--cache-type-v %s needs flash attention; drop --flash-attn off",
                    options->value_type);
    }
    bool on = options->flash_attention == CHOICE_ON || !params->uses_gpu || quantized;
    params->context.flash_attn_type = on ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_AUTO;
    return true;
}

static float given_or(struct optional_float option, float otherwise) {
    return option.given ? option.value : otherwise;
}

static void set_rope(struct llama_context_params *context, const struct rope_options *rope) {
    if (rope->scaling)
        context->rope_scaling_type = strcmp(rope->scaling, "yarn") == 0     ? LLAMA_ROPE_SCALING_TYPE_YARN
                                     : strcmp(rope->scaling, "linear") == 0 ? LLAMA_ROPE_SCALING_TYPE_LINEAR
                                                                            : LLAMA_ROPE_SCALING_TYPE_NONE;
    context->rope_freq_base = rope->frequency_base;
    context->rope_freq_scale = rope->frequency_scale;
    context->yarn_orig_ctx = (uint32_t)rope->yarn_original_context;
    context->yarn_ext_factor = given_or(rope->yarn_extrapolation, context->yarn_ext_factor);
    context->yarn_attn_factor = given_or(rope->yarn_attention, context->yarn_attn_factor);
    context->yarn_beta_fast = given_or(rope->yarn_beta_fast, context->yarn_beta_fast);
    context->yarn_beta_slow = given_or(rope->yarn_beta_slow, context->yarn_beta_slow);
}

bool params_for_context(struct params *params, const struct engine_options *options, const struct model_file *file,
                        struct error *error) {
    struct llama_context_params *context = &params->context;
    *context = llama_context_default_params();
    if (!lay_out_slots(params, options, error))
        return false;
    size_batches(context, options);
    choose_threads(context, options);
    set_rope(context, &options->rope);
    context->swa_full = options->full_window;
    context->offload_kqv = !options->placement.no_kv_offload;
    context->op_offload = !options->placement.no_op_offload;
    context->no_perf = true;
    return choose_cache_type("--cache-type-k", options->key_type, file->key_size, &context->type_k, error) &&
           choose_cache_type("--cache-type-v", options->value_type, file->value_size, &context->type_v, error) &&
           choose_attention(params, options, error);
}
