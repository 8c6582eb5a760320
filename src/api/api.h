// The server's endpoints. The order of calls is: api_start, load the model, api_ready, and at the end
// scheduler_stop (which ends every stream with an error event), api_stop, scheduler_free, and the rest.
#pragma once

#include "chat/chat.h"
#include "engine/model.h"
#include "engine/projector.h"
#include "engine/sampler.h"
#include "http/http.h"
#include "scheduler/scheduler.h"

struct api;
struct identity;

// What a request gets unless it asks otherwise. Start from api_defaults().
struct api_defaults {
    struct sampling sampling;
    int max_tokens; // negative for no limit
    bool cache_prompt;
    struct string_list stops; // --reverse-prompt
    const char *grammar;      // GBNF, or NULL
    const json_t *schema;     // or NULL
    bool show_control;        // --special
    bool reads_images;        // there is a projector

    json_t *template_arguments; // --chat-template-kwargs, or NULL
    bool prefill_assistant;     // a final assistant message is continued, not answered
    enum reasoning_mode reasoning;
    enum reasoning_format reasoning_format;
    const char *reasoning_effort; // or NULL
    int reasoning_budget;         // negative for no limit
    bool preserve_reasoning;
};

// Everything here is borrowed until api_stop returns.
struct api_backend {
    const struct model *model;
    const struct engine_shape *shape;
    struct chat *chat;
    struct projector *projector; // or NULL
    struct scheduler *scheduler;
    struct string_list aliases; // replies carry the first; with none, the model's file name
    const char *build_info;     // our version and the engine's, for /props and system_fingerprint
    bool warming;               // tell the scheduler how each chat will go on
    bool metrics;               // serve /metrics
    bool page;                  // serve the page at /, and what it shows
    bool slots;                 // serve /slots
    const char *slot_folder;    // where slots are saved, or NULL
    struct identity *identity;  // that their files are bound to
    struct api_defaults defaults;
};

struct api_defaults api_defaults(void);

// Opens the port. Every endpoint answers 503 until api_ready. Threads start here.
struct api *api_start(const struct http_options *options, struct error *error);

// Copies `backend` and starts serving. The scheduler must have been started.
void api_ready(struct api *api, const struct api_backend *backend);

// Such as "http://127.0.0.1:9931". Owned by `api`.
const char *api_url(const struct api *api);

// Call it after scheduler_stop, or without api_ready if loading failed. Sends what streams have left, and frees.
void api_stop(struct api *api);
