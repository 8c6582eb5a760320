// The stages of sampling, in the order that a request asks for. They are libllama's own, so a seed gives
// llama-server's tokens. Settings are checked here, and every logit that a stage sees is finite.
#pragma once

#include <llama.h>

#include "engine/sampler.h"

// One of each kind of stage.
enum { CHAIN_LIMIT = 9 };

// Far beyond any real logit, and far enough from overflow that sums and differences stay finite.
#define LOGIT_LIMIT 1e30F

struct chain {
    struct chain_stage {
        struct llama_sampler *sampler; // owned
        bool scales;                   // it may push a logit past LOGIT_LIMIT
    } stages[CHAIN_LIMIT];
    int count;
    struct llama_sampler *draw; // owned
    int history;                // how many of the latest tokens can be penalized
    int leaders;                // only this many of the likeliest tokens, after penalties, can win; 0 for all
};

// Call chain_free whether it succeeds or not.
bool chain_init(struct chain *chain, const struct vocab *vocab, const struct sampling *sampling, struct error *error);
void chain_free(struct chain *chain);

// `candidates` is not empty, and is reordered.
token_id chain_choose(struct chain *chain, llama_token_data *candidates, size_t count);
void chain_accept(struct chain *chain, token_id id);

static inline float logit_clamped(float logit) {
    if (logit > LOGIT_LIMIT)
        return LOGIT_LIMIT;
    return logit > -LOGIT_LIMIT ? logit : -LOGIT_LIMIT;
}
