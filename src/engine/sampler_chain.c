#include "engine/sampler_chain.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    HISTORY_LIMIT = 1 << 20, // tokens; libllama allocates the window at once
    BREAKER_LIMIT = 64,      // libllama reads the whole vocabulary for each
};

// Below this a temperature is greedy in effect, and dividing by it could overflow.
#define COLDEST 1e-7F

enum stage { PENALTIES, DRY, TOP_N_SIGMA, TOP_K, TYPICAL, TOP_P, MIN_P, XTC, TEMPERATURE };

// In lower case, without '-' and '_'.
static const struct {
    const char *name;
    enum stage stage;
} stage_names[] = {
    {"penalties", PENALTIES},
    {"dry", DRY},
    {"topnsigma", TOP_N_SIGMA},
    {"topk", TOP_K},
    {"typp", TYPICAL},
    {"typ", TYPICAL},
    {"typical", TYPICAL},
    {"typicalp", TYPICAL},
    {"topp", TOP_P},
    {"nucleus", TOP_P},
    {"minp", MIN_P},
    {"xtc", XTC},
    {"temp", TEMPERATURE},
    {"temperature", TEMPERATURE},
};

struct sampling sampling_defaults(void) {
    static const char *const breakers[] = {"\n", ":", "\"", "*"};
    return (struct sampling){
        .seed = UINT32_MAX,
        .temperature = 0.8F,
        .dynatemp_exponent = 1,
        .top_k = 40,
        .top_p = 0.95F,
        .min_p = 0.05F,
        .typical_p = 1,
        .top_n_sigma = -1,
        .xtc_threshold = 0.1F,
        .repeat_last_n = 64,
        .repeat_penalty = 1,
        .dry_base = 1.75F,
        .dry_allowed_length = 2,
        .dry_penalty_last_n = 64,
        .dry_sequence_breakers = breakers,
        .dry_sequence_breaker_count = COUNT_OF(breakers),
        .samplers = "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature",
    };
}

static bool check_numbers(const struct sampling *s, struct error *error) {
    const struct {
        const char *name;
        double value, least;
    } fields[] = {
#define FIELD(name, least) {#name, s->name, least}
        FIELD(temperature, -INFINITY),
        FIELD(dynatemp_range, -INFINITY),
        FIELD(dynatemp_exponent, 0),
        FIELD(min_keep, 0),
        FIELD(top_p, -INFINITY),
        FIELD(min_p, -INFINITY),
        FIELD(typical_p, -INFINITY),
        FIELD(top_n_sigma, -INFINITY),
        FIELD(xtc_probability, -INFINITY),
        FIELD(xtc_threshold, -INFINITY),
        FIELD(repeat_last_n, -1),
        FIELD(repeat_penalty, 1e-6), // logits are divided by it
        FIELD(presence_penalty, -INFINITY),
        FIELD(frequency_penalty, -INFINITY),
        FIELD(dry_multiplier, -INFINITY),
        FIELD(dry_base, -INFINITY),
        FIELD(dry_allowed_length, 0),
        FIELD(dry_penalty_last_n, -1),
#undef FIELD
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!isfinite(fields[i].value))
            return fail(error, ERROR_INVALID, "%s must be a finite number", fields[i].name);
        if (fields[i].value < fields[i].least)
            return fail(error, ERROR_INVALID, "%s must be at least %g", fields[i].name, fields[i].least);
    }
    return true;
}

static bool check_breakers(const struct sampling *s, struct error *error) {
    if (s->dry_sequence_breaker_count > BREAKER_LIMIT)
        return fail(error, ERROR_INVALID, "dry_sequence_breakers has more than %d entries", BREAKER_LIMIT);
    for (int i = 0; i < s->dry_sequence_breaker_count; i++)
        if (!utf8_valid(text_of(s->dry_sequence_breakers[i])))
            return fail(error, ERROR_INVALID, "dry_sequence_breakers must be valid UTF-8");
    return true;
}

static float unit(float value) {
    return fminf(fmaxf(value, 0), 1);
}

static int window(int last_n) {
    return last_n < 0 ? HISTORY_LIMIT : MIN(last_n, HISTORY_LIMIT);
}

// Brings settings into range where llama-server does so without complaint.
static struct sampling normalized(struct sampling s) {
    s.temperature = s.temperature < COLDEST ? 0 : s.temperature;
    s.top_p = unit(s.top_p);
    s.min_p = unit(s.min_p);
    s.xtc_probability = unit(s.xtc_probability);
    s.xtc_threshold = unit(s.xtc_threshold);
    s.dry_base = s.dry_base < 1 ? sampling_defaults().dry_base : s.dry_base;
    s.repeat_last_n = window(s.repeat_last_n);
    s.dry_penalty_last_n = window(s.dry_penalty_last_n);
    s.samplers = s.samplers ? s.samplers : sampling_defaults().samplers;
    return s;
}

static struct llama_sampler *penalties_new(const struct vocab *vocab, const struct sampling *s) {
    (void)vocab;
    return llama_sampler_init_penalties(
#if ENGINE_PENALTIES_TAKE_VOCAB
        vocab_size(vocab),
#endif
        s->repeat_last_n, s->repeat_penalty, s->frequency_penalty, s->presence_penalty);
}

static struct llama_sampler *dry_new(const struct vocab *vocab, const struct sampling *s) {
    return llama_sampler_init_dry(vocab_handle(vocab),
#if ENGINE_DRY_TAKES_CONTEXT
                                  HISTORY_LIMIT,
#endif
                                  s->dry_multiplier, s->dry_base, s->dry_allowed_length, s->dry_penalty_last_n,
                                  (const char **)s->dry_sequence_breakers, (size_t)s->dry_sequence_breaker_count);
}

// NULL for a stage that its settings turn off.
static struct llama_sampler *stage_new(enum stage stage, const struct vocab *vocab, const struct sampling *s) {
    size_t keep = (size_t)s->min_keep;
    bool penalizes = s->repeat_penalty != 1 || s->frequency_penalty != 0 || s->presence_penalty != 0;
    switch (stage) {
    case PENALTIES:
        return penalizes && s->repeat_last_n ? penalties_new(vocab, s) : NULL;
    case DRY:
        return s->dry_multiplier != 0 && s->dry_penalty_last_n ? dry_new(vocab, s) : NULL;
    case TOP_N_SIGMA:
        return s->top_n_sigma > 0 ? llama_sampler_init_top_n_sigma(s->top_n_sigma) : NULL;
    case TOP_K:
        return s->top_k > 0 ? llama_sampler_init_top_k(s->top_k) : NULL;
    case TYPICAL:
        return s->typical_p < 1 ? llama_sampler_init_typical(s->typical_p, keep) : NULL;
    case TOP_P:
        return s->top_p < 1 ? llama_sampler_init_top_p(s->top_p, keep) : NULL;
    case MIN_P:
        return s->min_p > 0 ? llama_sampler_init_min_p(s->min_p, keep) : NULL;
    case XTC:
        return s->xtc_probability > 0 ? llama_sampler_init_xtc(s->xtc_probability, s->xtc_threshold, keep, s->seed)
                                      : NULL;
    default:
        return llama_sampler_init_temp_ext(s->temperature, s->dynatemp_range, s->dynatemp_exponent);
    }
}

static bool stage_named(struct text name, enum stage *stage, struct error *error) {
    char plain[16] = "";
    size_t size = 0;
    for (size_t i = 0; i < name.size && size + 1 < sizeof plain; i++)
        if (name.data[i] != '-' && name.data[i] != '_')
            plain[size++] = (char)tolower((uint8_t)name.data[i]);
    for (size_t i = 0; i < COUNT_OF(stage_names); i++) {
        *stage = stage_names[i].stage;
        if (strcmp(plain, stage_names[i].name) == 0)
            return true;
    }
    return fail(error, ERROR_INVALID, "samplers: \"%.*s\" is not one of %s", (int)MIN(name.size, 40), name.data,
                sampling_defaults().samplers);
}

// See `leaders` in struct chain. Penalties may come first, since the caller always includes the tokens that they touch.
static int count_leaders(const enum stage *stages, int count, const struct sampling *s) {
    int leaders = 0;
    int at = 0;
    while (at < count && (stages[at] == PENALTIES || stages[at] == DRY))
        at++;
    // Each stage that this loop passes keeps the likeliest token first.
    for (bool whole = true; at < count; at++) {
        enum stage stage = stages[at];
        if (stage == PENALTIES || stage == DRY || stage == TYPICAL || stage == XTC)
            break;
        bool fixed_temperature = stage == TEMPERATURE && s->dynatemp_range <= 0;
        if (fixed_temperature && s->temperature == 0 && at == count - 1)
            return 1;
        if (stage == TOP_K && whole)
            leaders = s->top_k;
        whole = whole && fixed_temperature;
    }
    return leaders;
}

bool chain_init(struct chain *chain, const struct vocab *vocab, const struct sampling *sampling, struct error *error) {
    *chain = (struct chain){0};
    if (!check_numbers(sampling, error) || !check_breakers(sampling, error))
        return false;
    struct sampling s = normalized(*sampling);
    enum stage stages[CHAIN_LIMIT] = {0};
    bool named[CHAIN_LIMIT] = {0};
    for (const char *at = s.samplers; *at; at += *at == ';') {
        struct text name = {at, strcspn(at, ";")};
        at += name.size;
        if (!text_trim(name).size)
            continue;
        enum stage stage = TEMPERATURE;
        if (!stage_named(text_trim(name), &stage, error))
            return false;
        if (named[stage])
            return fail(error, ERROR_INVALID, "samplers: \"%.*s\" is named twice", (int)MIN(name.size, 40), name.data);
        named[stage] = true;
        struct llama_sampler *sampler = stage_new(stage, vocab, &s);
        if (!sampler)
            continue;
        bool penalizes = stage == PENALTIES || stage == DRY;
        if (penalizes)
            chain->history = MAX(chain->history, stage == DRY ? s.dry_penalty_last_n : s.repeat_last_n);
        stages[chain->count] = stage;
        chain->stages[chain->count++] = (struct chain_stage){sampler, penalizes || stage == TEMPERATURE};
    }
    chain->leaders = count_leaders(stages, chain->count, &s);
    chain->draw = llama_sampler_init_dist(s.seed);
    return true;
}

void chain_free(struct chain *chain) {
    for (int i = 0; i < chain->count; i++)
        llama_sampler_free(chain->stages[i].sampler);
    llama_sampler_free(chain->draw);
}

token_id chain_choose(struct chain *chain, llama_token_data *candidates, size_t count) {
    llama_token_data_array array = {.data = candidates, .size = count, .selected = -1};
    for (int i = 0; i < chain->count; i++) {
        llama_sampler_apply(chain->stages[i].sampler, &array);
        for (size_t j = 0; chain->stages[i].scales && j < array.size; j++)
            array.data[j].logit = logit_clamped(array.data[j].logit);
    }
    llama_sampler_apply(chain->draw, &array);
    return array.data[array.selected].id;
}

void chain_accept(struct chain *chain, token_id id) {
    for (int i = 0; i < chain->count; i++)
        llama_sampler_accept(chain->stages[i].sampler, id);
}
