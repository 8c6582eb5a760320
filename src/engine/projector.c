// Loads the projector, and sees that it suits the model.
#include <llama.h>
#include <mtmd-helper.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "engine/backend.h"
#include "engine/engine.h"
#include "engine/model.h"
#include "engine/projector_internal.h"

enum {
    SMALL_SIDE = 20,
    LARGE_SIDE = 2048,  // of an image that gets about as many cells as any
    LEAST_TOKENS = 8,   // so that every image has CELLS_HEAD cells
    LEAST_MAXIMUM = 32, // likewise, although scaling down rounds both sides down
};

static bool choose_device(struct mtmd_context_params *params, const char *name, struct error *error) {
    if (!name || strcmp(name, "none") == 0) {
        params->use_gpu &= !name;
        return true;
    }
    ggml_backend_dev_t device = ggml_backend_dev_by_name(name);
    if (!device)
        return fail(error, ERROR_INVALID, "--mmproj-device: there is no device '%s'; see --list-devices", name);
#if ENGINE_PROJECTOR_TAKES_DEVICE
    params->device = device;
    return true;
#else
    return fail(error, ERROR_UNSUPPORTED, "this engine does not take --mmproj-device");
#endif
}

static bool load(struct projector *projector, const struct model *model, const struct engine_options *options,
                 struct error *error) {
    const struct llama_context_params *text = model_context_params(model);
    struct mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = !options->images.no_offload && model_facts(model)->uses_gpu;
    params.print_timings = false;
    params.n_threads = text->n_threads_batch;
    params.flash_attn_type = options->flash_attention == CHOICE_OFF  ? LLAMA_FLASH_ATTN_TYPE_DISABLED
                             : options->flash_attention == CHOICE_ON ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                                     : LLAMA_FLASH_ATTN_TYPE_AUTO;
    params.image_min_tokens = projector->identity.least_tokens ? projector->identity.least_tokens : -1;
    params.image_max_tokens = projector->identity.most_tokens ? projector->identity.most_tokens : -1;
    if (!choose_device(&params, options->images.device, error))
        return false;
    mtmd_free(projector->context);
    backend_forget_errors();
    projector->context = mtmd_init_from_file(options->images.projector_path, model_handle(model), params);
    if (!projector->context)
        return backend_fail(error, ERROR_INVALID, "the engine cannot load it for this model");
    if (!mtmd_support_vision(projector->context))
        return fail(error, ERROR_UNSUPPORTED, "it has no encoder for images, and audio is not read");
    // A window is counted in positions, and its checkpoints in cells.
    if (mtmd_decode_use_mrope(projector->context) && llama_model_n_swa(model_handle(model)) > 0)
        return fail(error, ERROR_UNSUPPORTED, "images are not read on a model with both M-RoPE and a sliding window");
    projector->facts.causal = !mtmd_decode_use_non_causal(projector->context, NULL);
    return true;
}

struct extent {
    int cells;
    int longest_run; // the cells of its largest tile
};

static bool measure(struct projector *projector, int width, int height, struct extent *extent, struct error *error) {
    struct tokens layout = {0};
    bool measured = projector_measure(projector, width, height, &layout, error);
    *extent = (struct extent){0};
    for (int at, end = 0; (at = cells_next(layout.ids, end, layout.count)) < layout.count;) {
        end = cells_end(layout.ids, at, layout.count);
        *extent = (struct extent){extent->cells + end - at, MAX(extent->longest_run, end - at)};
    }
    tokens_free(&layout);
    return measured;
}

// Scaling a small image up rounds both its sides up, so it can get more cells than a large one.
static bool load_and_measure(struct projector *projector, const struct model *model,
                             const struct engine_options *options, struct extent *small, struct extent *large,
                             struct error *error) {
    bool loaded = load(projector, model, options, error) &&
                  measure(projector, SMALL_SIDE, 3 * SMALL_SIDE, small, error) &&
                  measure(projector, LARGE_SIDE, LARGE_SIDE, large, error);
    projector->facts.most_cells = large->cells;
    return loaded;
}

// An image whose cells see one another must fit one micro-batch. Like llama-server, we scale images down to that.
static bool load_to_fit(struct projector *projector, const struct model *model, const struct engine_options *options,
                        struct error *error) {
    struct extent small = {0}, large = {0};
    if (!load_and_measure(projector, model, options, &small, &large, error))
        return false;
    int limit = projector->call_tokens, wanted = MAX(small.longest_run, large.longest_run);
    if (projector->facts.causal || wanted <= limit)
        return true;
    if (large.longest_run > limit)
        projector->identity.most_tokens = limit;
    if (small.longest_run > limit)
        projector->identity.least_tokens = MAX(limit / 2, LEAST_TOKENS);
    if (!load_and_measure(projector, model, options, &small, &large, error) ||
        MAX(small.longest_run, large.longest_run) > limit)
        return fail(error, ERROR_INVALID,
                    "this model reads an image's %d tokens at once, so -ub and -b must be at least that", wanted);
    log_line(LOG_WARNING, "images are scaled down to %d tokens, which this model must read at once; raise -ub for more",
             limit);
    return true;
}

static bool open_file(struct projector *projector, const struct model *model, const struct engine_options *options,
                      struct error *error) {
    const struct image_options *images = &options->images;
    if (projector->call_tokens < CELLS_HEAD)
        return fail(error, ERROR_INVALID, "images need -ub and -b of at least %d", CELLS_HEAD);
    if (images->most_tokens > 0 && images->most_tokens < MAX(LEAST_MAXIMUM, images->least_tokens))
        return fail(error, ERROR_INVALID, "--image-max-tokens must be at least %d, and at least --image-min-tokens",
                    LEAST_MAXIMUM);
    projector->identity.least_tokens = images->least_tokens > 0 ? MAX(images->least_tokens, LEAST_TOKENS) : 0;
    projector->identity.most_tokens = MAX(images->most_tokens, 0);
    struct held_file file = held_file_open(images->projector_path);
    bool opened = load_to_fit(projector, model, options, error) &&
                  held_file_digest(&file, NULL, options->stop, projector->identity.file, error) &&
                  (held_file_is_current(&file) || fail(error, ERROR_INTERNAL, "it changed while it was loading"));
    held_file_close(&file);
    return opened;
}

struct projector *projector_open(const struct model *model, const struct engine *engine,
                                 const struct engine_options *options, struct error *error) {
    ggml_log_callback log;
    void *log_context;
    llama_log_get(&log, &log_context);
    mtmd_helper_log_set(log, log_context);
    struct projector *projector = alloc_zeroed(1, sizeof *projector);
    pthread_mutex_init(&projector->lock, NULL);
    projector->facts.path = options->images.projector_path;
    projector->facts.row_bytes = (size_t)llama_model_n_embd_inp(model_handle(model)) * sizeof(float);
    projector->call_tokens = MIN(engine_shape(engine)->call_tokens, (int)model_context_params(model)->n_ubatch);
    if (open_file(projector, model, options, error))
        return projector;
    projector_close(projector);
    fail_within(error, "projector %s", options->images.projector_path);
    return NULL;
}

void projector_close(struct projector *projector) {
    if (!projector)
        return;
    mtmd_free(projector->context);
    for (size_t i = 0; i < LAYOUTS_KEPT; i++)
        tokens_free(&projector->layouts[i].tokens);
    pthread_mutex_destroy(&projector->lock);
    free(projector);
}

const struct projector_facts *projector_facts(const struct projector *projector) {
    return &projector->facts;
}
