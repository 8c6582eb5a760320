// POST /completion: llama-server's own format for raw completions.
#include "api/openai.h"
#include "api/settings.h"

static bool read_request(struct request *request, struct error *error) {
    return request_read_choices(request, error) && request_read_prompts(request, error);
}

// Takes `content`. A stream always lists its tokens.
static json_t *piece(const struct answer *answer, struct answer_choice *choice, json_t *content) {
    const struct request *request = answer->request;
    json_t *object =
        json_pack("{si so so sb si si si}", "index", choice->index, "content", content, "tokens",
                  request->stream || request->return_tokens ? choice_take_tokens(choice) : json_array(), "stop",
                  choice->finish != FINISH_NONE, "id_slot", choice->figures.slot, "tokens_predicted",
                  choice->figures.generated, "tokens_evaluated", choice->figures.prompt);
    if (request->stream ? choice->logprobs.size > 0 : request->logprobs)
        json_object_set_new(object, "completion_probabilities", choice_take_logprobs(choice));
    if (request->timings_per_token || choice->finish != FINISH_NONE)
        json_object_set_new(object, "timings", figures_timings(&choice->figures));
    return object;
}

static const char *stop_type(const struct answer_choice *choice) {
    if (choice_cut_short(choice))
        return "limit";
    return choice->finish == FINISH_STOP_STRING ? "word" : "eos";
}

static json_t *generation_settings(const struct request *request) {
    json_t *stops = json_array();
    for (int i = 0; i < request->stop_count; i++)
        json_array_append_new(stops, repaired_string(request->stops[i]));
    json_t *settings = settings_describe(request);
    json_object_set_new(settings, "stop", stops);
    json_object_set_new(settings, "grammar", repaired_string(text_of(request->grammar ? request->grammar : "")));
    return settings;
}

static json_t *last_piece(const struct answer *answer, struct answer_choice *choice) {
    const struct figures *figures = &choice->figures;
    json_t *text = choice_text(choice, REPLY_TEXT);
    bool has_new_line = text_find(wire_text(text), TEXT("\n"), 0) != TEXT_NOT_FOUND;
    if (answer->request->stream)
        json_string_set(text, "");
    json_t *object = piece(answer, choice, text);
    // The last token was chosen but not read, so the slot does not hold it.
    int held = figures->prompt + (figures->generated > 0 ? figures->generated - 1 : 0);
    json_object_update_new(object,
                           json_pack("{ss so so sb sb ss so si}", "model", answer->model, "generation_settings",
                                     generation_settings(answer->request), "prompt",
                                     repaired_string(buffer_text(&choice->prompt->text)), "has_new_line", has_new_line,
                                     "truncated", choice->finish == FINISH_CONTEXT_FULL, "stop_type", stop_type(choice),
                                     "stopping_word", repaired_string(choice->stop), "tokens_cached", held));
    return answer_with_verdict(answer, &choice->verdict, object);
}

static json_t *result(struct answer *answer) {
    if (answer->choice_count == 1)
        return last_piece(answer, answer->choices);
    json_t *list = json_array();
    for (int i = 0; i < answer->choice_count; i++)
        json_array_append_new(list, last_piece(answer, &answer->choices[i]));
    return list;
}

static void send_progress(struct answer *answer, struct answer_choice *choice) {
    if (!answer->request->return_progress)
        return;
    json_t *object = piece(answer, choice, json_string(""));
    json_object_set_new(object, "prompt_progress", figures_progress(&choice->figures));
    answer_send(answer, NULL, object);
}

static void send_part(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens) {
    (void)opens;
    answer_send(answer, NULL, piece(answer, choice, repaired_string(part->text)));
}

static void send_finish(struct answer *answer, struct answer_choice *choice) {
    answer_send(answer, NULL, last_piece(answer, choice));
}

const struct api_dialect native_dialect = {
    .read = read_request,
    .result = result,
    .failure = failure_as_native,
    .progress = send_progress,
    .part = send_part,
    .finish = send_finish,
    .abort = openai_abort,
};
