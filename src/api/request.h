// The one request that every dialect is translated to. Reading it needs no model.
#pragma once

#include "api/api.h"
#include "api/fields.h"
#include "base/arena.h"
#include "explain/visit.h"

enum {
    MAX_CHOICES = 256,   // prompts times n
    MAX_LOGPROBS = 1024, // alternatives to each token
};

// Pointers are borrowed from `body`, `arena` or the server's defaults, except where a field says that it owns.
struct request {
    json_t *body; // owned
    struct arena arena;
    const struct api_defaults *defaults;
    struct tenant tenant;

    struct conversation conversation; // owns its JSON and images; `messages` is NULL in a raw completion
    struct origin *origins;           // owned; of each message
    size_t origin_capacity;
    json_t *prompts; // owned; of a raw completion: strings, and lists of strings and token ids

    struct sampling sampling; // without the logit bias, which needs the vocabulary
    const struct text *stops;
    int stop_count;
    const char *grammar;  // or NULL
    const json_t *schema; // or NULL
    json_t *any_object;   // owned; the schema of a reply that need only be JSON
    int max_tokens;       // negative for no limit
    int choices;          // for each prompt
    bool cache_prompt;

    bool stream, include_usage, return_progress, return_tokens, timings_per_token;
    bool logprobs;
    int top_logprobs;
    bool hide_reasoning; // send it only in sealed form
    json_t *tool_facts;  // owned; by a tool's name in the prompt, whatever its dialect must remember of it
};

// Whose cache a key and a salt reach.
struct tenant tenant_of(const char *key, struct text salt);

// Parses `body` and reads the fields that all dialects share. Call request_free whatever this returns.
bool request_init(struct request *request, struct text body, const char *key, const struct api_defaults *defaults,
                  struct error *error);
void request_free(struct request *request);

// Replaces the stop strings with the member `name`, a string or a list of them.
bool request_read_stops(struct request *request, const char *name, struct error *error);

// `n`, and `n_probs`, for the dialects whose answers have a place for several choices and for probabilities.
bool request_read_choices(struct request *request, struct error *error);

// `prompt`, for a raw completion.
bool request_read_prompts(struct request *request, struct error *error);

// The member `name` of `object`: {"type": "text", "json_object" or "json_schema"}, with the schema in `schema` or in
// `json_schema.schema`.
bool request_read_format(struct request *request, const json_t *object, const char *name, struct error *error);
