#include "api/settings.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { MAX_NAMES = 64, MAX_BIASES = 1 << 18 }; // a bias for every token of the largest vocabularies

struct setting {
    const char *name;
    size_t offset; // in struct sampling
};

#define SETTING(name)                                                                                                  \
    { #name, offsetof(struct sampling, name) }

static const struct setting reals[] = {
    SETTING(temperature),    SETTING(dynatemp_range), SETTING(dynatemp_exponent), SETTING(top_p),
    SETTING(min_p),          SETTING(typical_p),      SETTING(top_n_sigma),       SETTING(xtc_probability),
    SETTING(xtc_threshold),  SETTING(repeat_penalty), SETTING(presence_penalty),  SETTING(frequency_penalty),
    SETTING(dry_multiplier), SETTING(dry_base),
};

static const struct setting integers[] = {
    SETTING(top_k), SETTING(min_keep), SETTING(repeat_last_n), SETTING(dry_allowed_length), SETTING(dry_penalty_last_n),
};

// A string in `samplers` may spell them one letter each.
static const char sampler_letters[] = "edskypmxt";
static const char *const sampler_names[] = {"penalties", "dry",   "top_n_sigma", "top_k",      "typ_p",
                                            "top_p",     "min_p", "xtc",         "temperature"};

static bool read_seed(struct request *request, struct error *error) {
    const json_t *seed = field(request->body, "seed");
    if (!seed)
        return true;
    double number = json_number_value(seed);
    if (!json_is_number(seed) || number != floor(number))
        return fail(error, ERROR_INVALID, "seed must be an integer");
    // Clients draw seeds of 64 bits, and the sampler takes the low 32.
    request->sampling.seed =
        (uint32_t)(json_is_integer(seed) ? json_integer_value(seed) : (json_int_t)fmod(number, 0x1p32));
    return true;
}

static bool read_strings(struct request *request, const char *name, struct string_list *out, struct error *error) {
    json_t *list = NULL;
    if (!field_list(request->body, name, MAX_NAMES, &list, error))
        return false;
    const char **items = arena_alloc(&request->arena, json_array_size(list) * sizeof *items);
    *out = (struct string_list){items, (int)json_array_size(list)};
    for (int i = 0; i < out->count; i++) {
        items[i] = json_string_value(json_array_get(list, i));
        if (!items[i])
            return fail(error, ERROR_INVALID, "%s must be a list of strings", name);
    }
    return true;
}

static bool read_breakers(struct request *request, struct error *error) {
    struct string_list breakers;
    if (!field(request->body, "dry_sequence_breakers"))
        return true;
    if (!read_strings(request, "dry_sequence_breakers", &breakers, error))
        return false;
    request->sampling.dry_sequence_breakers = breakers.items;
    request->sampling.dry_sequence_breaker_count = breakers.count;
    return true;
}

static bool read_samplers(struct request *request, struct error *error) {
    const json_t *given = field(request->body, "samplers");
    struct text letters = wire_text(given);
    struct string_list names = {0};
    if (!given)
        return true;
    if (letters.size > MAX_NAMES || strspn(letters.data, sampler_letters) < letters.size)
        return field_string(request->body, "samplers", &request->sampling.samplers, error);
    if (!json_is_string(given) && !read_strings(request, "samplers", &names, error))
        return false;
    struct buffer joined = {0};
    for (size_t i = 0; i < letters.size; i++)
        buffer_printf(&joined, "%s%s", i ? ";" : "",
                      sampler_names[strchr(sampler_letters, letters.data[i]) - sampler_letters]);
    for (int i = 0; i < names.count; i++)
        buffer_printf(&joined, "%s%s", i ? ";" : "", names.items[i]);
    request->sampling.samplers = arena_copy(&request->arena, buffer_text(&joined)).data;
    buffer_free(&joined);
    return true;
}

bool settings_read(struct request *request, struct error *error) {
    char *sampling = (char *)&request->sampling;
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        if (!field_float(request->body, reals[i].name, (float *)(sampling + reals[i].offset), error))
            return false;
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        if (!field_int(request->body, integers[i].name, INT_MIN, INT_MAX, (int *)(sampling + integers[i].offset),
                       error))
            return false;
    return field_bool(request->body, "ignore_eos", &request->sampling.ignore_eos, error) && read_seed(request, error) &&
           read_breakers(request, error) && read_samplers(request, error);
}

struct biases {
    const struct vocab *vocab;
    struct logit_bias *items; // owned
    size_t count, capacity;
};

// `false` bans the token.
static bool add_bias(struct biases *biases, long long id, const json_t *amount, struct error *error) {
    if (id < 0 || id >= vocab_size(biases->vocab))
        return fail(error, ERROR_INVALID, "token %lld is not in the vocabulary", id);
    if (!json_is_false(amount) && (!json_is_number(amount) || fabs(json_number_value(amount)) > FLT_MAX))
        return fail(error, ERROR_INVALID, "a bias must be a number or false");
    if (biases->count == MAX_BIASES)
        return fail(error, ERROR_INVALID, "at most %d tokens may have a bias", MAX_BIASES);
    biases->items = alloc_grow(biases->items, &biases->capacity, biases->count + 1, sizeof *biases->items);
    biases->items[biases->count++] =
        (struct logit_bias){(token_id)id, json_is_false(amount) ? -INFINITY : (float)json_number_value(amount)};
    return true;
}

static bool add_text_bias(struct biases *biases, struct text text, const json_t *amount, struct error *error) {
    if (text.size > MAX_BIASES)
        return fail(error, ERROR_INVALID, "a string may hold at most %d bytes", MAX_BIASES);
    struct tokens tokens = {0};
    bool valid = vocab_tokenize(biases->vocab, text, 0, &tokens, error);
    for (int i = 0; valid && i < tokens.count; i++)
        valid = add_bias(biases, tokens.ids[i], amount, error);
    tokens_free(&tokens);
    return valid;
}

static bool add_pair(struct biases *biases, const json_t *pair, struct error *error) {
    const json_t *token = json_array_get(pair, 0);
    const json_t *amount = json_array_get(pair, 1);
    if (json_is_string(token))
        return add_text_bias(biases, wire_text(token), amount, error);
    return json_is_integer(token) ? add_bias(biases, json_integer_value(token), amount, error)
                                  : fail(error, ERROR_INVALID, "each item must be a token and its bias");
}

static bool collect_biases(struct biases *biases, json_t *given, struct error *error) {
    for (size_t i = 0; i < json_array_size(given); i++)
        if (!add_pair(biases, json_array_get(given, i), error))
            return false;
    const char *key;
    json_t *amount;
    json_object_foreach(given, key, amount) {
        char *end;
        long long id = strtoll(key, &end, 10);
        if (!(*key && !*end ? add_bias(biases, id, amount, error) : add_text_bias(biases, text_of(key), amount, error)))
            return false;
    }
    return json_is_array(given) || json_is_object(given) || fail(error, ERROR_INVALID, "must be an object or a list");
}

bool settings_read_bias(struct request *request, const struct vocab *vocab, struct error *error) {
    json_t *given = field(request->body, "logit_bias");
    if (!given)
        return true;
    struct biases biases = {.vocab = vocab};
    bool valid = collect_biases(&biases, given, error) || fail_within(error, "logit_bias");
    struct logit_bias *kept = arena_alloc(&request->arena, biases.count * sizeof *kept);
    for (size_t i = 0; i < biases.count; i++)
        kept[i] = biases.items[i];
    request->sampling.logit_bias = kept;
    request->sampling.logit_bias_count = (int)biases.count;
    free(biases.items);
    return valid;
}

static json_t *describe_samplers(const char *names) {
    json_t *list = json_array();
    while (names && *names) {
        size_t size = strcspn(names, ";");
        json_array_append_new(list, repaired_string((struct text){names, size}));
        names += size + (names[size] == ';');
    }
    return list;
}

json_t *settings_describe(const struct request *request) {
    const struct sampling *sampling = &request->sampling;
    json_t *settings =
        json_pack("{sI si si sb sb si sb so}", "seed", (json_int_t)sampling->seed, "max_tokens", request->max_tokens,
                  "n_predict", request->max_tokens, "ignore_eos", sampling->ignore_eos, "stream", request->stream,
                  "n_probs", request->top_logprobs, "timings_per_token", request->timings_per_token, "samplers",
                  describe_samplers(sampling->samplers));
    for (size_t i = 0; i < COUNT_OF(reals); i++) {
        struct buffer number = {0};
        wire_write_float(&number, *(const float *)((const char *)sampling + reals[i].offset));
        json_object_set_new(settings, reals[i].name, wire_verbatim(buffer_text(&number)));
        buffer_free(&number);
    }
    for (size_t i = 0; i < COUNT_OF(integers); i++)
        json_object_set_new(settings, integers[i].name,
                            json_integer(*(const int *)((const char *)sampling + integers[i].offset)));
    return settings;
}
