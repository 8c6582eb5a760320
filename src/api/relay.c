// Carries one generating request from its body to the end of its answer. A worker prepares it; the loop's thread
// starts it and passes the generation's updates to the dialect. It lives until every job has ended, client or none.
#include <stdlib.h>

#include "api/endpoints.h"
#include "api/forecast.h"
#include "api/generation.h"
#include "api/inquiry.h"
#include "api/settings.h"
#include "base/clock.h"
#include "base/memory.h"

// How long one answer may keep the loop from other clients.
static const double TURN_SECONDS = 0.002;

// Of all requests together. Each takes memory while it waits, however small the request that asked for it.
enum { MAX_CHOICES_IN_FLIGHT = 8192 };

struct relay {
    struct api *api;
    const struct api_dialect *dialect;
    struct request request;
    struct prompts prompts;
    struct generation *generation;
    struct inquiry inquiry;
    struct answer answer;
    struct live_request live;
    struct failure failure; // the first, if any
    int choices;            // its part of api->choices
    int running;            // jobs
    bool started, cancelled;
};

static void relay_free(void *context) {
    struct relay *relay = context;
    answer_free(&relay->answer);
    if (relay->generation)
        generation_free(relay->generation);
    relay->api->choices -= relay->choices;
    inquiry_free(&relay->inquiry);
    prompts_free(&relay->prompts);
    request_free(&relay->request);
    free(relay);
}

static bool failed(const struct relay *relay) {
    return relay->failure.error.kind != ERROR_NONE;
}

static void record_slot(struct relay *relay, int slot) {
    struct slot_record *record = &relay->api->slots[slot];
    json_decref(record->settings);
    *record = (struct slot_record){relay->request.tenant, settings_describe(&relay->request)};
}

static void end_choice(struct relay *relay, struct answer_choice *choice, const struct update *update) {
    relay->running--;
    choice->finish = update->finish;
    if (update->finish == FINISH_STOP_STRING)
        choice->stop = relay->request.stops[update->stop_index];
    inquiry_close(&relay->inquiry, &relay->request, choice, &generation_job(relay->generation, choice->index)->report);
    if (update->error && !failed(relay))
        relay->failure.error = *update->error;
}

static void apply(struct relay *relay, const struct update *update) {
    const struct api_dialect *dialect = relay->dialect;
    struct answer *answer = &relay->answer;
    struct answer_choice *choice = &answer->choices[update->choice];
    bool streams = relay->request.stream && !failed(relay);
    if (update->kind != UPDATE_END && update->figures.slot != choice->figures.slot)
        record_slot(relay, update->figures.slot);
    choice->figures = update->figures;
    switch (update->kind) {
    case UPDATE_PROGRESS:
        activity_note_progress(&relay->api->activity, &choice->figures);
        if (streams && dialect->progress)
            dialect->progress(answer, choice);
        break;
    case UPDATE_TOKEN:
        activity_note_token(&relay->api->activity, &relay->live);
        answer_add_token(answer, choice, update->token, update->top);
        break;
    case UPDATE_PART: {
        bool opens = choice_add_part(choice, &update->part);
        if (streams)
            dialect->part(answer, choice, &update->part, opens);
        break;
    }
    case UPDATE_END:
        end_choice(relay, choice, update);
        if (streams && choice->finish != FINISH_NONE && dialect->finish)
            dialect->finish(answer, choice);
        break;
    }
}

static void conclude(struct relay *relay) {
    struct answer *answer = &relay->answer;
    activity_end(&relay->api->activity, &relay->live);
    if (relay->request.stream) {
        if (failed(relay)) {
            http_note(answer->exchange, "%s", relay->failure.error.message);
            relay->dialect->abort(answer, &relay->failure);
        } else if (relay->dialect->end) {
            relay->dialect->end(answer);
        }
        http_stream_end(answer->exchange);
    } else if (failed(relay)) {
        respond_failure(answer->exchange, relay->dialect, &relay->failure);
    } else {
        respond_json(answer->exchange, 200, relay->dialect->result(answer));
    }
    const struct answer_choice *choice = answer->choices;
    bool goes_on = relay->request.conversation.messages && answer->choice_count == 1 && choice->finish != FINISH_NONE;
    forecaster_submit(
        goes_on ? relay->api->forecaster : NULL,
        (struct forecast){&relay->request, choice, generation_job(relay->generation, 0), relay_free, relay});
}

static void start(struct relay *relay) {
    relay->started = true;
    activity_begin(&relay->api->activity, &relay->live, &relay->answer);
    if (http_client_gone(relay->answer.exchange))
        return;
    relay->running = relay->answer.choice_count;
    generation_start(relay->generation, relay->answer.exchange);
    if (!relay->request.stream)
        return;
    http_stream_begin(relay->answer.exchange);
    if (relay->dialect->begin)
        relay->dialect->begin(&relay->answer);
}

static void on_wake(void *context) {
    struct relay *relay = context;
    struct http_exchange *exchange = relay->answer.exchange;
    if (!relay->started)
        start(relay);
    double deadline = clock_now() + TURN_SECONDS;
    for (struct update *update; (update = generation_take(relay->generation));) {
        apply(relay, update);
        free(update);
        if (relay->running > 0 && clock_now() > deadline) {
            http_wake_later(exchange);
            break;
        }
    }
    if (relay->running == 0) {
        conclude(relay);
    } else if (!relay->cancelled && (failed(relay) || http_client_gone(exchange))) {
        relay->cancelled = true;
        generation_cancel(relay->generation);
    }
}

static void on_heartbeat(void *context) {
    struct relay *relay = context;
    if (relay->dialect->heartbeat)
        relay->dialect->heartbeat(&relay->answer);
    else
        http_stream_comment(relay->answer.exchange);
}

static const struct http_observer observer = {on_wake, on_heartbeat};

static bool prepare(struct relay *relay, struct http_exchange *exchange) {
    const struct api_backend *backend = &relay->api->backend;
    const struct vocab *vocab = model_vocab(backend->model);
    struct request *request = &relay->request;
    struct error *error = &relay->failure.error;
    if (!request_init(request, http_body(exchange), http_key(exchange), &backend->defaults, error) ||
        !relay->dialect->read(request, error) || !settings_read_bias(request, vocab, error))
        return false;
    if (request->choices > backend->shape->slots)
        return fail(error, ERROR_INVALID, "n must be at most the number of slots, %d", backend->shape->slots);
    request->top_logprobs = MIN(request->top_logprobs, vocab_size(vocab));
    if (!prompts_make(&relay->prompts, request, backend, &relay->api->byte_shares, &relay->failure))
        return false;
    relay->choices = relay->prompts.count * request->choices;
    if (atomic_fetch_add(&relay->api->choices, relay->choices) + relay->choices > MAX_CHOICES_IN_FLIGHT)
        return fail(error, ERROR_UNAVAILABLE, "Too many choices are waiting: the limit is %d", MAX_CHOICES_IN_FLIGHT);
    relay->inquiry = inquiry_open(relay->api->history, request, &relay->prompts);
    relay->generation = generation_new(request, &relay->prompts, backend, error);
    return relay->generation != NULL;
}

static void begin_answer(struct relay *relay, struct http_exchange *exchange) {
    struct answer *answer = &relay->answer;
    *answer = (struct answer){
        .request = &relay->request,
        .vocab = model_vocab(relay->api->backend.model),
        .model = relay->api->model_name.data,
        .build = relay->api->backend.build_info,
        .exchange = exchange,
        .shows_excerpts = http_may_see_prompts(exchange),
    };
    answer_start(answer, relay->choices);
    for (int i = 0; i < answer->choice_count; i++) {
        struct answer_choice *choice = &answer->choices[i];
        choice->prompt = &relay->prompts.items[i / relay->request.choices];
        choice->figures = (struct figures){.slot = -1, .prompt = choice->prompt->tokens.count};
    }
}

void serve_generation(void *api, struct http_exchange *exchange) {
    struct relay *relay = alloc_zeroed(1, sizeof *relay);
    relay->api = api;
    relay->dialect = http_route_detail(exchange);
    if (prepare(relay, exchange)) {
        begin_answer(relay, exchange);
        http_follow(exchange, &observer, relay);
    } else {
        respond_failure(exchange, relay->dialect, &relay->failure);
        relay_free(relay);
    }
}
