// A loaded model's metadata as the engine uses it. Its own getter gives the file's values, without --override-kv.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Both are borrowed.
struct metadata {
    const struct llama_model *model;
    const struct llama_model_kv_override *overrides; // ends with an empty key; or NULL
};

// Copies a value as text. Returns false if there is none, or if it does not fit.
bool metadata_text(struct metadata metadata, const char *key, char *value, size_t size);
