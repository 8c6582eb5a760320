#include "engine/draft_params.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    HEAD_TOKENS = 3,    // as in llama-server: a head is trained for one step, and fades after it
    MODEL_TOKENS = 8,   // more would rarely be accepted whole
    SUFFIX_TOKENS = 63, // with the token before it, a batch in which the pass over the weights no longer counts
    KEPT_STATES = 3,    // each costs one more recurrent state in every slot
    // Models of one family pad their vocabularies differently, and rename their first control tokens.
    VOCAB_PADDING_MAX = 128,
    VOCAB_CONTROL_TOKENS = 5,
};

struct draft_limits draft_limits_of(const struct draft_options *options, enum drafter_kind kind) {
    int usual = kind == DRAFTER_NONE ? SUFFIX_TOKENS : kind == DRAFTER_MODEL ? MODEL_TOKENS : HEAD_TOKENS;
    int longest = options->longest ? options->longest : usual;
    int suffix = options->longest_suffix ? options->longest_suffix : kind == DRAFTER_NONE ? longest : SUFFIX_TOKENS;
    return (struct draft_limits){
        .model_tokens = kind == DRAFTER_NONE ? 0 : MIN(longest, DRAFT_TOKENS_MAX),
        .suffix_tokens = options->suffixes ? MIN(suffix, DRAFT_TOKENS_MAX) : 0,
        .shortest = options->shortest,
        .fixed = options->fixed,
    };
}

int draft_outputs(const struct draft_limits *limits, int slots) {
    return slots + MAX(limits->suffix_tokens, MIN(slots * limits->model_tokens, DRAFT_TOKENS_MAX));
}

struct engine_options drafter_options(const struct engine_options *options, enum drafter_kind kind) {
    const struct draft_options *drafts = &options->drafts;
    struct engine_options own = *options;
    own.threads = drafts->threads > 0 ? drafts->threads : options->threads;
    own.batch_threads = drafts->batch_threads > 0 ? drafts->batch_threads
                        : drafts->threads > 0     ? drafts->threads
                                                  : options->batch_threads;
    own.micro_batch = drafts->micro_batch ? drafts->micro_batch : options->micro_batch;
    if (kind != DRAFTER_ASSISTANT) { // it reads the model's own KV cache
        own.key_type = drafts->key_type;
        own.value_type = drafts->value_type;
    }
    if (kind == DRAFTER_MODEL)
        own.rope = (struct rope_options){0};
    if (!drafts->model_path)
        return own;
    own.model_path = drafts->model_path;
    own.metadata_overrides = NULL;
    own.placement = drafts->placement;
    if (!own.placement.devices)
        own.placement.devices = options->placement.devices;
    own.placement.no_kv_offload = options->placement.no_kv_offload;
    own.placement.no_op_offload = options->placement.no_op_offload;
    own.placement.no_repack = options->placement.no_repack;
    return own;
}

bool drafter_classify(const struct draft_options *options, const struct model_file *model,
                      const struct model_file *drafter, enum drafter_kind *kind, struct error *error) {
    struct text architecture = text_of(drafter->architecture), suffix = TEXT("-assistant");
    if (text_ends_with(architecture, suffix)) {
        *kind = DRAFTER_ASSISTANT;
        return text_equal(text_slice(architecture, 0, architecture.size - suffix.size), text_of(model->architecture)) ||
               fail(error, ERROR_INVALID, "a %s head cannot draft for a %s model", drafter->architecture,
                    model->architecture);
    }
    *kind = options->head || (drafter->has_head && !drafter->has_trunk) ? DRAFTER_HEAD : DRAFTER_MODEL;
    return *kind == DRAFTER_MODEL || drafter->has_head ||
           fail(error, ERROR_INVALID,
                "it has no head for multi-token prediction; use a file that has one, or name the head's with -md");
}

void params_for_drafter(struct params *model, struct params *drafter, const struct draft_options *options,
                        enum drafter_kind kind) {
    model->context.n_rs_seq = (uint32_t)MIN(KEPT_STATES, draft_limits_of(options, kind).model_tokens);
    if (kind == DRAFTER_MODEL)
        return;
    drafter->context.ctx_type = LLAMA_CONTEXT_TYPE_MTP;
#if ENGINE_HAS_LOAD_MTP
    drafter->model.load_mtp = true;
    model->model.load_mtp = !options->model_path;
#endif
}

void params_for_checking(struct params *model, const struct draft_options *options, enum drafter_kind kind) {
#if ENGINE_HAS_OUTPUTS_MAX
    struct draft_limits limits = draft_limits_of(options, kind);
    model->context.n_outputs_max = (uint32_t)draft_outputs(&limits, (int)model->context.n_seq_max);
#else
    (void)model, (void)options, (void)kind;
#endif
}

bool drafter_suits(const struct llama_model *model, const struct llama_model *drafter, enum drafter_kind kind,
                   struct error *error) {
    const struct llama_vocab *ours = llama_model_get_vocab(model), *theirs = llama_model_get_vocab(drafter);
    int size = llama_vocab_n_tokens(ours), their_size = llama_vocab_n_tokens(theirs);
    if (llama_vocab_type(ours) != llama_vocab_type(theirs))
        return fail(error, ERROR_INVALID, "its vocabulary is of another type than the model's");
    if (abs(size - their_size) > (kind == DRAFTER_MODEL ? VOCAB_PADDING_MAX : 0))
        return fail(error, ERROR_INVALID, "its vocabulary has %d tokens, and the model's %d", their_size, size);
    for (int token = VOCAB_CONTROL_TOKENS; token < MIN(size, their_size); token++)
        if (strcmp(llama_vocab_get_text(ours, token), llama_vocab_get_text(theirs, token)) != 0)
            return fail(error, ERROR_INVALID, "its vocabulary differs from the model's at token %d", token);
    return kind == DRAFTER_MODEL || llama_model_n_embd_out(model) == llama_model_n_embd_out(drafter) ||
           fail(error, ERROR_INVALID, "the head reads hidden rows of %d values, and the model's have %d",
                llama_model_n_embd_out(drafter), llama_model_n_embd_out(model));
}
