// POST /v1/chat/completions.
#include "api/openai.h"
#include "api/transcript.h"

static const struct openai_shape shape = {"chatcmpl-", "chat.completion", "chat.completion.chunk"};

static bool read_call(void *transcript, json_t *call, struct error *error) {
    const char *id = "";
    const char *name = "";
    json_t *function = NULL;
    if (!field_string(call, "id", &id, error) || !field_required(call, "function", error) ||
        !field_object(call, "function", &function, error) || !field_required_string(function, "name", &name, error))
        return false;
    json_t *arguments = field(function, "arguments");
    if (arguments && !json_is_string(arguments) && !json_is_object(arguments))
        return fail(error, ERROR_INVALID, "arguments must be a string or an object");
    transcript_add_call(transcript, id, name, arguments);
    return true;
}

// Some clients call the reasoning `reasoning`.
static bool read_assistant(struct transcript *transcript, const json_t *message, struct error *error) {
    struct text reasoning = wire_text(field(message, "reasoning"));
    if (!field_text(message, "reasoning_content", &reasoning, error))
        return false;
    transcript_add_reasoning(transcript, reasoning);
    transcript_add_text(transcript, wire_text(field(message, "refusal")));
    return field_unsupported(message, "function_call", "use tool_calls", error) &&
           field_each(message, "tool_calls", MAX_PARTS, read_call, transcript, error);
}

static bool read_result(struct transcript *transcript, const json_t *message, struct error *error) {
    const char *id = "";
    if (!field_string(message, "tool_call_id", &id, error))
        return false;
    transcript_set(transcript, "tool_call_id", id);
    return true;
}

static bool read_message(void *transcript, json_t *message, struct error *error) {
    enum role role;
    const char *name = NULL;
    if (!transcript_read_role(message, &role, error) || !field_string(message, "name", &name, error))
        return false;
    if (role != ROLE_ASSISTANT && !json_object_get(message, "content"))
        return fail(error, ERROR_INVALID, "content is required");
    transcript_open(transcript, role);
    if (name)
        transcript_set(transcript, "name", name);
    return transcript_read_content(transcript, message, "content", transcript_read_part, error) &&
           (role != ROLE_ASSISTANT || read_assistant(transcript, message, error)) &&
           (role != ROLE_TOOL || read_result(transcript, message, error));
}

static bool read_tool(void *transcript, json_t *tool, struct error *error) {
    json_t *function = NULL;
    if (field(tool, "type") && !field_is(tool, "type", "function"))
        return fail(error, ERROR_INVALID, "type must be function");
    return field_required(tool, "function", error) && field_object(tool, "function", &function, error) &&
           transcript_add_tool(transcript, transcript_new_tool(function, "parameters", error));
}

static bool read_conversation(struct transcript *transcript, struct error *error) {
    const json_t *body = transcript->request->body;
    return field_required(body, "messages", error) &&
           transcript_read_list(transcript, "messages", read_message, error) &&
           field_each(body, "tools", MAX_TOOLS, read_tool, transcript, error) &&
           transcript_read_tool_choice(transcript, error);
}

static bool read_request(struct request *request, struct error *error) {
    const json_t *body = request->body;
    if (!request_read_choices(request, error) || !field_bool(body, "logprobs", &request->logprobs, error) ||
        !field_int(body, "top_logprobs", 0, MAX_LOGPROBS, &request->top_logprobs, error))
        return false;
    if (request->top_logprobs > 0 && !request->logprobs)
        return fail(error, ERROR_INVALID, "top_logprobs needs logprobs to be true");
    return field_unsupported(body, "functions", "use tools", error) &&
           field_unsupported(body, "audio", "this server writes only text", error) &&
           transcript_read(request, read_conversation, error);
}

static json_t *whole_message(const struct answer_choice *choice) {
    return json_pack("{so}", "message", choice_message(choice));
}

static json_t *result(struct answer *answer) {
    return openai_result(answer, &shape, whole_message);
}

// Takes `delta`.
static void send_delta(struct answer *answer, struct answer_choice *choice, json_t *delta) {
    openai_send(answer, &shape, choice, json_pack("{so}", "delta", delta));
}

static void send_begin(struct answer *answer) {
    for (int i = 0; i < answer->choice_count; i++)
        send_delta(answer, &answer->choices[i], json_pack("{ss sn}", "role", "assistant", "content"));
}

static void send_empty(struct answer *answer, struct answer_choice *choice) {
    send_delta(answer, choice, json_object());
}

// Some clients time out on comments, so this is a real chunk.
static void send_heartbeat(struct answer *answer) {
    for (int i = 0; i < answer->choice_count; i++) {
        if (answer->choices[i].finish == FINISH_NONE) {
            send_empty(answer, &answer->choices[i]);
            return;
        }
    }
}

static void send_progress(struct answer *answer, struct answer_choice *choice) {
    openai_send_progress(answer, &shape, choice, json_pack("{s{}}", "delta"));
}

static void send_call(struct answer *answer, struct answer_choice *choice, const struct item *item) {
    int index = choice->call_count - 1;
    json_t *head = item_call(item, TEXT(""));
    json_object_set_new(head, "index", json_integer(index));
    send_delta(answer, choice, json_pack("{s[o]}", "tool_calls", head));
    send_delta(answer, choice,
               json_pack("{s[{si s{so}}]}", "tool_calls", "index", index, "function", "arguments",
                         repaired_string(buffer_text(&item->text))));
}

static void send_part(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens) {
    (void)opens;
    if (part->kind == REPLY_CALL)
        send_call(answer, choice, &choice->items[choice->item_count - 1]);
    else
        send_delta(
            answer, choice,
            json_pack("{so}", part->kind == REPLY_TEXT ? "content" : "reasoning_content", repaired_string(part->text)));
}

static void send_end(struct answer *answer) {
    openai_end(answer, &shape);
}

const struct api_dialect chat_dialect = {
    .read = read_request,
    .result = result,
    .failure = failure_as_openai,
    .begin = send_begin,
    .heartbeat = send_heartbeat,
    .progress = send_progress,
    .part = send_part,
    .finish = send_empty,
    .end = send_end,
    .abort = openai_abort,
};
