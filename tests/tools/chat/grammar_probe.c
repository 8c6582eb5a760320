// Usage: grammar_probe MODEL. Answers each line of JSON on standard input with one on standard output.
//   in:  {"schema" | "gbnf" | "without", "spelling", "lenient", "raw_until", "texts": [...], "samples", "top_k"}
//   out: {"error"}, or {"size", "seconds", "matches": [...], "samples": [...], "stuck", "tokens", "sampling_seconds"}
// With a schema, it also gives "types" and "properties". Samples come from random logits.
#include <time.h>

#include "base/memory.h"
#include "chat/schema.h"
#include "engine/grammar.h"
#include "vocab_fixture.h"

enum { SAMPLE_TOKENS = 400 }; // a sample that has not ended by then is dropped

static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static struct text text_at(const json_t *string) {
    return (struct text){json_string_value(string), json_string_length(string)};
}

static int integer_at(const json_t *request, const char *key) {
    return (int)json_integer_value(json_object_get(request, key));
}

static struct grammar *build(const struct vocab *vocab, const json_t *request, json_t *answer, struct error *error) {
    if (json_object_get(request, "gbnf"))
        return grammar_new(vocab, json_string_value(json_object_get(request, "gbnf")), error);
    const json_t *schema = json_object_get(request, "schema");
    const json_t *raw_until = json_object_get(request, "raw_until");
    struct schema_options options = {.spelling = (enum schema_spelling)integer_at(request, "spelling"),
                                     .lenient = json_is_true(json_object_get(request, "lenient"))};
    struct gbnf *gbnf = gbnf_new();
    const char *rule = NULL;
    if (!schema)
        rule = gbnf_without(gbnf, text_at(json_object_get(request, "without")));
    else if (raw_until)
        rule = schema_raw_string_rule(gbnf, schema, &options, text_at(raw_until), error);
    else
        rule = schema_rule(gbnf, schema, &options, error);
    if (rule)
        gbnf_define(gbnf, "root", "%s", rule);
    struct grammar *grammar = rule ? grammar_new(vocab, gbnf_text(gbnf), error) : NULL;
    json_object_set_new(answer, "size", json_integer((json_int_t)strlen(gbnf_text(gbnf))));
    json_object_set_new(answer, "types", json_integer(schema_types(schema, NULL)));
    json_object_set_new(answer, "properties", schema_properties(schema, NULL));
    gbnf_free(gbnf);
    return grammar;
}

static json_t *match_all(const struct grammar *grammar, const json_t *texts) {
    json_t *matches = json_array();
    for (size_t i = 0; i < json_array_size(texts); i++) {
        struct matcher *matcher = matcher_new(grammar);
        struct text text = text_at(json_array_get(texts, i));
        size_t at = 0;
        while (at < text.size && matcher_accept_text(matcher, text_slice(text, at, at + 1)))
            at++;
        json_array_append_new(matches, json_boolean(at == text.size && matcher_complete(matcher)));
        matcher_free(matcher);
    }
    return matches;
}

// Favours the tokens that close things, or a sample would hardly ever end.
static struct sampler *closing_sampler(const struct vocab *vocab, int top_k, uint64_t *seed) {
    struct logit_bias biases[64];
    struct sampling sampling = sampling_defaults();
    sampling.seed = (uint32_t)random_below(seed, INT32_MAX);
    sampling.top_k = top_k;
    sampling.logit_bias = biases;
    float push = (float)(2 + random_below(seed, 4));
    for (token_id id = 0; id < vocab_size(vocab) && sampling.logit_bias_count < (int)COUNT_OF(biases); id++) {
        struct text piece = vocab_piece(vocab, id);
        if (vocab_ends_generation(vocab, id) || (piece.size == 1 && *piece.data && strchr("\"']},\\<", *piece.data)))
            biases[sampling.logit_bias_count++] = (struct logit_bias){id, push};
    }
    struct error error;
    return sampler_new(vocab, &sampling, NULL, &error);
}

// `noise` has twice as many logits as the vocabulary has tokens.
static void sample(const struct vocab *vocab, const struct grammar *grammar, const json_t *request, const float *noise,
                   json_t *answer) {
    json_t *samples = json_array();
    int stuck = 0;
    int tokens = 0;
    double seconds = 0;
    uint64_t seed = 1;
    for (int i = 0; i < integer_at(request, "samples"); i++) {
        struct sampler *sampler = closing_sampler(vocab, integer_at(request, "top_k"), &seed);
        struct buffer text = {0};
        token_id id = 0;
        double start = cpu_seconds();
        sampler_constrain(sampler, grammar, TEXT(""));
        for (int step = 0; step < SAMPLE_TOKENS; step++, tokens++) {
            id = sampler_next(sampler, noise + random_below(&seed, vocab_size(vocab)));
            if (id == TOKEN_NONE || vocab_ends_generation(vocab, id))
                break;
            buffer_append_text(&text, vocab_piece(vocab, id));
        }
        seconds += cpu_seconds() - start;
        stuck += id == TOKEN_NONE;
        if (vocab_ends_generation(vocab, id) &&
            json_array_append_new(samples, json_stringn(buffer_text(&text).data, text.size)))
            json_array_append_new(samples, json_null()); // not UTF-8
        buffer_free(&text);
        sampler_free(sampler);
    }
    json_object_update_new(answer, json_pack("{sosisisf}", "samples", samples, "stuck", stuck, "tokens", tokens,
                                             "sampling_seconds", seconds));
}

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    struct vocab_fixture fixture = fixture_load(arguments[1]);
    float *noise = alloc_zeroed(2 * (size_t)vocab_size(fixture.vocab), sizeof *noise);
    uint64_t seed = 1;
    random_logits(&seed, noise, 2 * vocab_size(fixture.vocab));
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        json_t *request = json_loads(line, JSON_ALLOW_NUL, NULL);
        json_t *answer = json_object();
        struct error error;
        double start = cpu_seconds();
        struct grammar *grammar = build(fixture.vocab, request, answer, &error);
        json_object_set_new(answer, "seconds", json_real(cpu_seconds() - start));
        if (grammar) {
            json_object_set_new(answer, "matches", match_all(grammar, json_object_get(request, "texts")));
            sample(fixture.vocab, grammar, request, noise, answer);
        } else {
            json_object_set_new(answer, "error", json_string(error.message));
        }
        json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
        puts("");
        fflush(stdout);
        grammar_free(grammar);
        json_decref(request);
        json_decref(answer);
    }
    free(line);
    free(noise);
    fixture_free(fixture);
    return 0;
}
