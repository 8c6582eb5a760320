// The engine's own fitter does the measuring. It lives in libllama-common, with C++ linkage but plain C arguments.
// Without a GPU it assumes that all installed memory is ours, so we pass what is not ours as its margin.
#include "engine/fit.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "engine/backend.h"

#define MIB ((uint64_t)1 << 20)

enum {
    DEFAULT_GPU_MARGIN_MIB = 1024, // as in llama-server
    DEFAULT_LEAST_CONTEXT = 4096,  // likewise
    UNMEASURED_CONTEXT = 16384,    // with no fitter: a few GiB at most, on models of any size
    // The engine clears the whole KV cache at start-up, which a model for trials and tests should not wait for.
    SMALL_MODEL_MIB = 256,   // below the smallest quants of models with half a billion parameters
    SMALL_CONTEXT_MIB = 896, // over 32,768 tokens of SmolLM2-135M, with the compute buffers
};

enum fit_status { FIT_DONE, FIT_IMPOSSIBLE, FIT_LOAD_FAILED, FIT_UNAVAILABLE };

#define FITTER_NAME                                                                                                    \
    "_Z17common_fit_paramsPKcP18llama_model_paramsP20llama_context_paramsPfP32llama_model_tensor_buft_overridePmj"
#define FITTER_ARGUMENTS                                                                                               \
    const char *, struct llama_model_params *, struct llama_context_params *, float *,                                 \
        struct llama_model_tensor_buft_override *, size_t *, uint32_t
// The fitter's common_fit_extra_model.
struct extra_model {
    const char *path;
    struct llama_model_params *model;
    struct llama_context_params *context;
    bool shares_weights;
};

typedef enum fit_status fitter(FITTER_ARGUMENTS, enum ggml_log_level);
typedef enum fit_status fitter_with_draft(FITTER_ARGUMENTS, const struct extra_model *, enum ggml_log_level);

// That library prints its own log, from a thread of its own, unless told that nothing is important enough.
static void silence(void *library) {
    void (*set_threshold)(int) = (void (*)(int))dlsym(library, "_Z30common_log_set_verbosity_tholdi");
    if (set_threshold)
        set_threshold(-1);
}

static enum fit_status run_fitter(struct params *params, const char *path, size_t *margins, uint32_t least_context,
                                  const struct fit_companion *companion) {
    // Never closed, because it registers destructors and may own a thread.
    const char *common = backend_common_library();
    void *library = common ? dlopen(common, RTLD_LAZY | RTLD_LOCAL) : NULL;
    if (!library)
        return FIT_UNAVAILABLE;
    silence(library);
    fitter_with_draft *newer =
        (fitter_with_draft *)dlsym(library, FITTER_NAME "PK22common_fit_extra_model14ggml_log_level");
    struct extra_model extra = {0};
    if (companion->path)
        extra = (struct extra_model){companion->path, &companion->params->model, &companion->params->context,
                                     !companion->bytes};
    if (newer)
        return newer(path, &params->model, &params->context, params->tensor_split, params->tensor_overrides, margins,
                     least_context, extra.path ? &extra : NULL, GGML_LOG_LEVEL_ERROR);
    margins[0] += companion->bytes; // the older fitter knows of no second model
    fitter *older = (fitter *)dlsym(library, FITTER_NAME "14ggml_log_level");
    if (older)
        return older(path, &params->model, &params->context, params->tensor_split, params->tensor_overrides, margins,
                     least_context, GGML_LOG_LEVEL_ERROR);
    return FIT_UNAVAILABLE;
}

// The context may take half of what the weights and the user's margin leave; the cache needs the rest.
static size_t host_margin(uint64_t weights, uint64_t user_margin, uint64_t cache_bytes) {
    uint64_t free_bytes = machine_free_memory();
    uint64_t spare = free_bytes - MIN(free_bytes, weights + user_margin);
    uint64_t context = spare - MAX(spare / 2, MIN(spare, cache_bytes));
    if (weights < SMALL_MODEL_MIB * MIB)
        context = MIN(context, SMALL_CONTEXT_MIB * MIB);
    size_t unused, installed;
    ggml_backend_dev_memory(ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU), &unused, &installed);
    return installed - MIN(installed, weights + context);
}

// One for each device, in the arena.
static size_t *choose_margins(struct params *params, const struct fit_options *fit, uint64_t weights,
                              struct error *error) {
    float *asked = arena_alloc(&params->arena, llama_max_devices() * sizeof *asked);
    int count = params_per_device("--fit-target", fit->margins, asked, error);
    if (count < 0)
        return NULL;
    size_t *margins = arena_alloc(&params->arena, llama_max_devices() * sizeof *margins);
    for (int i = 0; i < (int)llama_max_devices(); i++)
        margins[i] = (size_t)(count == 1 ? asked[0] : i < count ? asked[i] : DEFAULT_GPU_MARGIN_MIB) * MIB;
    if (!params->uses_gpu)
        margins[0] = host_margin(weights, count ? margins[0] : 0, fit->cache_bytes);
    return margins;
}

// The fitter knows nothing of a projector, so its file is added to the first device's margin.
static uint64_t projector_bytes(const struct image_options *images) {
    struct stat status;
    return images->projector_path && stat(images->projector_path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

bool fit_params(struct params *params, const struct engine_options *options, const struct model_file *file,
                const struct fit_companion *companion, struct error *error) {
    uint64_t projector = projector_bytes(&options->images);
    size_t *margins = choose_margins(params, &options->fit, file->bytes + companion->bytes, error);
    if (!margins)
        return false;
    margins[0] += params->uses_gpu && options->images.no_offload ? 0 : projector;
    bool layers_unset = params->uses_gpu && params->model.n_gpu_layers == -1;
    int context = file->trained_context ? file->trained_context : UNMEASURED_CONTEXT;
    if (!options->fit.off && (params->context.n_ctx == 0 || layers_unset)) {
        int least = options->fit.least_context > 0 ? options->fit.least_context : DEFAULT_LEAST_CONTEXT;
        enum fit_status status = run_fitter(params, options->model_path, margins, (uint32_t)least, companion);
        if (status == FIT_IMPOSSIBLE)
            log_line(LOG_WARNING, "the model and its context may not fit the free memory; loading it all the same");
        if (status == FIT_UNAVAILABLE) {
            log_line(LOG_WARNING, "this engine has no libllama-common to measure memory with; set -c and -ngl");
            context = MIN(context, UNMEASURED_CONTEXT);
        }
    }
    params_set_context(params, params->context.n_ctx ? params->context.n_ctx : (uint32_t)context);
    return true;
}
