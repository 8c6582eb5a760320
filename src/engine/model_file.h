// A look at a GGUF file's header before the engine loads it, to name what is wrong in words that users know.
#pragma once

#include <stdint.h>

#include "base/error.h"

struct model_file {
    char architecture[64];
    uint64_t bytes;           // of all its parts
    int trained_context;      // 0 if it states none
    int key_size, value_size; // of one attention head; 0 if it states none, or has none
    bool has_trunk, has_head; // the layers of a model, and those of a head for multi-token prediction
};

struct llama_model_kv_override;

// `overrides` ends with an empty key, or is NULL. Fails unless `path` is a whole model that generates text, or the
// first part of one.
bool model_file_inspect(const char *path, const struct llama_model_kv_override *overrides, struct model_file *file,
                        struct error *error);
