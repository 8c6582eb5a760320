// POST /v1/messages: Anthropic's Messages API.
// A block stays open until the next begins, so that there is always one to send empty deltas in.
#include <limits.h>
#include <string.h>

#include "api/dialect.h"
#include "api/seal.h"
#include "api/transcript.h"
#include "chat/formats.h"

// A deferred tool waits in the request's tool_facts until a result refers to it.
static bool read_tool_reference(struct transcript *transcript, const json_t *block, struct error *error) {
    const char *name = "";
    if (!field_required_string(block, "tool_name", &name, error))
        return false;
    json_t *deferred = transcript->request->tool_facts;
    if (transcript->role == ROLE_TOOL && field(deferred, name)) {
        transcript_load_tool(transcript, field(deferred, name));
        json_object_del(deferred, name);
    } else {
        transcript_add_text(transcript, text_of(name));
    }
    return true;
}

// What may be in any message or in a tool's result.
static bool read_plain_block(void *transcript, json_t *block, struct error *error) {
    const json_t *source = field(block, "source");
    if (field_is(block, "type", "tool_reference"))
        return read_tool_reference(transcript, block, error);
    if (field_is(block, "type", "search_result") || field_is(block, "type", "document")) {
        transcript_add_text(transcript, wire_text(field(block, "title")));
        transcript_add_text(transcript, wire_text(json_is_string(source) ? source : field(block, "context")));
    }
    if (field_is(block, "type", "search_result"))
        return transcript_read_content(transcript, block, "content", transcript_read_part, error);
    if (field_is(block, "type", "document") &&
        (field_is(source, "type", "text") || field_is(source, "type", "content")))
        return transcript_read_content(transcript, source, field(source, "data") ? "data" : "content",
                                       transcript_read_part, error);
    return transcript_read_part(transcript, block, error);
}

static bool read_tool_result(void *transcript, json_t *block, struct error *error) {
    const char *id = "";
    if (!field_is(block, "type", "tool_result"))
        return true;
    if (!field_required_string(block, "tool_use_id", &id, error))
        return false;
    transcript_open(transcript, ROLE_TOOL);
    transcript_set(transcript, "tool_call_id", id);
    return transcript_read_content(transcript, block, "content", read_plain_block, error);
}

static bool read_user_block(void *transcript, json_t *block, struct error *error) {
    return field_is(block, "type", "tool_result") || read_plain_block(transcript, block, error);
}

// The results become messages of their own, and whatever else there is follows them as the user's.
static bool read_user(struct transcript *transcript, const json_t *message, struct error *error) {
    const json_t *content = field(message, "content");
    size_t results = 0;
    for (size_t i = 0; i < json_array_size(content); i++)
        results += field_is(json_array_get(content, i), "type", "tool_result");
    if (results > 0 && !field_each(message, "content", MAX_PARTS, read_tool_result, transcript, error))
        return false;
    if (results > 0 && results == json_array_size(content))
        return true;
    transcript_open(transcript, ROLE_USER);
    return transcript_read_content(transcript, message, "content", read_user_block, error);
}

static bool read_tool_use(struct transcript *transcript, const json_t *block, struct error *error) {
    const char *id = "";
    const char *name = "";
    json_t *input = NULL;
    if (!field_required_string(block, "id", &id, error) || !field_required_string(block, "name", &name, error) ||
        !field_object(block, "input", &input, error))
        return false;
    transcript_add_call(transcript, id, name, input);
    return true;
}

static bool read_assistant_block(void *context, json_t *block, struct error *error) {
    struct transcript *transcript = context;
    struct text type = wire_text(field(block, "type"));
    if (field_is(block, "type", "tool_use"))
        return read_tool_use(transcript, block, error);
    // What Anthropic's own servers hid or ran means nothing to this model.
    if (field_is(block, "type", "redacted_thinking") || text_ends_with(type, TEXT("_tool_use")) ||
        text_ends_with(type, TEXT("_tool_result")))
        return true;
    if (!field_is(block, "type", "thinking"))
        return transcript_read_part(transcript, block, error);
    struct text thinking = TEXT("");
    if (!field_text(block, "thinking", &thinking, error))
        return false;
    if (thinking.size == 0)
        unseal_reasoning(wire_text(field(block, "signature")), &transcript->reasoning);
    transcript_add_reasoning(transcript, thinking);
    return true;
}

static bool read_message(void *transcript, json_t *message, struct error *error) {
    enum role role;
    if (!transcript_read_role(message, &role, error) || role == ROLE_TOOL)
        return fail(error, ERROR_INVALID, "role must be user, assistant or system");
    if (role == ROLE_SYSTEM && !transcript_read_effort(transcript, field(message, "output_config"), "effort", error))
        return false;
    if (role == ROLE_SYSTEM && !field(message, "content"))
        return true;
    if (!field_required(message, "content", error))
        return false;
    if (role == ROLE_USER)
        return read_user(transcript, message, error);
    transcript_open(transcript, role);
    return transcript_read_content(transcript, message, "content",
                                   role == ROLE_ASSISTANT ? read_assistant_block : transcript_read_part, error);
}

// A system message can ask to be shown only until the user speaks again.
static void clear_expired(json_t *messages) {
    bool user_follows = false;
    for (size_t i = json_array_size(messages); i-- > 0;) {
        json_t *message = json_array_get(messages, i);
        if (user_follows && field_is(message, "role", "system") && field_is(message, "clear_at", "next_user_message"))
            json_object_del(message, "content");
        user_follows |= field_is(message, "role", "user");
    }
}

static void add_examples(json_t *tool, json_t *examples) {
    json_t *function = field(tool, "function");
    struct buffer text = {0};
    buffer_append_text(&text, wire_text(field(function, "description")));
    buffer_append_string(&text, "\n\nExample inputs: ");
    wire_write(&text, json_incref(examples));
    json_object_set_new(function, "description", repaired_string(buffer_text(&text)));
    buffer_free(&text);
}

// A tool is deferred only if the client can load it. We do not run Anthropic's search, which is its other way in.
static bool may_defer(const json_t *tools) {
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (text_starts_with(wire_text(field(json_array_get(tools, i), "type")), TEXT("tool_search_tool")))
            return false;
    return true;
}

struct tool_list {
    struct transcript *transcript;
    bool may_defer;
};

// A tool of any other type is hosted, or has a schema that only Anthropic's models know, and is left out.
static bool read_tool(void *context, json_t *given, struct error *error) {
    const struct tool_list *list = context;
    struct request *request = list->transcript->request;
    if (field(given, "type") && !field_is(given, "type", "custom"))
        return true;
    json_t *tool = transcript_new_tool(given, "input_schema", error);
    if (tool && json_array_size(field(given, "input_examples")))
        add_examples(tool, field(given, "input_examples"));
    const char *required = request->conversation.required_tool;
    bool deferred = list->may_defer && json_is_true(field(given, "defer_loading")) &&
                    !(required && field_is(given, "name", required));
    if (!tool || !deferred)
        return transcript_add_tool(list->transcript, tool);
    json_object_set_new(request->tool_facts, wire_text(field(given, "name")).data, tool);
    return true;
}

static bool read_tool_choice(struct conversation *conversation, const json_t *choice, struct error *error) {
    bool one_call = !conversation->parallel_tool_calls;
    if (!field_bool(choice, "disable_parallel_tool_use", &one_call, error))
        return false;
    conversation->parallel_tool_calls = !one_call;
    if (!choice || field_is(choice, "type", "auto"))
        return true;
    conversation->tool_choice = field_is(choice, "type", "none") ? TOOL_CHOICE_NONE : TOOL_CHOICE_REQUIRED;
    if (field_is(choice, "type", "tool"))
        return field_required_string(choice, "name", &conversation->required_tool, error);
    return field_is(choice, "type", "none") || field_is(choice, "type", "any") ||
           fail(error, ERROR_INVALID, "type must be auto, any, tool or none");
}

static bool read_thinking(struct request *request, const json_t *thinking, struct error *error) {
    request->hide_reasoning = field_is(thinking, "display", "omitted");
    if (field_is(thinking, "type", "disabled"))
        request->conversation.reasoning = REASONING_OFF;
    else if (field_is(thinking, "type", "enabled"))
        request->conversation.reasoning = REASONING_ON;
    else if (thinking && !field_is(thinking, "type", "adaptive") && !field_is(thinking, "type", "between_tools"))
        return fail(error, ERROR_INVALID, "type must be enabled, adaptive, between_tools or disabled");
    return field_int(thinking, "budget_tokens", 0, INT_MAX, &request->conversation.reasoning_budget, error);
}

static bool read_options(struct transcript *transcript, struct error *error) {
    struct request *request = transcript->request;
    json_t *choice = NULL;
    json_t *thinking = NULL;
    json_t *output = NULL;
    return field_object(request->body, "tool_choice", &choice, error) &&
           (read_tool_choice(&request->conversation, choice, error) || fail_within(error, "tool_choice")) &&
           field_object(request->body, "thinking", &thinking, error) &&
           (read_thinking(request, thinking, error) || fail_within(error, "thinking")) &&
           field_object(request->body, "output_config", &output, error) &&
           ((transcript_read_effort(transcript, output, "effort", error) &&
             request_read_format(request, output, "format", error)) ||
            fail_within(error, "output_config"));
}

static bool read_conversation(struct transcript *transcript, struct error *error) {
    const json_t *body = transcript->request->body;
    struct tool_list tools = {transcript, may_defer(field(body, "tools"))};
    clear_expired(field(body, "messages"));
    return read_options(transcript, error) && field_each(body, "tools", MAX_TOOLS, read_tool, &tools, error) &&
           transcript_read_field(transcript, "system", ROLE_SYSTEM, error) && field_required(body, "messages", error) &&
           transcript_read_list(transcript, "messages", read_message, error);
}

static bool read_request(struct request *request, struct error *error) {
    return field_unsupported(request->body, "mcp_servers", "this server calls no other", error) &&
           field_unsupported(request->body, "container", "this server runs no code", error) &&
           field_unsupported(request->body, "thread", "this server stores no conversations", error) &&
           field_unsupported(request->body, "compaction", "ask for a summary in a user message", error) &&
           request_read_stops(request, "stop_sequences", error) &&
           request_read_format(request, request->body, "output_format", error) &&
           transcript_read(request, read_conversation, error);
}

// Clients drop reasoning that has no signature. It need carry the reasoning only if the block does not.
static json_t *signature(const struct answer *answer, const struct item *item) {
    return seal_reasoning(item && answer->request->hide_reasoning ? buffer_text(&item->text) : TEXT(""));
}

// With `whole` false, the block as it opens in a stream.
static json_t *block_of(const struct answer *answer, const struct item *item, bool whole) {
    struct text text = whole ? buffer_text(&item->text) : TEXT("");
    if (item->kind == REPLY_TEXT)
        return json_pack("{ss so}", "type", "text", "text", repaired_string(text));
    if (item->kind == REPLY_REASONING)
        return json_pack("{ss so so}", "type", "thinking", "thinking",
                         repaired_string(answer->request->hide_reasoning ? TEXT("") : text), "signature",
                         whole ? signature(answer, item) : json_string(""));
    json_t *input = whole ? wire_verbatim(text) : json_object();
    return json_pack("{ss so so so}", "type", "tool_use", "id", repaired_string(buffer_text(&item->call_id)), "name",
                     repaired_string(buffer_text(&item->name)), "input", input);
}

// The three input counts add up to the prompt. Until the request is admitted they are all 0, because a client that
// kept an early guess would count the prompt twice.
static json_t *usage_of(const struct answer_choice *choice) {
    const struct figures *figures = &choice->figures;
    return json_pack("{si si si si}", "input_tokens", figures->slot < 0 ? 0 : figures->prompt - figures->cached,
                     "cache_read_input_tokens", figures->cached, "cache_creation_input_tokens", 0, "output_tokens",
                     figures->generated);
}

static json_t *stop_of(const struct answer_choice *choice) {
    static const char *const reasons[] = {
        [FINISH_END_TOKEN] = "end_turn",
        [FINISH_STOP_STRING] = "stop_sequence",
        [FINISH_LIMIT] = "max_tokens",
        [FINISH_CONTEXT_FULL] = "model_context_window_exceeded",
    };
    bool calls = choice->call_count > 0 && !choice_cut_short(choice);
    return json_pack("{ss? so}", "stop_reason", calls ? "tool_use" : reasons[choice->finish], "stop_sequence",
                     choice->finish == FINISH_STOP_STRING && !calls ? repaired_string(choice->stop) : json_null());
}

// Takes `content`.
static json_t *message_of(const struct answer *answer, json_t *content) {
    json_t *message =
        json_pack("{ss+ ss ss ss so so}", "id", "msg_", answer->id, "type", "message", "role", "assistant", "model",
                  answer->model, "content", content, "usage", usage_of(answer->choices));
    json_object_update_new(message, stop_of(answer->choices));
    return message;
}

static json_t *result(struct answer *answer) {
    const struct answer_choice *choice = answer->choices;
    json_t *content = json_array();
    for (size_t i = 0; i < choice->item_count; i++)
        json_array_append_new(content, block_of(answer, &choice->items[i], true));
    json_t *message = message_of(answer, content);
    json_object_set_new(message, "timings", figures_timings(&choice->figures));
    return answer_with_verdict(answer, &choice->verdict, message);
}

// The wording of an overflow is what makes clients compact.
static json_t *error_of(const struct failure *failure) {
    int status = failure_status(failure);
    const char *type = status == 503 ? "overloaded_error" : status >= 500 ? "api_error" : failure_type(status);
    json_t *message = failure->error.kind == ERROR_TOO_LONG ? json_sprintf("prompt is too long: %d tokens > %d maximum",
                                                                           failure->prompt_tokens, failure->context - 1)
                                                            : repaired_string(text_of(failure->error.message));
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", type, "message", message);
}

// Takes `fields`.
static void send_event(struct answer *answer, const char *type, json_t *fields) {
    json_t *event = json_pack("{ss}", "type", type);
    json_object_update_new(event, fields);
    answer_send(answer, type, event);
    answer->events++;
}

// Put off until the request is admitted, when the cached tokens are known, or until the first heartbeat.
static void send_start(struct answer *answer, struct answer_choice *choice) {
    (void)choice;
    if (answer->events > 0)
        return;
    json_t *message = message_of(answer, json_array());
    json_object_update_new(message, json_pack("{sn sn}", "stop_reason", "stop_sequence"));
    send_event(answer, "message_start", json_pack("{so}", "message", message));
}

// Takes `value`.
static void send_delta(struct answer *answer, const char *type, const char *name, json_t *value) {
    send_event(answer, "content_block_delta",
               json_pack("{si s{ss so}}", "index", answer->blocks - 1, "delta", "type", type, name, value));
}

static void send_text(struct answer *answer, struct text text) {
    if (answer->block_kind == REPLY_TEXT)
        send_delta(answer, "text_delta", "text", repaired_string(text));
    else if (answer->block_kind == REPLY_REASONING)
        send_delta(answer, "thinking_delta", "thinking", repaired_string(text));
    else
        send_delta(answer, "input_json_delta", "partial_json", repaired_string(text));
}

// `item` is what the block holds, or NULL if it held only heartbeats.
static void close_block(struct answer *answer, const struct item *item) {
    send_start(answer, NULL);
    if (answer->blocks == 0)
        return;
    if (answer->block_kind == REPLY_REASONING)
        send_delta(answer, "signature_delta", "signature", signature(answer, item));
    send_event(answer, "content_block_stop", json_pack("{si}", "index", answer->blocks - 1));
}

static void open_block(struct answer *answer, const struct item *item) {
    answer->block_kind = item->kind;
    send_event(answer, "content_block_start",
               json_pack("{si so}", "index", answer->blocks++, "content_block", block_of(answer, item, false)));
}

// Claude Code gives up on a stream of `ping` events after ten minutes, but not on empty deltas.
static void send_heartbeat(struct answer *answer) {
    const struct chat_prompt *prompt = answer->choices->prompt;
    bool thinks = prompt->reply_start == START_REASONING ||
                  (prompt->reply_start == START_OPEN && prompt->dialect->style->open && !prompt->reasoning_off);
    send_start(answer, NULL);
    if (answer->blocks == 0)
        open_block(answer, &(struct item){.kind = thinks ? REPLY_REASONING : REPLY_TEXT});
    send_text(answer, TEXT(""));
}

static void send_part(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens) {
    const struct item *item = &choice->items[choice->item_count - 1];
    bool first = choice->item_count == 1;
    bool opened_by_heartbeat = first && answer->blocks > 0 && answer->block_kind == part->kind;
    if (opens && !opened_by_heartbeat) {
        close_block(answer, first ? NULL : item - 1);
        open_block(answer, item);
    }
    send_text(answer, part->kind == REPLY_REASONING && answer->request->hide_reasoning ? TEXT("") : part->text);
}

static void send_finish(struct answer *answer, struct answer_choice *choice) {
    close_block(answer, choice->item_count > 0 ? &choice->items[choice->item_count - 1] : NULL);
    send_event(answer, "message_delta",
               json_pack("{so so so}", "delta", stop_of(choice), "usage", usage_of(choice), "timings",
                         figures_timings(&choice->figures)));
    send_event(answer, "message_stop", answer_with_verdict(answer, &choice->verdict, json_object()));
}

static void send_abort(struct answer *answer, const struct failure *failure) {
    answer_send(answer, "error", error_of(failure));
}

const struct api_dialect messages_dialect = {
    .read = read_request,
    .result = result,
    .failure = error_of,
    .heartbeat = send_heartbeat,
    .progress = send_start,
    .part = send_part,
    .finish = send_finish,
    .abort = send_abort,
};
