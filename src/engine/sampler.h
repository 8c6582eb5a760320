// Turns logits into tokens for one reply. It needs no context, and one thread uses it at a time.
#pragma once

#include "engine/vocab.h"

struct sampler;

struct logit_bias {
    token_id id;
    float bias;
};

// Fields have llama-server's names and meanings. The pointers are borrowed until sampler_new returns.
struct sampling {
    uint32_t seed; // UINT32_MAX draws one at random
    float temperature, dynatemp_range, dynatemp_exponent;
    int top_k, min_keep;
    float top_p, min_p, typical_p, top_n_sigma;
    float xtc_probability, xtc_threshold;
    int repeat_last_n;
    float repeat_penalty, presence_penalty, frequency_penalty;
    float dry_multiplier, dry_base;
    int dry_allowed_length, dry_penalty_last_n;
    const char *const *dry_sequence_breakers;
    int dry_sequence_breaker_count;
    const char *samplers; // names in order, separated by ';'
    const struct logit_bias *logit_bias;
    int logit_bias_count;
    bool ignore_eos;
};

struct token_probability {
    token_id id;
    float logprob;
};

// llama-server's defaults.
struct sampling sampling_defaults(void);

// Penalties start from `prompt`. A bad setting fails with a message that names its field.
struct sampler *sampler_new(const struct vocab *vocab, const struct sampling *sampling, const struct tokens *prompt,
                            struct error *error);
void sampler_free(struct sampler *sampler);

// Chooses the next token and records it. Returns TOKEN_NONE if the grammar allows none.
token_id sampler_next(struct sampler *sampler, const float *logits);

// The next tokens chosen will be these, whatever the logits and the grammar.
void sampler_force(struct sampler *sampler, const token_id *ids, int count);

// A parsed GBNF grammar with the root rule `root`. Parsing can be slow, so it is done before the request is queued.
struct grammar;
struct grammar *grammar_new(const struct vocab *vocab, const char *gbnf, struct error *error);
void grammar_free(struct grammar *grammar);

// Holds the tokens that follow to a copy of `grammar`, after `already`, text that was generated but belongs to it.
// NULL lifts the constraint. Returns false, with no constraint in force, if `already` does not fit the grammar.
bool sampler_constrain(struct sampler *sampler, const struct grammar *grammar, struct text already);

// The raw softmax: fills `top` with the `count` likeliest tokens, likeliest first, and returns `chosen`'s logprob.
float logits_probabilities(const float *logits, int vocab_size, token_id chosen, struct token_probability *top,
                           int count);
