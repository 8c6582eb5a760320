#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"
#include "engine/sampler_chain.h"
#include "vocab_fixture.h"

// cmocka has a macro of the same name as our error function, so it comes last.
#include <cmocka.h>

static struct vocab *vocab;
static float *logits;
static int size;

#define PICK(seed, ...) ((float[]){__VA_ARGS__}[random_below(seed, COUNT_OF(((float[]){__VA_ARGS__})))])

static struct sampler *sampler_for(struct sampling sampling, const char *gbnf) {
    struct error error;
    struct sampler *sampler = sampler_new(vocab, &sampling, NULL, &error);
    assert_non_null(sampler);
    struct grammar *grammar = gbnf ? grammar_new(vocab, gbnf, &error) : NULL;
    assert_true(!gbnf || (grammar && sampler_constrain(sampler, grammar, TEXT(""))));
    grammar_free(grammar);
    return sampler;
}

static token_id token_of(const char *piece) {
    token_id id = size - 1;
    while (!text_equal(vocab_piece(vocab, id), text_of(piece)))
        id--;
    return id;
}

static struct sampling random_settings(uint64_t *seed) {
    static const char *const orders[] = {NULL, "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature",
                                         "top-k;penalties;min_p;temp", "min_p;top_k;temperature",
                                         "dry;penalties;top_k"};
    struct sampling s = sampling_defaults();
    s.seed = (uint32_t)random_below(seed, 1000);
    s.samplers = orders[random_below(seed, COUNT_OF(orders))];
    s.temperature = PICK(seed, 0, 0.8F, 1.5F);
    s.dynatemp_range = PICK(seed, 0, 0, 0.5F);
    s.top_k = (int)PICK(seed, 0, 1, 5, 40, 40, 200);
    s.top_p = PICK(seed, 1, 0.9F);
    s.min_p = PICK(seed, 0, 0.05F);
    s.typical_p = PICK(seed, 1, 1, 0.7F);
    s.top_n_sigma = PICK(seed, -1, -1, 1);
    s.xtc_probability = PICK(seed, 0, 0, 0.5F);
    s.repeat_penalty = PICK(seed, 1, 1.3F, 0.5F);
    s.presence_penalty = PICK(seed, 0, 1.5F, -2);
    s.dry_multiplier = PICK(seed, 0, 0.8F);
    s.repeat_last_n = (int)PICK(seed, 4, 64, -1);
    return s;
}

// What llama-server does: every token is a candidate, and libllama's grammar masks them all after a miss.
static token_id reference_next(struct chain *chain, struct llama_sampler *grammar, struct logit_bias bias) {
    llama_token_data *all = alloc_zeroed((size_t)size, sizeof *all);
    token_id id = TOKEN_NONE;
    for (int masked = 0; masked < 2; masked++) {
        for (token_id i = 0; i < size; i++)
            all[i] = (llama_token_data){i, logits[i] + (i == bias.id ? bias.bias : 0), 0};
        if (masked)
            llama_sampler_apply(grammar, &(llama_token_data_array){all, (size_t)size, -1, false});
        size_t count = 0;
        for (token_id i = 0; i < size; i++)
            if (all[i].logit > -INFINITY && !(masked && vocab_is_control(vocab, i)))
                all[count++] = all[i];
        id = chain_choose(chain, all, count);
        llama_token_data one = {id, 0, 0};
        if (grammar)
            llama_sampler_apply(grammar, &(llama_token_data_array){&one, 1, -1, false});
        if (one.logit == 0)
            break;
    }
    free(all);
    chain_accept(chain, id);
    if (grammar)
        llama_sampler_accept(grammar, id);
    return id;
}

static void shortcuts_give_the_tokens_of_the_whole_vocabulary(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        struct sampling sampling = random_settings(&seed);
        struct logit_bias bias = {random_below(&seed, size), PICK(&seed, 6, -INFINITY)};
        sampling.logit_bias = &bias;
        sampling.logit_bias_count = 1;
        const char *gbnf = round % 2 ? "root ::= ([a-z]{1,5} (\" \" | [0-9]+)){99}" : NULL;
        struct llama_sampler *grammar = gbnf ? llama_sampler_init_grammar(vocab_handle(vocab), gbnf, "root") : NULL;
        struct sampler *sampler = sampler_for(sampling, gbnf);
        struct chain chain;
        struct error error;
        assert_true(chain_init(&chain, vocab, &sampling, &error));
        for (int step = 0; step < 20; step++) {
            // The same few distributions come back, so that penalties matter. Ties have no fixed order, so none occur.
            uint64_t logit_seed = (uint64_t)round * 3 + (uint64_t)step % 3;
            random_logits(&logit_seed, logits, size);
            assert_int_equal(sampler_next(sampler, logits), reference_next(&chain, grammar, bias));
        }
        chain_free(&chain);
        llama_sampler_free(grammar);
        sampler_free(sampler);
    }
}

static void a_grammar_keeps_the_odds_among_allowed_tokens(void **state) {
    (void)state;
    struct sampling sampling = sampling_defaults();
    sampling.seed = 1;
    sampling.temperature = 1;
    struct sampler *sampler = sampler_for(sampling, "root ::= [#%]{4000}");
    for (token_id id = 0; id < size; id++)
        logits[id] =
            strpbrk(vocab_piece(vocab, id).size ? (char[]){*vocab_piece(vocab, id).data, 0} : "", "#%") ? -99 : 9;
    logits[token_of("#")] = logf(3);
    logits[token_of("%")] = 0;
    int hashes = 0;
    for (int i = 0; i < 4000; i++)
        hashes += sampler_next(sampler, logits) == token_of("#");
    assert_in_range(hashes, 2900, 3100);
    assert_true(vocab_ends_generation(vocab, sampler_next(sampler, logits)));
    sampler_free(sampler);
}

static void wild_logits_and_settings_never_choose_a_hopeless_token(void **state) {
    (void)state;
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        struct sampling s = random_settings(&seed);
        s.temperature = PICK(&seed, -1, 1e-38F, 1e-6F, 1, 3e38F);
        s.dynatemp_range = PICK(&seed, 0, 3e38F, -1);
        s.dynatemp_exponent = PICK(&seed, 0, 1, 3e38F);
        s.frequency_penalty = PICK(&seed, 0, 3e38F, -3e38F);
        s.dry_multiplier = PICK(&seed, 0, 3e38F, -3e38F);
        s.top_p = PICK(&seed, -1, 0, 7);
        s.min_p = PICK(&seed, -1, 1, 7);
        s.typical_p = PICK(&seed, -1, 0, 1);
        s.top_n_sigma = PICK(&seed, -1, 1e-30F, 3e38F);
        s.xtc_threshold = PICK(&seed, -1, 0.1F);
        s.min_keep = (int)PICK(&seed, 0, 1e9F);
        struct sampler *sampler = sampler_for(s, NULL);
        for (token_id id = 0; id < size; id++)
            logits[id] = PICK(&seed, NAN, -INFINITY, INFINITY, 3e38F, -3e38F, 0, 1);
        for (int step = 0; step < 5; step++) {
            token_id id = sampler_next(sampler, logits);
            assert_in_range(id, 0, size - 1);
            assert_true(logits[id] > -INFINITY);
        }
        for (token_id id = 0; id < size; id++)
            logits[id] = NAN;
        assert_int_equal(sampler_next(sampler, logits), TOKEN_NONE);
        sampler_free(sampler);
    }
}

static void assert_refused(struct sampling sampling, const char *word) {
    struct error error;
    assert_null(sampler_new(vocab, &sampling, NULL, &error));
    assert_non_null(strstr(error.message, word));
}

static void bad_settings_are_named(void **state) {
    (void)state;
    assert_refused((struct sampling){.temperature = NAN}, "temperature");
    assert_refused((struct sampling){.repeat_penalty = 0}, "repeat_penalty");
    assert_refused((struct sampling){.repeat_penalty = 1, .samplers = "top_k;magic"}, "magic");
    assert_refused((struct sampling){.repeat_penalty = 1, .samplers = "dry;top_k;DRY"}, "twice");
    struct logit_bias *bans = alloc_zeroed((size_t)size + 1, sizeof *bans);
    for (token_id id = 0; id <= size; id++)
        bans[id] = (struct logit_bias){id, -INFINITY};
    assert_refused((struct sampling){.repeat_penalty = 1, .logit_bias = bans, .logit_bias_count = size}, "every token");
    assert_refused((struct sampling){.repeat_penalty = 1, .logit_bias = bans + size, .logit_bias_count = 1},
                   "vocabulary");
    free(bans);
}

static void control_tokens_match_only_literals_and_forced_ones_pass(void **state) {
    (void)state;
    struct sampling greedy = sampling_defaults();
    greedy.temperature = 0;
    token_id control = vocab_bos(vocab);
    memset(logits, 0, (size_t)size * sizeof *logits);
    logits[control] = 2;
    logits[token_of("#")] = 1;
    char gbnf[64];
    snprintf(gbnf, sizeof gbnf, "root ::= [^!]* \"!\" <[%d]>", control);
    struct sampler *sampler = sampler_for(greedy, gbnf);
    assert_int_equal(sampler_next(sampler, logits), token_of("#"));
    sampler_force(sampler, (token_id[]){token_of("!"), token_of("%")}, 2);
    assert_int_equal(sampler_next(sampler, logits), token_of("!"));
    assert_int_equal(sampler_next(sampler, logits), token_of("%"));
    assert_int_equal(sampler_next(sampler, logits), control);
    assert_true(vocab_ends_generation(vocab, sampler_next(sampler, logits)));

    struct error error;
    struct grammar *grammar = grammar_new(vocab, "root ::= \"#%\"", &error);
    assert_true(sampler_constrain(sampler, grammar, TEXT("#")));
    assert_true(text_equal(vocab_piece(vocab, sampler_next(sampler, logits)), TEXT("%")));
    assert_false(sampler_constrain(sampler, grammar, TEXT("%")));
    assert_int_equal(sampler_next(sampler, logits), control);
    grammar_free(grammar);
    sampler_free(sampler);
}

static void probabilities_are_the_raw_softmax(void **state) {
    (void)state;
    struct token_probability top[3];
    float logprob = logits_probabilities((float[]){0, NAN, logf(3), -INFINITY}, 4, 0, top, 3);
    assert_float_equal(logprob, logf(0.25F), 1e-6);
    assert_float_equal(top[0].logprob, logf(0.75F), 1e-6);
    assert_true(top[0].id == 2 && top[1].id == 0 && top[2].id == 1 && isfinite(top[2].logprob));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shortcuts_give_the_tokens_of_the_whole_vocabulary),
        cmocka_unit_test(a_grammar_keeps_the_odds_among_allowed_tokens),
        cmocka_unit_test(wild_logits_and_settings_never_choose_a_hopeless_token),
        cmocka_unit_test(bad_settings_are_named),
        cmocka_unit_test(control_tokens_match_only_literals_and_forced_ones_pass),
        cmocka_unit_test(probabilities_are_the_raw_softmax),
    };
    struct vocab_fixture fixture = fixture_load("llama");
    vocab = fixture.vocab;
    size = vocab_size(vocab);
    logits = alloc_zeroed((size_t)size, sizeof *logits);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    free(logits);
    fixture_free(fixture);
    return failures;
}
