// Loads only the vocabulary of a GGUF file, and draws repeatable random numbers, for tests that need no weights.
#pragma once

#include <assert.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/vocab.h"

struct vocab_fixture {
    struct llama_model *model;
    struct vocab *vocab;
};

static inline void fixture_log(enum ggml_log_level level, const char *text, void *context) {
    (void)context;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

// `name` is a path, or the name of a model in $REPRISE_MODELS.
static inline struct vocab_fixture fixture_load(const char *name) {
    const char *folder = getenv("REPRISE_MODELS");
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.gguf", folder ? folder : "build/models", name);
    llama_log_set(fixture_log, NULL);
    struct llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    struct llama_model *model = llama_model_load_from_file(strchr(name, '/') ? name : path, params);
    if (!model)
        exit(1);
    return (struct vocab_fixture){model, vocab_new((struct metadata){model, NULL})};
}

static inline void fixture_free(struct vocab_fixture fixture) {
    vocab_free(fixture.vocab);
    llama_model_free(fixture.model);
}

static inline int random_below(uint64_t *seed, int limit) {
    assert(limit > 0);
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)limit);
}

// Roughly normal, with a deviation of 2.
static inline void random_logits(uint64_t *seed, float *logits, int count) {
    const int steps = 1 << 20;
    for (int i = 0; i < count; i++) {
        int sum = 0;
        for (int term = 0; term < 3; term++)
            sum += random_below(seed, steps);
        logits[i] = 4.0F * (float)sum / (float)steps - 6;
    }
}
