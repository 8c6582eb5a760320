// Parses the input as GBNF, and checks that the sampler writes only text that the grammar matches.
#include <assert.h>

#include "base/memory.h"
#include "engine/grammar.h"
#include "vocab_fixture.h"

static void generate(const struct vocab *vocab, const struct grammar *grammar, uint64_t seed) {
    struct error error;
    struct sampling sampling = sampling_defaults();
    sampling.seed = 1;
    struct sampler *sampler = sampler_new(vocab, &sampling, NULL, &error);
    float *logits = alloc_zeroed((size_t)vocab_size(vocab), sizeof *logits);
    struct buffer text = {0};
    sampler_constrain(sampler, grammar, TEXT(""));
    for (int step = 0; step < 6; step++) {
        random_logits(&seed, logits, vocab_size(vocab));
        token_id id = sampler_next(sampler, logits);
        if (id == TOKEN_NONE || vocab_ends_generation(vocab, id))
            break;
        buffer_append_text(&text, vocab_piece(vocab, id));
    }
    struct matcher *matcher = matcher_new(grammar);
    for (size_t at = 0; at < text.size; at++) {
        bool accepted = matcher_accept_text(matcher, (struct text){text.data + at, 1});
        assert(accepted);
    }
    matcher_free(matcher);
    buffer_free(&text);
    free(logits);
    sampler_free(sampler);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct vocab_fixture fixture;
    if (!fixture.vocab)
        fixture = fixture_load("llama");
    struct buffer gbnf = {0};
    buffer_append_string(&gbnf, "root ::= ");
    buffer_append(&gbnf, data, size);
    struct error error;
    struct grammar *grammar = grammar_new(fixture.vocab, gbnf.data, &error);
    if (grammar)
        generate(fixture.vocab, grammar, size);
    grammar_free(grammar);
    buffer_free(&gbnf);
    return 0;
}
