// The user's options as libllama's parameters, checked so that none of them can abort it. For engine/ only.
#pragma once

#include <llama.h>

#include "base/arena.h"
#include "engine/model_file.h"
#include "engine/options.h"

struct params {
    const struct llama_model_kv_override *overrides; // ends with an empty key; or NULL
    struct llama_model_params model;
    struct llama_context_params context; // `n_ctx` is 0 until fitted, unless the user set it
    int slots;
    bool uses_gpu;

    // What `model` points to, in the arena. Both have the engine's largest size, because fitting writes to them.
    float *tensor_split;
    struct llama_model_tensor_buft_override *tensor_overrides;
    struct arena arena; // owned
};

// Each fills its part of a zeroed `params`, the model's first. The caller frees the arena, also after a failure.
bool params_read_overrides(struct params *params, const char *list, struct error *error);
bool params_for_model(struct params *params, const struct engine_options *options, struct error *error);
bool params_for_context(struct params *params, const struct engine_options *options, const struct model_file *file,
                        struct error *error);

// Reads a list of numbers that are not negative, one for each device, into `values` (llama_max_devices() of them).
// Returns how many there were, or -1 after an error that names `flag`.
int params_per_device(const char *flag, const char *list, float *values, struct error *error);

// Sets the cells of all slots together, rounded up to what the engine allocates.
void params_set_context(struct params *params, int64_t cells);
