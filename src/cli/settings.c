// From flags as typed to the options that each part of the server takes.
#include "cli/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/words.h"
#include "cli/flags.h"
#include "cli/text_file.h"

enum { DEFAULT_VERBOSITY = 3 }; // llama-server's number for information

struct settings settings_defaults(void) {
    struct settings settings = {
        .engine = {.own_kernels = true, .drafts.suffixes = true},
        .http = http_options_defaults(),
        .served = {.warming = true, .slots = true, .page = true, .defaults = api_defaults()},
        .cache_mib = CACHE_MIB_AUTOMATIC,
        .cache_disk_mib = CACHE_MIB_AUTOMATIC,
        .verbosity = DEFAULT_VERBOSITY,
        .escapes = true,
        .map_weights = true,
    };
    settings.sources = arena_alloc(&settings.arena, flag_count() * sizeof *settings.sources);
    return settings;
}

void settings_free(struct settings *settings) {
    json_decref(settings->served.defaults.template_arguments);
    json_decref((json_t *)settings->served.defaults.schema);
    arena_free(&settings->arena);
}

static bool is(const char *setting, const char *value) {
    return setting && strcmp(setting, value) == 0;
}

static struct string_list list_of(struct words words) {
    return (struct string_list){words.items, words.count};
}

// Whether `name` was given, and not overruled by `rival` on the command line while it is only in the environment.
static bool stands(const struct settings *settings, const char *name, const char *rival) {
    enum flag_source source = flag_source(settings, name);
    return source != SOURCE_NONE && source >= flag_source(settings, rival);
}

// Replaces `text`, the value of `text_flag`, with the contents of the file that `file_flag` names.
static bool read_in_place_of(struct settings *settings, const char *file_flag, const char *path, const char *text_flag,
                             const char **text, struct error *error) {
    if (!path || !stands(settings, file_flag, text_flag))
        return true;
    *text = text_file_read(path, &settings->arena, error);
    if (!*text)
        return fail_within(error, "%s", file_flag);
    return text_trim(text_of(*text)).size || fail(error, ERROR_INVALID, "%s: %s is empty", file_flag, path);
}

static bool read_object(const char *flag, const char *text, json_t **object, struct error *error) {
    if (!text)
        return true;
    json_error_t cause;
    *object = json_loads(text, JSON_DECODE_ANY, &cause);
    if (!*object)
        return fail(error, ERROR_INVALID, "%s is not valid JSON: %s (line %d)", flag, cause.text, cause.line);
    return json_is_object(*object) || fail(error, ERROR_INVALID, "%s must be a JSON object", flag);
}

static bool choose_model(struct settings *settings, struct error *error) {
    if (!stands(settings, "--hf-repo", "--model"))
        settings->hub.repository = NULL;
    if (settings->hub.repository && !settings->hub.file && stands(settings, "--model", "--hf-repo"))
        settings->hub.file = settings->engine.model_path; // as llama-server reads the pair
    return settings->hub.repository || settings->engine.model_path ||
           fail(error, ERROR_INVALID, "no model is named; give -m FILE or -hf OWNER/REPO, or see --help");
}

static void complete_engine(struct settings *settings) {
    struct engine_options *engine = &settings->engine;
    engine->fit.off = settings->fit == CHOICE_OFF;
    engine->fit.cache_bytes = (size_t)MAX(settings->cache_mib, 0) << 20;
    if (settings->rope_stretch > 0 && stands(settings, "--rope-scale", "--rope-freq-scale"))
        engine->rope.frequency_scale = 1 / settings->rope_stretch;
    if (engine->load_mode)
        return;
    if (settings->direct_io)
        engine->load_mode = "dio";
    else if (settings->lock_weights)
        engine->load_mode = settings->map_weights ? "mmap+mlock" : "mlock";
    else if (!settings->map_weights)
        engine->load_mode = "none";
}

static bool complete_drafts(struct settings *settings, struct error *error) {
    static const char *const suffix_types[] = {"ngram-simple", "ngram-map-k", "ngram-map-k4v", "ngram-mod",
                                               "ngram-cache"};
    static const char *const absent_types[] = {"draft-eagle3", "draft-dflash", "draft-dspark"};
    struct draft_options *drafts = &settings->engine.drafts;
    bool off =
        !drafts->longest && (flag_source(settings, "--draft-max") || flag_source(settings, "--spec-draft-n-max"));
    if (!stands(settings, "--spec-draft-hf", "--model-draft"))
        settings->draft_repository = NULL;
    for (int i = 0; i < settings->draft_types.count; i++) {
        const char *type = settings->draft_types.items[i];
        if (is(type, "none")) {
            off = true;
        } else if (is(type, "draft-mtp") || is(type, "mtp")) {
            drafts->head = true;
        } else if (is(type, "draft-simple")) {
            if (!drafts->model_path && !settings->draft_repository)
                return fail(error, ERROR_INVALID, "--spec-type draft-simple needs a draft model; give -md FILE");
        } else if (word_among(type, absent_types, COUNT_OF(absent_types))) {
            log_line(LOG_WARNING, "ignoring --spec-type %s and its model (there are no such drafts)", type);
            drafts->model_path = settings->draft_repository = NULL;
        } else if (!word_among(type, suffix_types, COUNT_OF(suffix_types))) {
            return fail(error, ERROR_INVALID, "--spec-type: '%s' is not none, draft-mtp, draft-simple or an ngram type",
                        type);
        }
    }
    if (off) {
        *drafts = (struct draft_options){0};
        settings->draft_repository = NULL;
    }
    return true;
}

bool settings_fetch_draft(struct settings *settings, struct error *error) {
    if (!settings->draft_repository)
        return true;
    struct hub_options hub = settings->hub;
    hub.repository = settings->draft_repository;
    hub.file = stands(settings, "--model-draft", "--spec-draft-hf") ? settings->engine.drafts.model_path : NULL;
    settings->engine.drafts.model_path = hub_fetch(&hub, &settings->arena, error);
    return settings->engine.drafts.model_path || fail_within(error, "the draft model");
}

// Whoever asks for keys must never get an open server.
static bool read_keys(struct settings *settings, struct error *error) {
    if (flag_source(settings, "--api-key") && !settings->api_keys.count)
        return fail(error, ERROR_INVALID, "--api-key is empty; give a key, or leave the flag out for an open server");
    if (!flag_source(settings, "--api-key-file"))
        return true;
    const char *path = settings->api_key_file ? settings->api_key_file : "";
    const char *contents = text_file_read(path, &settings->arena, error);
    if (!contents)
        return fail_within(error, "--api-key-file");
    struct words lines = {0};
    words_split(&lines, contents, "\n", &settings->arena);
    int before = settings->api_keys.count;
    for (int i = 0; i < lines.count; i++)
        if (lines.items[i][0] != '#')
            words_add(&settings->api_keys, text_of(lines.items[i]), &settings->arena);
    return settings->api_keys.count > before || fail(error, ERROR_INVALID, "--api-key-file: %s holds no key", path);
}

static bool complete_server(struct settings *settings, struct error *error) {
    if (!read_keys(settings, error))
        return false;
    settings->http.hosts = list_of(settings->hosts);
    settings->http.api_keys = list_of(settings->api_keys);
    settings->http.cors_origins = list_of(settings->cors_origins);
    settings->http.allowed_hosts = list_of(settings->allowed_hosts);
    settings->served.aliases = list_of(settings->aliases);
    return true;
}

static bool complete_chat(struct settings *settings, struct error *error) {
    struct api_defaults *defaults = &settings->served.defaults;
    defaults->reasoning = settings->reasoning == CHOICE_ON    ? REASONING_ON
                          : settings->reasoning == CHOICE_OFF ? REASONING_OFF
                                                              : REASONING_AUTO;
    defaults->reasoning_format = is(settings->reasoning_format, "none")              ? REASONING_FORMAT_INLINE
                                 : is(settings->reasoning_format, "deepseek-legacy") ? REASONING_FORMAT_BOTH
                                                                                     : REASONING_FORMAT_APART;
    if (is(defaults->reasoning_effort, "default"))
        defaults->reasoning_effort = NULL;
    const char **source = &settings->chat.template_source;
    if (!read_in_place_of(settings, "--chat-template-file", settings->template_file, "--chat-template", source, error))
        return false;
    return read_object("--chat-template-kwargs", settings->template_arguments, &defaults->template_arguments, error);
}

static bool complete_constraint(struct settings *settings, struct error *error) {
    struct api_defaults *defaults = &settings->served.defaults;
    json_t *schema = NULL;
    bool ok =
        read_in_place_of(settings, "--grammar-file", settings->grammar_file, "--grammar", &defaults->grammar, error) &&
        read_in_place_of(settings, "--json-schema-file", settings->schema_file, "-j", &settings->schema, error) &&
        read_object("--json-schema", settings->schema, &schema, error);
    defaults->schema = schema;
    return ok && (!schema || !defaults->grammar ||
                  fail(error, ERROR_INVALID, "give --grammar or --json-schema, but not both"));
}

static void unescape(struct words *words, struct arena *arena) {
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    for (int i = 0; i < words->count; i++) {
        const char *from = words->items[i];
        char *to = arena_alloc(arena, strlen(from) + 1);
        for (words->items[i] = to; *from; to++) {
            const char *letter = from[0] == '\\' && from[1] ? strchr(letters, from[1]) : NULL;
            *to = *(letter ? &meanings[letter - letters] : from);
            from += letter ? 2 : 1;
        }
    }
}

static bool read_logit_biases(struct settings *settings, struct sampling *sampling, struct error *error) {
    struct logit_bias *biases = arena_alloc(&settings->arena, (size_t)settings->logit_biases.count * sizeof *biases);
    for (int i = 0; i < settings->logit_biases.count; i++) {
        const char *word = settings->logit_biases.items[i];
        char *sign;
        long id = strtol(word, &sign, 10);
        double bias = -INFINITY;
        if (sign == word || id < 0 || id > INT32_MAX || (*sign != '+' && *sign != '-') ||
            !(is(sign, "-inf") || word_to_real(sign, &bias)))
            return fail(error, ERROR_INVALID, "--logit-bias: '%s' is not ID+BIAS or ID-BIAS", word);
        biases[i] = (struct logit_bias){(token_id)id, (float)bias};
    }
    sampling->logit_bias = biases;
    sampling->logit_bias_count = settings->logit_biases.count;
    return true;
}

static bool spell_samplers(struct settings *settings, struct sampling *sampling, struct error *error) {
    static const char letters[] = "edskypmxt";
    static const char *const names[] = {"penalties", "dry",   "top_n_sigma", "top_k",      "typ_p",
                                        "top_p",     "min_p", "xtc",         "temperature"};
    if (!settings->sampler_letters)
        return true;
    if (settings->sampler_letters[strspn(settings->sampler_letters, letters)])
        return fail(error, ERROR_INVALID, "--sampler-seq takes only the letters %s", letters);
    struct buffer list = {0};
    for (const char *letter = settings->sampler_letters; *letter; letter++)
        buffer_printf(&list, "%s%s", list.size ? ";" : "", names[strcspn(letters, (char[]){*letter, '\0'})]);
    sampling->samplers = arena_copy(&settings->arena, buffer_text(&list)).data;
    buffer_free(&list);
    return true;
}

static bool complete_sampling(struct settings *settings, struct error *error) {
    struct sampling *sampling = &settings->served.defaults.sampling;
    if (settings->escapes) {
        unescape(&settings->stops, &settings->arena);
        unescape(&settings->dry_breakers, &settings->arena);
    }
    settings->served.defaults.stops = list_of(settings->stops);
    struct words breakers = settings->dry_breakers;
    if (breakers.count) {
        sampling->dry_sequence_breakers = breakers.items;
        sampling->dry_sequence_breaker_count = is(breakers.items[breakers.count - 1], "none") ? 0 : breakers.count;
    }
    if (!sampling->samplers) // the flag was given an empty list
        sampling->samplers = "";
    return read_logit_biases(settings, sampling, error) && spell_samplers(settings, sampling, error);
}

bool settings_complete(struct settings *settings, struct error *error) {
    complete_engine(settings);
    return choose_model(settings, error) && complete_drafts(settings, error) && complete_server(settings, error) &&
           complete_chat(settings, error) && complete_constraint(settings, error) && complete_sampling(settings, error);
}

static bool can_sample(const struct settings *settings, const struct model *model, struct error *error) {
    struct sampler *sampler =
        sampler_new(model_vocab(model), &settings->served.defaults.sampling, &(struct tokens){0}, error);
    if (sampler)
        sampler_free(sampler);
    return sampler;
}

// A bad value in the file is passed over: the user cannot be expected to edit a model.
static void adopt_sampling_value(struct settings *settings, const struct model *model, const char *key,
                                 const char *flag_name) {
    char value[256];
    struct flag_cursor at;
    bool negated;
    if (flag_source(settings, flag_name) || !model_metadata(model, key, value, sizeof value) || !value[0] ||
        !flag_find(text_of(flag_name), &at, &negated))
        return;
    struct sampling before = settings->served.defaults.sampling;
    struct error error;
    if (flag_store(at.flag, value, settings, &error) && can_sample(settings, model, &error))
        return;
    settings->served.defaults.sampling = before;
    log_line(LOG_WARNING, "ignoring the model's %s: %s", key, error.message);
}

static void adopt_sampling(struct settings *settings, const struct model *model) {
    static const char *const keys[][2] = {
        {"general.sampling.top_k", "--top-k"},
        {"general.sampling.top_p", "--top-p"},
        {"general.sampling.min_p", "--min-p"},
        {"general.sampling.xtc_probability", "--xtc-probability"},
        {"general.sampling.xtc_threshold", "--xtc-threshold"},
        {"general.sampling.temp", "--temp"},
        {"general.sampling.penalty_last_n", "--repeat-last-n"},
        {"general.sampling.penalty_repeat", "--repeat-penalty"},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        adopt_sampling_value(settings, model, keys[i][0], keys[i][1]);
    if (!settings->sampler_letters)
        adopt_sampling_value(settings, model, "general.sampling.sequence", "--samplers");
    char mirostat[16];
    if (model_metadata(model, "general.sampling.mirostat", mirostat, sizeof mirostat) && !is(mirostat, "0"))
        log_line(LOG_WARNING, "ignoring the model's general.sampling.mirostat: there is no such sampler");
}

bool settings_adopt_model(struct settings *settings, const struct model *model, struct error *error) {
    if (!can_sample(settings, model, error))
        return fail_within(error, "sampling flags");
    adopt_sampling(settings, model);
    struct chat_options *chat = &settings->chat;
    if (!chat->template_source) {
        chat->template_source = model_facts(model)->chat_template;
        chat->tool_use_template_source = model_facts(model)->tool_use_template;
    }
    return true;
}
