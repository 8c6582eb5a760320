#include "api/request.h"

#include <limits.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "api/settings.h"
#include "base/memory.h"

// Each is searched for after each token, on the scheduler's thread.
enum { MAX_STOPS = 256, MAX_STOP_BYTES = 1024 };

// Fields of llama-server that would change the answer.
static const struct {
    const char *name, *why;
} unsupported[] = {
    {"mirostat", "use the other samplers"},
    {"lora", "this server loads no adapters"},
    {"grammar_lazy", "a grammar holds from the first token"},
    {"post_sampling_probs", "probabilities are those of the raw softmax"},
    {"n_indent", "use stop strings"},
    {"response_fields", "the whole answer is sent"},
};

struct tenant tenant_of(const char *key, struct text salt) {
    struct buffer both = {0};
    buffer_append(&both, key, strlen(key) + 1); // the NUL keeps a key and a salt from spelling another key
    buffer_append_text(&both, salt);
    struct tenant tenant;
    SHA256((const unsigned char *)both.data, both.size, tenant.digest);
    buffer_free(&both);
    return tenant;
}

static bool check_supported(const json_t *body, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!field_unsupported(body, unsupported[i].name, unsupported[i].why, error))
            return false;
    // These two are off when negative.
    const char *const thresholds[] = {"adaptive_target", "t_max_predict_ms"};
    for (size_t i = 0; i < COUNT_OF(thresholds); i++)
        if (json_number_value(field(body, thresholds[i])) > 0)
            return fail(error, ERROR_INVALID, "%s is not supported", thresholds[i]);
    return true;
}

static void take_default_stops(struct request *request) {
    struct string_list defaults = request->defaults->stops;
    struct text *stops = arena_alloc(&request->arena, defaults.count * sizeof *stops);
    for (int i = 0; i < defaults.count; i++)
        stops[i] = text_of(defaults.items[i]);
    request->stops = stops;
    request->stop_count = defaults.count;
}

bool request_read_stops(struct request *request, const char *name, struct error *error) {
    json_t *given = field(request->body, name);
    if (!given)
        return true;
    size_t count = json_is_array(given) ? json_array_size(given) : 1;
    if (count > MAX_STOPS)
        return fail(error, ERROR_INVALID, "%s may hold at most %d strings", name, MAX_STOPS);
    struct text *stops = arena_alloc(&request->arena, count * sizeof *stops);
    request->stops = stops;
    request->stop_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = json_is_array(given) ? json_array_get(given, i) : given;
        if (!json_is_string(stop) || json_string_length(stop) > MAX_STOP_BYTES)
            return fail(error, ERROR_INVALID, "%s must be a string or a list of strings, each of at most %d bytes",
                        name, MAX_STOP_BYTES);
        if (json_string_length(stop) > 0)
            stops[request->stop_count++] = wire_text(stop);
    }
    return true;
}

static bool asks_for_grammar(const struct request *request) {
    return wire_text(field(request->body, "grammar")).size > 0;
}

static bool set_schema(struct request *request, const json_t *schema, struct error *error) {
    request->schema = schema;
    request->grammar = NULL;
    return !asks_for_grammar(request) || fail(error, ERROR_INVALID, "grammar cannot be combined with a JSON schema");
}

static bool read_constraint(struct request *request, struct error *error) {
    const char *grammar = NULL;
    json_t *schema = NULL;
    if (!field_string(request->body, "grammar", &grammar, error) ||
        !field_object(request->body, "json_schema", &schema, error))
        return false;
    if (asks_for_grammar(request)) {
        request->grammar = grammar;
        request->schema = NULL;
    }
    return !schema || set_schema(request, schema, error);
}

static bool read_format(struct request *request, const json_t *format, struct error *error) {
    json_t *wrapper = NULL;
    json_t *schema = NULL;
    if (!field_object(format, "json_schema", &wrapper, error) ||
        !field_object(wrapper ? wrapper : format, "schema", &schema, error))
        return false;
    bool named = field_is(format, "type", "json_schema");
    if (named && !wrapper && !field_required(format, "schema", error)) // only Chat Completions may leave it out
        return false;
    if (named || field_is(format, "type", "json_object")) {
        if (!request->any_object)
            request->any_object = json_pack("{ss}", "type", "object");
        return set_schema(request, schema ? schema : request->any_object, error);
    }
    return !field(format, "type") || field_is(format, "type", "text") ||
           fail(error, ERROR_INVALID, "type must be text, json_object or json_schema");
}

bool request_read_format(struct request *request, const json_t *object, const char *name, struct error *error) {
    json_t *format = NULL;
    return field_object(object, name, &format, error) &&
           (read_format(request, format, error) || fail_within(error, "%s", name));
}

static bool read_limit(struct request *request, struct error *error) {
    const json_t *body = request->body;
    int limit = -1;
    bool valid = field_int(body, "max_tokens", -1, INT_MAX, &limit, error) &&
                 field_int(body, "max_output_tokens", -1, INT_MAX, &limit, error) &&
                 field_int(body, "max_completion_tokens", -1, INT_MAX, &limit, error) &&
                 field_int(body, "n_predict", -2, INT_MAX, &limit, error); // -2 fills the context
    request->max_tokens = limit == -1 ? request->defaults->max_tokens : limit;
    return valid;
}

static bool read_switches(struct request *request, struct error *error) {
    const json_t *body = request->body;
    json_t *stream_options = NULL;
    return field_bool(body, "stream", &request->stream, error) &&
           field_object(body, "stream_options", &stream_options, error) &&
           field_bool(stream_options, "include_usage", &request->include_usage, error) &&
           field_bool(body, "cache_prompt", &request->cache_prompt, error) &&
           field_bool(body, "return_progress", &request->return_progress, error) &&
           field_bool(body, "return_tokens", &request->return_tokens, error) &&
           field_bool(body, "timings_per_token", &request->timings_per_token, error);
}

bool request_init(struct request *request, struct text body, const char *key, const struct api_defaults *defaults,
                  struct error *error) {
    *request = (struct request){
        .body = wire_read(body, error),
        .defaults = defaults,
        .sampling = defaults->sampling,
        .grammar = defaults->grammar,
        .schema = defaults->schema,
        .choices = 1,
        .cache_prompt = defaults->cache_prompt,
    };
    struct text salt = TEXT("");
    if (!request->body || !field_text(request->body, "cache_salt", &salt, error))
        return false;
    request->tenant = tenant_of(key, salt);
    take_default_stops(request);
    return check_supported(request->body, error) && read_switches(request, error) && read_limit(request, error) &&
           settings_read(request, error) && request_read_stops(request, "stop", error) &&
           read_constraint(request, error) && request_read_format(request, request->body, "response_format", error);
}

void request_free(struct request *request) {
    free(request->origins);
    images_free(&request->conversation.images);
    json_decref(request->conversation.messages);
    json_decref(request->conversation.tools);
    json_decref(request->conversation.template_arguments);
    json_decref(request->prompts);
    json_decref(request->any_object);
    json_decref(request->tool_facts);
    json_decref(request->body);
    arena_free(&request->arena);
}

bool request_read_choices(struct request *request, struct error *error) {
    bool valid = field_int(request->body, "n", 1, MAX_CHOICES, &request->choices, error) &&
                 field_int(request->body, "n_cmpl", 1, MAX_CHOICES, &request->choices, error) &&
                 field_int(request->body, "n_probs", 0, MAX_LOGPROBS, &request->top_logprobs, error);
    request->logprobs = request->top_logprobs > 0;
    return valid;
}

// A list that holds a token id is one prompt, and any other list is several.
static bool is_one_prompt(const json_t *prompt) {
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (json_is_number(json_array_get(prompt, i)))
            return true;
    return !json_is_array(prompt);
}

bool request_read_prompts(struct request *request, struct error *error) {
    if (!field_required(request->body, "prompt", error))
        return false;
    json_t *prompt = field(request->body, "prompt");
    request->prompts = is_one_prompt(prompt) ? json_pack("[O]", prompt) : json_incref(prompt);
    size_t count = json_array_size(request->prompts);
    if (count == 0)
        return fail(error, ERROR_INVALID, "prompt must not be an empty list");
    return count * request->choices <= MAX_CHOICES ||
           fail(error, ERROR_INVALID, "prompt: the number of prompts times n must be at most %d", MAX_CHOICES);
}
