// POST /v1/completions: OpenAI's raw completions. Logprobs have the shape of chat's, as in llama-server.
#include "api/openai.h"

static const struct openai_shape shape = {"cmpl-", "text_completion", "text_completion"};

static bool read_request(struct request *request, struct error *error) {
    const json_t *body = request->body;
    if (!request_read_choices(request, error) || !request_read_prompts(request, error))
        return false;
    request->logprobs |= field(body, "logprobs") && !json_is_false(field(body, "logprobs"));
    if (json_number_value(field(body, "best_of")) > request->choices)
        return fail(error, ERROR_INVALID, "best_of is not supported: use n, and choose among the answers");
    return (json_is_boolean(field(body, "logprobs")) ||
            field_int(body, "logprobs", 0, MAX_LOGPROBS, &request->top_logprobs, error)) &&
           field_unsupported(body, "echo", "only new tokens are returned", error) &&
           field_unsupported(body, "suffix", "this server does not fill in the middle", error);
}

static json_t *text_field(struct text text) {
    return json_pack("{so}", "text", repaired_string(text));
}

static json_t *whole_text(const struct answer_choice *choice) {
    return json_pack("{so}", "text", choice_text(choice, REPLY_TEXT));
}

static json_t *result(struct answer *answer) {
    return openai_result(answer, &shape, whole_text);
}

static void send_progress(struct answer *answer, struct answer_choice *choice) {
    openai_send_progress(answer, &shape, choice, text_field(TEXT("")));
}

static void send_part(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens) {
    (void)opens;
    openai_send(answer, &shape, choice, text_field(part->text));
}

static void send_finish(struct answer *answer, struct answer_choice *choice) {
    openai_send(answer, &shape, choice, text_field(TEXT("")));
}

static void send_end(struct answer *answer) {
    openai_end(answer, &shape);
}

const struct api_dialect completions_dialect = {
    .read = read_request,
    .result = result,
    .failure = failure_as_native,
    .progress = send_progress,
    .part = send_part,
    .finish = send_finish,
    .end = send_end,
    .abort = openai_abort,
};
