// The table of routes, and the life of the server that serves them.
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "api/endpoints.h"
#include "api/forecast.h"
#include "base/memory.h"
#include "base/utf8.h"

static const struct http_route routes[] = {
    {"GET", "/", ROUTE_PUBLIC | ROUTE_QUICK, serve_page_file, NULL},
    {"GET", "/page.css", ROUTE_PUBLIC | ROUTE_QUICK, serve_page_file, NULL},
    {"GET", "/page.js", ROUTE_PUBLIC | ROUTE_QUICK, serve_page_file, NULL},
    {"GET", "/cache", ROUTE_QUICK | ROUTE_SHOWS_PROMPTS | ROUTE_SHOWS_TEXT, serve_cache, NULL},
    {"GET", "/cache/tree", ROUTE_SHOWS_PROMPTS | ROUTE_SHOWS_TEXT, serve_cache_tree, NULL},
    {"GET", "/health", ROUTE_PUBLIC | ROUTE_QUICK, serve_health, NULL},
    {"GET", "/v1/health", ROUTE_PUBLIC | ROUTE_QUICK, serve_health, NULL},
    {"GET", "/models", ROUTE_QUICK, serve_models, NULL},
    {"GET", "/v1/models", ROUTE_QUICK, serve_models, NULL},
    {"GET", "/v1/models/*", ROUTE_QUICK, serve_model, NULL},
    {"GET", "/props", ROUTE_QUICK, serve_props, NULL},
    {"GET", "/metrics", ROUTE_QUICK, serve_metrics, NULL},
    {"GET", "/slots", ROUTE_QUICK | ROUTE_SHOWS_PROMPTS, serve_slots, NULL},
    {"POST", "/slots/*", ROUTE_SHOWS_PROMPTS, serve_slot_action, NULL},
    {"POST", "/completion", 0, serve_generation, &native_dialect},
    {"POST", "/completions", 0, serve_generation, &native_dialect},
    {"POST", "/v1/completions", 0, serve_generation, &completions_dialect},
    {"POST", "/chat/completions", 0, serve_generation, &chat_dialect},
    {"POST", "/v1/chat/completions", 0, serve_generation, &chat_dialect},
    {"POST", "/chat/completions/input_tokens", 0, serve_count_tokens, &chat_dialect},
    {"POST", "/v1/chat/completions/input_tokens", 0, serve_count_tokens, &chat_dialect},
    {"POST", "/v1/messages", 0, serve_generation, &messages_dialect},
    {"POST", "/v1/messages/count_tokens", 0, serve_count_tokens, &messages_dialect},
    {"POST", "/responses", 0, serve_generation, &responses_dialect},
    {"POST", "/v1/responses", 0, serve_generation, &responses_dialect},
    {"POST", "/responses/input_tokens", 0, serve_count_tokens, &responses_dialect},
    {"POST", "/v1/responses/input_tokens", 0, serve_count_tokens, &responses_dialect},
    {"POST", "/apply-template", 0, serve_apply_template, &chat_dialect},
    {"POST", "/tokenize", 0, serve_tokenize, NULL},
    {"POST", "/detokenize", 0, serve_detokenize, NULL},
};

struct text salt_of_query(const struct http_exchange *exchange) {
    const char *salt = http_query(exchange, "cache_salt");
    return text_of(salt ? salt : "");
}

struct tenant tenant_of_query(const struct http_exchange *exchange) {
    return tenant_of(http_key(exchange), salt_of_query(exchange));
}

void respond_json(struct http_exchange *exchange, int status, json_t *body) {
    struct buffer text = {0};
    wire_write(&text, body);
    http_respond(exchange, status, "application/json; charset=utf-8", &text);
}

// What is wrong with a request can quote it, so only its sender is told.
void respond_failure(struct http_exchange *exchange, const struct api_dialect *dialect, const struct failure *failure) {
    int status = failure_status(failure);
    if (failure->status || status >= 500 || failure->error.kind == ERROR_TOO_LONG)
        http_note(exchange, "%s", failure->error.message);
    respond_json(exchange, status, (dialect ? dialect->failure : failure_as_native)(failure));
}

void respond_refusal(struct http_exchange *exchange, int status, const char *message) {
    struct failure failure = {.status = status};
    fail(&failure.error, ERROR_INVALID, "%s", message);
    respond_failure(exchange, http_route_detail(exchange), &failure);
}

struct api_defaults api_defaults(void) {
    return (struct api_defaults){
        .sampling = sampling_defaults(),
        .max_tokens = -1,
        .cache_prompt = true,
        .prefill_assistant = true,
        .reasoning_budget = -1,
        .preserve_reasoning = true,
    };
}

struct api *api_start(const struct http_options *options, struct error *error) {
    json_object_seed(0); // before several threads could each try to
    struct api *api = alloc_zeroed(1, sizeof *api);
    api->server = http_start(options, &(struct http_service){routes, COUNT_OF(routes), respond_refusal, api}, error);
    if (api->server)
        return api;
    free(api);
    return NULL;
}

void api_ready(struct api *api, const struct api_backend *backend) {
    const char *path = model_facts(backend->model)->path;
    const char *file = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    buffer_append_string(&api->model_name, "");
    utf8_append_repaired(&api->model_name, text_of(backend->aliases.count ? backend->aliases.items[0] : file), true);
    api->backend = *backend;
    api->forecaster = backend->warming ? forecaster_start(&api->backend) : NULL;
    api->history = history_new(model_vocab(backend->model));
    api->started = time(NULL);
    byte_shares_measure(&api->byte_shares, model_vocab(backend->model));
    http_ready(api->server);
}

const char *api_url(const struct api *api) {
    return http_url(api->server);
}

void api_stop(struct api *api) {
    http_stop(api->server);
    forecaster_stop(api->forecaster);
    for (size_t i = 0; i < COUNT_OF(api->slots); i++)
        json_decref(api->slots[i].settings);
    history_free(api->history);
    accounts_free(&api->activity.accounts);
    buffer_free(&api->model_name);
    free(api);
}
