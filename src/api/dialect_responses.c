// POST /v1/responses: OpenAI's Responses API, without stored state.
// To the model, a function in a namespace is NAMESPACE__NAME, and a custom tool is a function of one string.
#include <string.h>

#include "api/dialect.h"
#include "api/seal.h"
#include "api/transcript.h"
#include "base/memory.h"

enum { MAX_NAMESPACE_BYTES = 256 }; // it is copied into the name of each of its tools

static const struct {
    const char *name, *why;
} unsupported[] = {
    {"previous_response_id", "this server stores no responses, so send the whole history in input"},
    {"conversation", "this server stores no conversations, so send the whole history in input"},
    {"prompt", "this server stores no prompts, so use instructions"},
    {"background", "this server stores no responses"},
    {"top_logprobs", "use /v1/chat/completions for probabilities"},
};

// Owned by the request.
static const char *flat_name(struct request *request, const char *space, const char *name) {
    if (!space || !*space)
        return name;
    struct buffer flat = {0};
    buffer_printf(&flat, "%s__%s", space, name);
    const char *kept = arena_copy(&request->arena, buffer_text(&flat)).data;
    buffer_free(&flat);
    return kept;
}

static bool read_call(struct transcript *transcript, const json_t *item, struct error *error) {
    const char *id = "";
    const char *name = "";
    const char *space = NULL;
    bool custom = field_is(item, "type", "custom_tool_call");
    struct text text = TEXT("");
    if (!field_required_string(item, "call_id", &id, error) || !field_required_string(item, "name", &name, error) ||
        !field_string(item, "namespace", &space, error) ||
        !field_text(item, custom ? "input" : "arguments", &text, error))
        return false;
    json_t *arguments =
        custom ? json_pack("{so}", "input", repaired_string(text)) : json_incref(field(item, "arguments"));
    transcript_continue(transcript, ROLE_ASSISTANT);
    transcript_add_call(transcript, id, flat_name(transcript->request, space, name), arguments);
    json_decref(arguments);
    return true;
}

static bool read_output(struct transcript *transcript, const json_t *item, struct error *error) {
    const char *id = "";
    if (!field_string(item, "call_id", &id, error))
        return false;
    transcript_open(transcript, ROLE_TOOL);
    transcript_set(transcript, "tool_call_id", id);
    return transcript_read_content(transcript, item, "output", transcript_read_part, error);
}

static bool read_reasoning_part(void *transcript, json_t *part, struct error *error) {
    struct text text = TEXT("");
    if (!field_text(part, "text", &text, error))
        return false;
    transcript_add_reasoning(transcript, text);
    return true;
}

// From the first of its three forms that holds anything.
static bool read_reasoning(struct transcript *transcript, const json_t *item, struct error *error) {
    transcript_continue(transcript, ROLE_ASSISTANT);
    size_t before = transcript->reasoning.size;
    if (!field_each(item, "content", MAX_PARTS, read_reasoning_part, transcript, error))
        return false;
    if (transcript->reasoning.size == before)
        unseal_reasoning(wire_text(field(item, "encrypted_content")), &transcript->reasoning);
    return transcript->reasoning.size > before ||
           field_each(item, "summary", MAX_PARTS, read_reasoning_part, transcript, error);
}

// The items of one reply, which are its reasoning, text and calls, make one message.
static bool read_message(struct transcript *transcript, const json_t *item, struct error *error) {
    enum role role;
    if (!transcript_read_role(item, &role, error) || role == ROLE_TOOL)
        return fail(error, ERROR_INVALID, "role must be user, assistant, system or developer");
    if (role == ROLE_ASSISTANT && (transcript->content.size == 0 || field(transcript->extras, "tool_calls")))
        transcript_continue(transcript, role);
    else
        transcript_open(transcript, role);
    return field_required(item, "content", error) &&
           transcript_read_content(transcript, item, "content", transcript_read_part, error);
}

static bool read_item(void *transcript, json_t *item, struct error *error) {
    static const char *const hosted[] = {
        "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
        "mcp_call",        "mcp_list_tools",   "mcp_approval_request",  "mcp_approval_response"};
    const char *type = "message";
    if (!field_string(item, "type", &type, error))
        return false;
    if (strcmp(type, "message") == 0)
        return read_message(transcript, item, error);
    if (strcmp(type, "reasoning") == 0)
        return read_reasoning(transcript, item, error);
    if (strcmp(type, "function_call") == 0 || strcmp(type, "custom_tool_call") == 0)
        return read_call(transcript, item, error);
    if (strcmp(type, "function_call_output") == 0 || strcmp(type, "custom_tool_call_output") == 0)
        return read_output(transcript, item, error);
    for (size_t i = 0; i < COUNT_OF(hosted); i++)
        if (strcmp(type, hosted[i]) == 0)
            return true;
    return fail(error, ERROR_INVALID, "type \"%.60s\" is not supported: this server stores no items and hosts no tools",
                type);
}

struct tool_group {
    struct transcript *transcript;
    const char *space;        // or NULL
    struct text introduction; // the namespace's description, until its first tool has taken it
};

static json_t *describe_tool(struct tool_group *group, const json_t *given) {
    struct text grammar = wire_text(field(field(given, "format"), "definition"));
    struct buffer text = {0};
    buffer_append_text(&text, group->introduction);
    buffer_append_string(&text, text.size ? "\n\n" : "");
    buffer_append_text(&text, wire_text(field(given, "description")));
    buffer_append_string(&text, grammar.size ? "\n\nThe input must follow this grammar:\n" : "");
    buffer_append_text(&text, grammar);
    group->introduction = TEXT("");
    json_t *description = repaired_string(buffer_text(&text));
    buffer_free(&text);
    return description;
}

// Hosted tools are left out.
static bool read_function(void *context, json_t *given, struct error *error) {
    struct tool_group *group = context;
    struct request *request = group->transcript->request;
    bool custom = field_is(given, "type", "custom");
    if (!custom && !field_is(given, "type", "function"))
        return field_required(given, "type", error);
    if (json_array_size(request->conversation.tools) == MAX_TOOLS)
        return fail(error, ERROR_INVALID, "there may be at most %d tools", MAX_TOOLS);
    json_t *tool = transcript_new_tool(given, "parameters", error);
    if (!tool)
        return false;
    json_t *function = field(tool, "function");
    const char *name = wire_text(field(given, "name")).data;
    const char *flat = flat_name(request, group->space, name);
    json_object_set_new(function, "name", json_string(flat));
    json_object_set_new(function, "description", describe_tool(group, given));
    if (custom)
        json_object_set_new(function, "parameters",
                            json_pack("{ss s{s{ss}} s[s]}", "type", "object", "properties", "input", "type", "string",
                                      "required", "input"));
    json_object_set_new(request->tool_facts, flat,
                        json_pack("{ss ss* sb}", "name", name, "namespace", group->space, "custom", custom));
    return transcript_add_tool(group->transcript, tool);
}

static bool read_tool(void *transcript, json_t *given, struct error *error) {
    struct tool_group group = {transcript, NULL, TEXT("")};
    if (!field_is(given, "type", "namespace"))
        return read_function(&group, given, error);
    if (!field_required_string(given, "name", &group.space, error) ||
        !field_text(given, "description", &group.introduction, error))
        return false;
    if (strlen(group.space) > MAX_NAMESPACE_BYTES)
        return fail(error, ERROR_INVALID, "name may hold at most %d bytes", MAX_NAMESPACE_BYTES);
    return field_each(given, "tools", MAX_TOOLS, read_function, &group, error);
}

static bool read_options(struct transcript *transcript, struct error *error) {
    struct request *request = transcript->request;
    json_t *reasoning = NULL;
    json_t *text = NULL;
    const char *space = NULL;
    if (!transcript_read_tool_choice(transcript, error) ||
        !field_string(field(request->body, "tool_choice"), "namespace", &space, error))
        return false;
    if (request->conversation.required_tool)
        request->conversation.required_tool = flat_name(request, space, request->conversation.required_tool);
    return field_object(request->body, "reasoning", &reasoning, error) &&
           (transcript_read_effort(transcript, reasoning, "effort", error) || fail_within(error, "reasoning")) &&
           field_object(request->body, "text", &text, error) &&
           (request_read_format(request, text, "format", error) || fail_within(error, "text"));
}

static bool read_conversation(struct transcript *transcript, struct error *error) {
    const json_t *body = transcript->request->body;
    if (!read_options(transcript, error) || !field_each(body, "tools", MAX_TOOLS, read_tool, transcript, error) ||
        !transcript_read_field(transcript, "instructions", ROLE_SYSTEM, error) || !field_required(body, "input", error))
        return false;
    if (!json_is_string(field(body, "input")))
        return transcript_read_list(transcript, "input", read_item, error);
    return transcript_read_field(transcript, "input", ROLE_USER, error);
}

static bool read_request(struct request *request, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(unsupported); i++)
        if (!field_unsupported(request->body, unsupported[i].name, unsupported[i].why, error))
            return false;
    const json_t *included = field(request->body, "include");
    for (size_t i = 0; i < json_array_size(included); i++)
        if (text_ends_with(wire_text(json_array_get(included, i)), TEXT(".logprobs")))
            return fail(error, ERROR_INVALID, "include[%zu] is not supported: use /v1/chat/completions for logprobs",
                        i);
    if (json_is_true(field(field(request->body, "prompt_cache_options"), "prewarm")))
        request->max_tokens = 0;
    return transcript_read(request, read_conversation, error);
}

// How each kind of item is spelled.
static const struct {
    const char *id_prefix, *part_type, *delta_event, *done_event;
} spellings[] = {
    [REPLY_TEXT] = {"msg", "output_text", "response.output_text.delta", "response.output_text.done"},
    [REPLY_REASONING] = {"rs", "reasoning_text", "response.reasoning_text.delta", "response.reasoning_text.done"},
    [REPLY_CALL] = {"fc", NULL, NULL, NULL},
};

static json_t *item_id(const struct answer *answer, size_t index) {
    return json_sprintf("%s_%s%zu", spellings[answer->choices->items[index].kind].id_prefix, answer->id, index);
}

static json_t *part_of(enum reply_part_kind kind, struct text text) {
    json_t *part = json_pack("{ss so}", "type", spellings[kind].part_type, "text", repaired_string(text));
    if (kind == REPLY_TEXT)
        json_object_update_new(part, json_pack("{s[] s[]}", "annotations", "logprobs"));
    return part;
}

static json_t *custom_input(struct text arguments) {
    json_t *parsed = json_loadb(arguments.data, arguments.size, JSON_ALLOW_NUL, NULL);
    json_t *input = repaired_string(wire_text(field(parsed, "input")));
    json_decref(parsed);
    return input;
}

static json_t *call_of(const struct answer *answer, const struct item *item, struct text arguments) {
    json_t *call = json_pack("{so so}", "call_id", repaired_string(buffer_text(&item->call_id)), "name",
                             repaired_string(buffer_text(&item->name)));
    json_t *facts = field(answer->request->tool_facts, buffer_text(&item->name).data);
    bool custom = json_is_true(field(facts, "custom"));
    json_object_update(call, facts);
    json_object_del(call, "custom");
    json_object_set_new(call, "type", json_string(custom ? "custom_tool_call" : "function_call"));
    json_object_set_new(call, custom ? "input" : "arguments",
                        custom ? custom_input(arguments) : repaired_string(arguments));
    return call;
}

// With `whole` false, the item as it opens in a stream.
static json_t *item_of(const struct answer *answer, size_t index, bool whole) {
    const struct answer_choice *choice = answer->choices;
    const struct item *item = &choice->items[index];
    struct text text = whole ? buffer_text(&item->text) : TEXT("");
    bool cut = item->kind != REPLY_CALL && index + 1 == choice->item_count && choice_cut_short(choice);
    const char *ending = cut ? "incomplete" : "completed";
    json_t *object = json_pack("{so ss}", "id", item_id(answer, index), "status", whole ? ending : "in_progress");
    if (item->kind == REPLY_CALL) {
        json_object_update_new(object, call_of(answer, item, text));
        return object;
    }
    json_object_set_new(object, "content", whole ? json_pack("[o]", part_of(item->kind, text)) : json_array());
    json_object_update_new(object, item->kind == REPLY_TEXT
                                       ? json_pack("{ss ss}", "type", "message", "role", "assistant")
                                       : json_pack("{ss s[] so*}", "type", "reasoning", "summary", "encrypted_content",
                                                   whole ? seal_reasoning(text) : NULL));
    return object;
}

// The request's own value, or else `otherwise`, which it takes.
static json_t *echo(const struct answer *answer, const char *name, json_t *otherwise) {
    json_t *given = field(answer->request->body, name);
    if (!given)
        return otherwise;
    json_decref(otherwise);
    return json_incref(given);
}

static json_t *response_of(const struct answer *answer, const char *status) {
    json_t *response = json_pack("{ss+ ss sI ss ss s[] sn sn sn sb}", "id", "resp_", answer->id, "object", "response",
                                 "created_at", answer->created, "model", answer->model, "status", status, "output",
                                 "error", "incomplete_details", "usage", "store", false);
    json_object_update_new(response, json_pack("{sb so so so so}", "parallel_tool_calls",
                                               answer->request->conversation.parallel_tool_calls, "tool_choice",
                                               echo(answer, "tool_choice", json_string("auto")), "tools",
                                               echo(answer, "tools", json_array()), "text",
                                               echo(answer, "text", json_pack("{s{ss}}", "format", "type", "text")),
                                               "metadata", echo(answer, "metadata", json_object())));
    static const char *const settings[] = {"instructions", "max_output_tokens", "reasoning", "temperature", "top_p"};
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        json_object_set_new(response, settings[i], echo(answer, settings[i], json_null()));
    return response;
}

static json_t *result(struct answer *answer) {
    const struct answer_choice *choice = answer->choices;
    const struct figures *figures = &choice->figures;
    json_t *response = response_of(answer, choice_cut_short(choice) ? "incomplete" : "completed");
    for (size_t i = 0; i < choice->item_count; i++)
        json_array_append_new(field(response, "output"), item_of(answer, i, true));
    if (choice_cut_short(choice))
        json_object_set_new(response, "incomplete_details", json_pack("{ss}", "reason", "max_output_tokens"));
    json_object_set_new(response, "usage",
                        json_pack("{si s{si si} si s{si} si}", "input_tokens", figures->prompt, "input_tokens_details",
                                  "cached_tokens", figures->cached, "cache_write_tokens", 0, "output_tokens",
                                  figures->generated, "output_tokens_details", "reasoning_tokens", figures->reasoning,
                                  "total_tokens", figures->prompt + figures->generated));
    json_object_set_new(response, "timings", figures_timings(figures));
    return answer_with_verdict(answer, &choice->verdict, response);
}

// Each of these three takes its last argument.
static void send_event(struct answer *answer, const char *type, json_t *fields) {
    json_t *event = json_pack("{ss si}", "type", type, "sequence_number", answer->events++);
    json_object_update_new(event, fields);
    answer_send(answer, type, event);
}

static void send_response(struct answer *answer, const char *type, json_t *response) {
    send_event(answer, type, json_pack("{so}", "response", response));
}

static void send_within(struct answer *answer, size_t index, const char *type, json_t *fields) {
    enum reply_part_kind kind = answer->choices->items[index].kind;
    json_object_update_new(fields, json_pack("{so si}", "item_id", item_id(answer, index), "output_index", (int)index));
    if (kind != REPLY_CALL)
        json_object_set_new(fields, "content_index", json_integer(0));
    if (kind == REPLY_TEXT && !field(fields, "part"))
        json_object_set_new(fields, "logprobs", json_array());
    send_event(answer, type, fields);
}

static void send_item(struct answer *answer, size_t index, bool whole) {
    send_event(answer, whole ? "response.output_item.done" : "response.output_item.added",
               json_pack("{si so}", "output_index", (int)index, "item", item_of(answer, index, whole)));
}

static void send_heartbeat(struct answer *answer) {
    send_response(answer, "response.in_progress", response_of(answer, "in_progress"));
}

static void send_begin(struct answer *answer) {
    send_response(answer, "response.created", response_of(answer, "in_progress"));
    send_heartbeat(answer);
}

static void send_call(struct answer *answer, size_t index) {
    json_t *call = item_of(answer, index, true);
    bool custom = field(call, "input") != NULL;
    const char *name = custom ? "input" : "arguments";
    send_within(answer, index,
                custom ? "response.custom_tool_call_input.delta" : "response.function_call_arguments.delta",
                json_pack("{sO}", "delta", field(call, name)));
    send_within(answer, index,
                custom ? "response.custom_tool_call_input.done" : "response.function_call_arguments.done",
                json_pack("{sO sO}", "name", field(call, "name"), name, field(call, name)));
    send_item(answer, index, true);
    json_decref(call);
}

// A call is whole when it arrives, and was closed then.
static void close_item(struct answer *answer, size_t index) {
    const struct item *item = &answer->choices->items[index];
    struct text text = buffer_text(&item->text);
    if (item->kind == REPLY_CALL)
        return;
    send_within(answer, index, spellings[item->kind].done_event, json_pack("{so}", "text", repaired_string(text)));
    send_within(answer, index, "response.content_part.done", json_pack("{so}", "part", part_of(item->kind, text)));
    send_item(answer, index, true);
}

static void send_part(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens) {
    size_t index = choice->item_count - 1;
    if (opens && index > 0)
        close_item(answer, index - 1);
    if (opens)
        send_item(answer, index, false);
    if (part->kind == REPLY_CALL) {
        send_call(answer, index);
        return;
    }
    if (opens)
        send_within(answer, index, "response.content_part.added",
                    json_pack("{so}", "part", part_of(part->kind, TEXT(""))));
    send_within(answer, index, spellings[part->kind].delta_event,
                json_pack("{so}", "delta", repaired_string(part->text)));
}

static void send_finish(struct answer *answer, struct answer_choice *choice) {
    if (choice->item_count > 0)
        close_item(answer, choice->item_count - 1);
    send_response(answer, choice_cut_short(choice) ? "response.incomplete" : "response.completed", result(answer));
}

static void send_abort(struct answer *answer, const struct failure *failure) {
    json_t *response = response_of(answer, "failed");
    json_object_set_new(response, "error",
                        json_pack("{ss so}", "code", failure_status(failure) < 500 ? "invalid_prompt" : "server_error",
                                  "message", repaired_string(text_of(failure->error.message))));
    send_response(answer, "response.failed", response);
}

const struct api_dialect responses_dialect = {
    .read = read_request,
    .result = result,
    .failure = failure_as_openai,
    .begin = send_begin,
    .heartbeat = send_heartbeat,
    .part = send_part,
    .finish = send_finish,
    .abort = send_abort,
};
