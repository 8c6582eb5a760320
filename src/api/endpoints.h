// The handlers behind the routes, and the state that they share. Each takes the api as its context.
#pragma once

#include "api/activity.h"
#include "api/dialect.h"
#include "api/prompts.h"

// What /slots shows of the latest request to have been admitted to a slot.
struct slot_record {
    struct tenant tenant;
    json_t *settings; // owned, or NULL
};

// Constant from api_ready on, except for the last two, which belong to the loop's thread.
struct api {
    struct http_server *server;
    struct api_backend backend;
    struct forecaster *forecaster; // owned; NULL without warming
    struct history *history;       // owned
    struct buffer model_name;
    json_int_t started;
    struct byte_shares byte_shares;
    struct slot_record slots[SCHEDULER_MAX_SLOTS];
    struct activity activity;
    atomic_int choices; // of all requests that are queued or running
};

// The `cache_salt` of the query, or nothing; and the tenant of a request that has only its key and that.
struct text salt_of_query(const struct http_exchange *exchange);
struct tenant tenant_of_query(const struct http_exchange *exchange);

// These end the exchange. The first releases `body`. With no dialect, an error has llama-server's form.
void respond_json(struct http_exchange *exchange, int status, json_t *body);
void respond_failure(struct http_exchange *exchange, const struct api_dialect *dialect, const struct failure *failure);
void respond_refusal(struct http_exchange *exchange, int status, const char *message);

// relay.c. The route's detail is its dialect.
void serve_generation(void *api, struct http_exchange *exchange);

// text_endpoints.c. For the last two, the route's detail is its dialect.
void serve_tokenize(void *api, struct http_exchange *exchange);
void serve_detokenize(void *api, struct http_exchange *exchange);
void serve_apply_template(void *api, struct http_exchange *exchange);
void serve_count_tokens(void *api, struct http_exchange *exchange);

// slot_files.c.
void serve_slot_action(void *api, struct http_exchange *exchange);

// status_endpoints.c. All are quick.
void serve_health(void *api, struct http_exchange *exchange);
void serve_model(void *api, struct http_exchange *exchange);
void serve_models(void *api, struct http_exchange *exchange);
void serve_props(void *api, struct http_exchange *exchange);
void serve_slots(void *api, struct http_exchange *exchange);

// metrics.c. It is quick.
void serve_metrics(void *api, struct http_exchange *exchange);

// page.c. All but the last are quick.
void serve_page_file(void *api, struct http_exchange *exchange);
void serve_cache(void *api, struct http_exchange *exchange);
void serve_cache_tree(void *api, struct http_exchange *exchange);
