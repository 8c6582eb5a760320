#include "api/openai.h"

// Takes `choices`.
static json_t *envelope(const struct answer *answer, const struct openai_shape *shape, json_t *choices) {
    return json_pack("{ss+ ss sI ss ss so}", "id", shape->id_prefix, answer->id, "object",
                     answer->request->stream ? shape->chunk_object : shape->whole_object, "created", answer->created,
                     "model", answer->model, "system_fingerprint", answer->build, "choices", choices);
}

static json_t *with_ending(const struct answer *answer, json_t *object) {
    struct figures total = answer_figures(answer);
    json_object_set_new(object, "timings", figures_timings(&total));
    return answer_with_verdict(answer, answer_verdict(answer), object);
}

static json_t *with_totals(const struct answer *answer, json_t *object) {
    struct figures total = answer_figures(answer);
    json_object_set_new(object, "usage",
                        json_pack("{si si si s{si} s{si}}", "prompt_tokens", total.prompt, "completion_tokens",
                                  total.generated, "total_tokens", total.prompt + total.generated,
                                  "prompt_tokens_details", "cached_tokens", total.cached, "completion_tokens_details",
                                  "reasoning_tokens", total.reasoning));
    return with_ending(answer, object);
}

static json_t *finish_reason(const struct answer_choice *choice) {
    if (choice->finish == FINISH_NONE)
        return json_null();
    if (choice_cut_short(choice))
        return json_string("length");
    return json_string(choice->call_count > 0 ? "tool_calls" : "stop");
}

// Adds what every choice has to `fields`, and returns it.
static json_t *whole_choice(const struct answer *answer, struct answer_choice *choice, json_t *fields) {
    bool logprobs = answer->request->stream ? choice->logprobs.size > 0 : answer->request->logprobs;
    json_object_set_new(fields, "index", json_integer(choice->index));
    json_object_set_new(fields, "logprobs",
                        logprobs ? json_pack("{so}", "content", choice_take_logprobs(choice)) : json_null());
    json_object_set_new(fields, "finish_reason", finish_reason(choice));
    if (answer->request->return_tokens)
        json_object_set_new(fields, "tokens", choice_take_tokens(choice));
    return fields;
}

json_t *openai_result(struct answer *answer, const struct openai_shape *shape,
                      json_t *(*fields)(const struct answer_choice *)) {
    json_t *choices = json_array();
    for (int i = 0; i < answer->choice_count; i++)
        json_array_append_new(choices, whole_choice(answer, &answer->choices[i], fields(&answer->choices[i])));
    return with_totals(answer, envelope(answer, shape, choices));
}

static bool all_finished(const struct answer *answer) {
    for (int i = 0; i < answer->choice_count; i++)
        if (answer->choices[i].finish == FINISH_NONE)
            return false;
    return true;
}

static json_t *chunk(struct answer *answer, const struct openai_shape *shape, struct answer_choice *choice,
                     json_t *fields) {
    json_t *data = envelope(answer, shape, json_pack("[o]", whole_choice(answer, choice, fields)));
    if (answer->request->include_usage)
        json_object_set_new(data, "usage", json_null());
    return data;
}

// The last chunk carries the timings and the verdict: this one, unless the usage follows.
void openai_send(struct answer *answer, const struct openai_shape *shape, struct answer_choice *choice,
                 json_t *fields) {
    json_t *data = chunk(answer, shape, choice, fields);
    if (!answer->request->include_usage && all_finished(answer))
        with_ending(answer, data);
    else if (answer->request->timings_per_token && choice->figures.generated > 0)
        json_object_set_new(data, "timings", figures_timings(&choice->figures));
    answer_send(answer, NULL, data);
}

void openai_send_progress(struct answer *answer, const struct openai_shape *shape, struct answer_choice *choice,
                          json_t *fields) {
    if (!answer->request->return_progress) {
        json_decref(fields);
        return;
    }
    json_t *data = chunk(answer, shape, choice, fields);
    json_object_set_new(data, "prompt_progress", figures_progress(&choice->figures));
    answer_send(answer, NULL, data);
}

void openai_end(struct answer *answer, const struct openai_shape *shape) {
    if (answer->request->include_usage)
        answer_send(answer, NULL, with_totals(answer, envelope(answer, shape, json_array())));
    http_stream_event(answer->exchange, NULL, TEXT("[DONE]"));
}

void openai_abort(struct answer *answer, const struct failure *failure) {
    answer_send(answer, NULL, failure_as_native(failure));
}
