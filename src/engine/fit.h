// Sizes what the user left unset to the memory that is free. For engine/ only.
#pragma once

#include "engine/params.h"

// A head or draft model that needs room too. A zeroed one is none.
struct fit_companion {
    const char *path;
    struct params *params;
    uint64_t bytes; // of its weights; 0 if they are among the model's
};

// Afterwards `params` has a context size, and on GPUs the layers and experts that each one holds.
// A model that cannot be made to fit is only warned about, since mapped weights can be read from disk as needed.
bool fit_params(struct params *params, const struct engine_options *options, const struct model_file *file,
                const struct fit_companion *companion, struct error *error);
