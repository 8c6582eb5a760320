// A loaded GGUF file, with the context settings that were fitted to the memory beside it.
#pragma once

#include <stdint.h>

#include "engine/options.h"
#include "engine/vocab.h"

struct model;

// Strings are owned by the model.
struct model_facts {
    const char *path;
    const char *architecture;
    const char *chat_template;     // or NULL
    const char *tool_use_template; // or NULL
    int trained_context;
    int embedding_size;
    uint64_t parameters;
    uint64_t bytes;
    int slots;     // sequences that requests compute in
    int threads;   // for generating
    bool uses_gpu; // some layer or the KV cache is on a GPU
};

struct model *model_load(const struct engine_options *options, struct error *error);
void model_free(struct model *model);

const struct model_facts *model_facts(const struct model *model);
const struct vocab *model_vocab(const struct model *model);

// Copies a value of the file's metadata as text. Returns false if there is none, or if it does not fit.
bool model_metadata(const struct model *model, const char *key, char *value, size_t size);

// For engine/ only.
enum drafter_kind {
    DRAFTER_NONE,
    DRAFTER_MODEL,     // a model of its own
    DRAFTER_HEAD,      // it reads the model's hidden rows, and has a KV cache of its own
    DRAFTER_ASSISTANT, // a head that reads the model's KV cache too, as Gemma 4's does
};

// The head or draft model, which has no vocabulary of ours; or NULL.
const struct model *model_drafter(const struct model *model);
enum drafter_kind model_drafter_kind(const struct model *drafter);

struct llama_context_params;
struct llama_model *model_handle(const struct model *model);
const struct llama_context_params *model_context_params(const struct model *model);
