// Owns the loaded weights, their vocabulary and the parameters that libllama keeps pointers into.
#include "engine/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "engine/backend.h"
#include "engine/draft_params.h"
#include "engine/fit.h"
#include "engine/remote.h"

struct model {
    struct llama_model *handle; // owned, unless this is a head in its model's file
    struct vocab *vocab;        // owned
    struct params params;
    struct model_file file;
    struct model_facts facts;
    struct model *drafter; // owned, or NULL
    enum drafter_kind kind;
};

static bool keep_loading(float progress, void *stop) {
    (void)progress;
    return !stop || !*(const atomic_bool *)stop;
}

static void start_numa(const char *strategy) {
    if (strategy)
        llama_numa_init(strcmp(strategy, "distribute") == 0 ? GGML_NUMA_STRATEGY_DISTRIBUTE
                        : strcmp(strategy, "isolate") == 0  ? GGML_NUMA_STRATEGY_ISOLATE
                                                            : GGML_NUMA_STRATEGY_NUMACTL);
}

static bool load_weights(struct model *model, const struct engine_options *options, struct error *error) {
    struct llama_model_params params = model->params.model;
    params.progress_callback = keep_loading;
    params.progress_callback_user_data = (void *)options->stop;
    backend_forget_errors();
    if (keep_loading(0, params.progress_callback_user_data))
        model->handle = llama_model_load_from_file(options->model_path, params);
    if (!keep_loading(1, params.progress_callback_user_data))
        return fail(error, ERROR_UNAVAILABLE, "stopped while loading");
    if (!model->handle)
        return backend_fail(error, ERROR_INVALID, "the engine cannot load it");
    if (llama_model_has_encoder(model->handle) || !llama_model_has_decoder(model->handle) ||
        llama_model_is_diffusion(model->handle))
        return fail(error, ERROR_UNSUPPORTED, "this is an encoder or diffusion model (%s), which Reprise cannot serve",
                    model->file.architecture);
    if (llama_vocab_type(llama_model_get_vocab(model->handle)) == LLAMA_VOCAB_TYPE_NONE)
        return fail(error, ERROR_UNSUPPORTED, "this model has no tokenizer");
    return true;
}

static struct model_facts gather_facts(struct model *model, const char *path) {
    return (struct model_facts){
        .path = arena_copy(&model->params.arena, text_of(path)).data,
        .architecture = model->file.architecture,
        .chat_template = llama_model_chat_template(model->handle, NULL),
        .tool_use_template = llama_model_chat_template(model->handle, "tool_use"),
        .trained_context = llama_model_n_ctx_train(model->handle),
        .embedding_size = llama_model_n_embd(model->handle),
        .parameters = llama_model_n_params(model->handle),
        .bytes = llama_model_size(model->handle),
        .slots = model->params.slots,
        .threads = model->params.context.n_threads,
        .uses_gpu = model->params.uses_gpu,
    };
}

static bool choose_params(struct model *model, const struct engine_options *options, struct error *error) {
    return params_for_model(&model->params, options, error) &&
           params_for_context(&model->params, options, &model->file, error);
}

static const char *drafter_path(const struct engine_options *options) {
    return options->drafts.model_path ? options->drafts.model_path : options->model_path;
}

static bool plan_drafter(struct model *model, const struct engine_options *options, struct error *error) {
    struct model *drafter = model->drafter = alloc_zeroed(1, sizeof *drafter);
    if (!model_file_inspect(drafter_path(options), NULL, &drafter->file, error) ||
        !drafter_classify(&options->drafts, &model->file, &drafter->file, &drafter->kind, error))
        return false;
    struct engine_options own = drafter_options(options, drafter->kind);
    if (!choose_params(drafter, &own, error))
        return false;
    params_for_drafter(&model->params, &drafter->params, &options->drafts, drafter->kind);
    return true;
}

static bool load_drafter(struct model *model, const struct engine_options *options, struct error *error) {
    struct model *drafter = model->drafter;
    struct engine_options own = drafter_options(options, drafter->kind);
    drafter->params.context.n_ctx = model->params.context.n_ctx;
    if (!options->drafts.model_path)
        drafter->handle = model->handle;
    else if (!load_weights(drafter, &own, error) ||
             !drafter_suits(model->handle, drafter->handle, drafter->kind, error))
        return false;
    drafter->facts = gather_facts(drafter, own.model_path);
    return true;
}

static bool fit(struct model *model, const struct engine_options *options, struct error *error) {
    struct model *drafter = model->drafter;
    struct fit_companion companion = {0};
    if (drafter)
        companion = (struct fit_companion){drafter_path(options), &drafter->params,
                                           options->drafts.model_path ? drafter->file.bytes : 0};
    if (!fit_params(&model->params, options, &model->file, &companion, error))
        return false;
    params_for_checking(&model->params, &options->drafts, drafter ? drafter->kind : DRAFTER_NONE);
    return true;
}

static struct metadata metadata_of(const struct model *model) {
    return (struct metadata){model->handle, model->params.overrides};
}

static bool load(struct model *model, const struct engine_options *options, struct error *error) {
    if (!backend_start(error) || !remote_add_devices(options->remote_servers, error) ||
        !params_read_overrides(&model->params, options->metadata_overrides, error))
        return false;
    if (!model_file_inspect(options->model_path, model->params.overrides, &model->file, error))
        return fail_within(error, "model %s", options->model_path);
    start_numa(options->numa);
    if (!choose_params(model, options, error))
        return false;
    if ((options->drafts.head || options->drafts.model_path) && !plan_drafter(model, options, error))
        return fail_within(error, "drafts from %s", drafter_path(options));
    if (!fit(model, options, error))
        return false;
    if (!load_weights(model, options, error))
        return fail_within(error, "model %s", options->model_path);
    if (model->drafter && !load_drafter(model, options, error))
        return fail_within(error, "drafts from %s", drafter_path(options));
    model->vocab = vocab_new(metadata_of(model));
    model->facts = gather_facts(model, options->model_path);
    return true;
}

struct model *model_load(const struct engine_options *options, struct error *error) {
    struct model *model = alloc_zeroed(1, sizeof *model);
    if (load(model, options, error))
        return model;
    model_free(model);
    return NULL;
}

static void free_one(struct model *model) {
    if (model->vocab)
        vocab_free(model->vocab);
    llama_model_free(model->handle);
    arena_free(&model->params.arena);
    free(model);
}

void model_free(struct model *model) {
    if (!model)
        return;
    if (model->drafter) {
        if (model->drafter->handle == model->handle)
            model->drafter->handle = NULL;
        free_one(model->drafter);
    }
    free_one(model);
}

const struct model_facts *model_facts(const struct model *model) {
    return &model->facts;
}

const struct vocab *model_vocab(const struct model *model) {
    return model->vocab;
}

bool model_metadata(const struct model *model, const char *key, char *value, size_t size) {
    return metadata_text(metadata_of(model), key, value, size);
}

struct llama_model *model_handle(const struct model *model) {
    return model->handle;
}

const struct llama_context_params *model_context_params(const struct model *model) {
    return &model->params.context;
}

const struct model *model_drafter(const struct model *model) {
    return model->drafter;
}

enum drafter_kind model_drafter_kind(const struct model *drafter) {
    return drafter->kind;
}
