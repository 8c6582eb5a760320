// Models from the Hugging Face Hub, kept in the cache folder that huggingface_hub and llama-server use too.
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

struct hub_options {
    const char *repository; // OWNER/REPO[:QUANT]
    const char *file;       // a path in the repository, which overrides the quant; or NULL
    const char *token;      // or NULL
    const char **projector; // if not NULL, the repository's projector comes too, and this gets its path or NULL
    bool offline;
    const atomic_bool *stop; // once true, a download gives up and keeps what it has
};

// Downloads what is missing and returns the path, in `arena`, of the model or its first part. If the Hub fails,
// a copy that is already whole is used, with a warning.
const char *hub_fetch(const struct hub_options *options, struct arena *arena, struct error *error);

// Appends a line for each downloaded model, as the flags that name it.
bool hub_list_cached(struct buffer *out, struct error *error);
