// A model and a context, with or without our kernels, for the programs that compare the two.
#pragma once

#include "base/memory.h"
#include "engine/backend.h"
#include "engine/kernel_hook.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>

struct hooked_model {
    struct llama_model *model;
    struct llama_context *context;
    struct kernel_hook *hook; // NULL without our kernels
    int vocabulary;
};

__attribute__((noreturn)) static inline void give_up(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    exit(1);
}

// Loads the model, and puts the hook in `params`.
static inline struct hooked_model hooked_model_load(const char *path, struct llama_context_params *params, bool ours) {
    struct error error = {0};
    if (!backend_start(&error))
        give_up(error.message);
    struct llama_model_params model_params = llama_model_default_params();
    model_params.n_gpu_layers = 0;
    model_params.use_extra_bufts = !ours || !kernel_hook_wants_plain_weights(path);
    struct hooked_model opened = {.model = llama_model_load_from_file(path, model_params)};
    if (!opened.model)
        give_up("the model did not load");
    opened.hook = ours ? kernel_hook_new(params) : NULL;
    if (ours && !opened.hook)
        give_up("none of our kernels can be used here");
    opened.vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(opened.model));
    return opened;
}

static inline void hooked_model_start(struct hooked_model *opened, struct llama_context_params params) {
    params.op_offload = false;
    opened->context = llama_init_from_model(opened->model, params);
    if (!opened->context)
        give_up("the context could not be made");
}

static inline struct hooked_model hooked_model_open(const char *path, struct llama_context_params params, bool ours) {
    struct hooked_model opened = hooked_model_load(path, &params, ours);
    hooked_model_start(&opened, params);
    return opened;
}

static inline void hooked_model_close(struct hooked_model *opened) {
    llama_free(opened->context);
    kernel_hook_free(opened->hook);
    llama_model_free(opened->model);
}

static inline void batch_append(struct llama_batch *batch, llama_token token, int position, int sequence, bool logits) {
    int i = batch->n_tokens++;
    batch->token[i] = token;
    batch->pos[i] = position;
    batch->n_seq_id[i] = 1;
    batch->seq_id[i][0] = sequence;
    batch->logits[i] = (int8_t)logits;
}

static inline void hooked_model_decode(struct hooked_model *opened, struct llama_batch batch) {
    if (llama_decode(opened->context, batch) != 0)
        give_up("a batch failed");
    llama_synchronize(opened->context);
}
