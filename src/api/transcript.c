#include "api/transcript.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "api/inline_image.h"
#include "base/memory.h"

static const char *const role_names[] = {"system", "developer", "user", "assistant", "tool"};

// Claude Code opens its system prompt with this line, and changes it from one conversation to the next.
#define BILLING_LINE "x-anthropic-billing-header:"

static const char OMITTED_IMAGE[] = "[image omitted]";

static const struct {
    const char *type, *placeholder;
} media[] = {
    {"image_url", OMITTED_IMAGE},       {"input_image", OMITTED_IMAGE},   {"image", OMITTED_IMAGE},
    {"input_audio", "[audio omitted]"}, {"video_url", "[video omitted]"}, {"input_video", "[video omitted]"},
    {"file", "[file omitted]"},         {"input_file", "[file omitted]"}, {"document", "[file omitted]"},
};

static const struct {
    const char *name;
    enum reasoning_format format;
} reasoning_formats[] = {
    {"auto", REASONING_FORMAT_APART},
    {"deepseek", REASONING_FORMAT_APART},
    {"none", REASONING_FORMAT_INLINE},
    {"deepseek-legacy", REASONING_FORMAT_BOTH},
};

bool transcript_read_role(const json_t *message, enum role *role, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(role_names); i++) {
        *role = (enum role)i;
        if (field_is(message, "role", role_names[i]))
            return true;
    }
    return fail(error, ERROR_INVALID, "role must be system, developer, user, assistant or tool");
}

static void close_message(struct transcript *transcript) {
    if (transcript->role == ROLE_NONE)
        return;
    struct text content = buffer_text(&transcript->content);
    json_t *message = json_pack("{ss so}", "role", role_names[transcript->role], "content",
                                json_stringn_nocheck(content.data, content.size));
    if (transcript->reasoning.size > 0)
        json_object_set_new(message, "reasoning_content", repaired_string(buffer_text(&transcript->reasoning)));
    json_object_update(message, transcript->extras);
    struct request *request = transcript->request;
    size_t count = json_array_size(request->conversation.messages);
    request->origins = alloc_grow(request->origins, &request->origin_capacity, count + 1, sizeof *request->origins);
    request->origins[count] = transcript->origin;
    json_array_append_new(request->conversation.messages, message);
    json_object_clear(transcript->extras);
    buffer_free(&transcript->content);
    buffer_free(&transcript->reasoning);
    transcript->role = ROLE_NONE;
}

void transcript_open(struct transcript *transcript, enum role role) {
    close_message(transcript);
    transcript->role = role;
    transcript->ends_in_image = false;
    transcript->origin = (struct origin){transcript->field, {transcript->index, transcript->index, transcript->index}};
    if (role == ROLE_USER || role == ROLE_ASSISTANT)
        transcript->unseen_media = NULL;
}

void transcript_continue(struct transcript *transcript, enum role role) {
    if (transcript->role != role)
        transcript_open(transcript, role);
}

// The parts of a reply are pieces of one text. Those of other messages are lines, except beside an image.
void transcript_add_text(struct transcript *transcript, struct text text) {
    if (transcript->role == ROLE_SYSTEM && text_starts_with(text, TEXT(BILLING_LINE))) {
        size_t end = text_find(text, TEXT("\n"), 0);
        text = end == TEXT_NOT_FOUND ? TEXT("") : text_slice(text, end + 1, text.size);
    }
    if (transcript->content.size == 0)
        transcript->origin.index[PART_CONTENT] = transcript->index;
    if (text.size > 0 && transcript->content.size > 0 && transcript->role != ROLE_ASSISTANT &&
        !transcript->ends_in_image)
        buffer_append_byte(&transcript->content, '\n');
    buffer_append_text(&transcript->content, text);
    transcript->ends_in_image &= text.size == 0;
}

static bool add_image(struct transcript *transcript, const json_t *part, struct error *error) {
    const struct image *image = inline_image_read(&transcript->request->conversation.images, part, error);
    if (!image)
        return false;
    buffer_printf(&transcript->content, "%c%s", IMAGE_MARKER, image->label);
    transcript->ends_in_image = true;
    return true;
}

void transcript_add_reasoning(struct transcript *transcript, struct text text) {
    if (transcript->reasoning.size == 0)
        transcript->origin.index[PART_REASONING] = transcript->index;
    buffer_append_text(&transcript->reasoning, text);
}

// Takes `item`.
static void append_extra(struct transcript *transcript, const char *list, json_t *item) {
    if (!field(transcript->extras, list))
        json_object_set_new(transcript->extras, list, json_array());
    json_array_append_new(field(transcript->extras, list), item);
}

void transcript_add_call(struct transcript *transcript, const char *id, const char *name, json_t *arguments) {
    if (!field(transcript->extras, "tool_calls"))
        transcript->origin.index[PART_CALLS] = transcript->index;
    append_extra(transcript, "tool_calls",
                 json_pack("{ss ss s{ss so}}", "id", id, "type", "function", "function", "name", name, "arguments",
                           arguments ? json_incref(arguments) : json_object()));
}

void transcript_set(struct transcript *transcript, const char *name, const char *value) {
    json_object_set_new(transcript->extras, name, json_string(value));
}

void transcript_load_tool(struct transcript *transcript, json_t *tool) {
    append_extra(transcript, "loaded_tools", json_incref(tool));
}

bool transcript_read_part(void *context, json_t *part, struct error *error) {
    struct transcript *transcript = context;
    for (size_t i = 0; i < COUNT_OF(media); i++) {
        if (!field_is(part, "type", media[i].type))
            continue;
        if (media[i].placeholder == OMITTED_IMAGE && transcript->request->defaults->reads_images &&
            transcript->role != ROLE_ASSISTANT)
            return add_image(transcript, part, error);
        if (transcript->role == ROLE_USER)
            transcript->unseen_media = media[i].type;
        transcript_add_text(transcript, text_of(media[i].placeholder));
        return true;
    }
    const char *type = "text";
    if (!field_string(part, "type", &type, error))
        return false;
    bool refusal = strcmp(type, "refusal") == 0;
    if (!refusal && strcmp(type, "text") != 0 && strcmp(type, "input_text") != 0 && strcmp(type, "output_text") != 0)
        return fail(error, ERROR_INVALID, "type \"%.60s\" is not supported here", type);
    const char *name = refusal ? "refusal" : "text";
    struct text text = TEXT("");
    if (!field_required(part, name, error) || !field_text(part, name, &text, error))
        return false;
    transcript_add_text(transcript, text);
    return true;
}

bool transcript_read_content(struct transcript *transcript, const json_t *object, const char *name,
                             bool (*read_part)(void *, json_t *, struct error *), struct error *error) {
    const json_t *content = field(object, name);
    if (json_is_array(content))
        return field_each(object, name, MAX_PARTS, read_part, transcript, error);
    if (content && !json_is_string(content))
        return fail(error, ERROR_INVALID, "%s must be a string or a list of parts", name);
    transcript_add_text(transcript, wire_text(content));
    return true;
}

bool transcript_read_field(struct transcript *transcript, const char *name, enum role role, struct error *error) {
    transcript->field = name;
    transcript->index = -1;
    transcript_open(transcript, role);
    bool valid = transcript_read_content(transcript, transcript->request->body, name, transcript_read_part, error);
    if (role == ROLE_SYSTEM && transcript->content.size == 0)
        transcript->role = ROLE_NONE;
    return valid;
}

struct item_reader {
    struct transcript *transcript;
    bool (*read)(void *, json_t *, struct error *);
};

static bool read_next_item(void *context, json_t *item, struct error *error) {
    const struct item_reader *reader = context;
    reader->transcript->index++;
    return reader->read(reader->transcript, item, error);
}

bool transcript_read_list(struct transcript *transcript, const char *name,
                          bool (*read_item)(void *, json_t *, struct error *), struct error *error) {
    transcript->field = name;
    transcript->index = -1;
    return field_each(transcript->request->body, name, MAX_MESSAGES, read_next_item,
                      &(struct item_reader){transcript, read_item}, error);
}

json_t *transcript_new_tool(const json_t *given, const char *schema_name, struct error *error) {
    const char *name = "";
    struct text description = TEXT("");
    json_t *schema = NULL;
    if (!field_required_string(given, "name", &name, error) || !field_text(given, "description", &description, error) ||
        !field_object(given, schema_name, &schema, error))
        return NULL;
    return json_pack("{ss s{ss so so}}", "type", "function", "function", "name", name, "description",
                     repaired_string(description), "parameters",
                     schema ? json_incref(schema) : json_pack("{ss s{}}", "type", "object", "properties"));
}

bool transcript_add_tool(struct transcript *transcript, json_t *tool) {
    struct conversation *conversation = &transcript->request->conversation;
    if (!tool)
        return false;
    if (!conversation->tools)
        conversation->tools = json_array();
    json_array_append_new(conversation->tools, tool);
    return true;
}

bool transcript_read_tool_choice(struct transcript *transcript, struct error *error) {
    struct conversation *conversation = &transcript->request->conversation;
    const json_t *body = transcript->request->body;
    const json_t *choice = field(body, "tool_choice");
    if (!choice || field_is(body, "tool_choice", "auto"))
        return true;
    conversation->tool_choice = field_is(body, "tool_choice", "none") ? TOOL_CHOICE_NONE : TOOL_CHOICE_REQUIRED;
    if (conversation->tool_choice == TOOL_CHOICE_NONE || field_is(body, "tool_choice", "required"))
        return true;
    if (!field_is(choice, "type", "function") && !field_is(choice, "type", "custom"))
        return fail(error, ERROR_INVALID, "tool_choice must be auto, none, required, or one function by name");
    const json_t *named = field(choice, "function") ? field(choice, "function") : choice;
    return field_required_string(named, "name", &conversation->required_tool, error) ||
           fail_within(error, "tool_choice");
}

bool transcript_read_effort(struct transcript *transcript, const json_t *object, const char *name,
                            struct error *error) {
    struct conversation *conversation = &transcript->request->conversation;
    if (!field_is(object, name, "none"))
        return field_string(object, name, &conversation->reasoning_effort, error);
    conversation->reasoning = REASONING_OFF;
    conversation->reasoning_effort = NULL;
    return true;
}

static bool read_reasoning_format(struct request *request, struct error *error) {
    for (size_t i = 0; i < COUNT_OF(reasoning_formats); i++) {
        if (field_is(request->body, "reasoning_format", reasoning_formats[i].name)) {
            request->conversation.reasoning_format = reasoning_formats[i].format;
            return true;
        }
    }
    return !field(request->body, "reasoning_format") ||
           fail(error, ERROR_INVALID, "reasoning_format must be auto, none, deepseek or deepseek-legacy");
}

static bool read_shared_fields(struct transcript *transcript, struct error *error) {
    struct request *request = transcript->request;
    struct conversation *conversation = &request->conversation;
    const json_t *body = request->body;
    json_t *arguments = NULL;
    if (!field_object(body, "chat_template_kwargs", &arguments, error))
        return false;
    if (arguments || request->defaults->template_arguments) {
        conversation->template_arguments = json_object();
        json_object_update_new(conversation->template_arguments, json_deep_copy(request->defaults->template_arguments));
        json_object_update(conversation->template_arguments, arguments);
    }
    return field_bool(body, "parallel_tool_calls", &conversation->parallel_tool_calls, error) &&
           field_int(body, "thinking_budget_tokens", -1, INT_MAX, &conversation->reasoning_budget, error) &&
           field_int(body, "reasoning_budget_tokens", -1, INT_MAX, &conversation->reasoning_budget, error) &&
           transcript_read_effort(transcript, body, "reasoning_effort", error) && read_reasoning_format(request, error);
}

// A final assistant message is continued, unless it ends in calls or the request asks for a new turn.
static bool read_ending(struct request *request, struct error *error) {
    struct conversation *conversation = &request->conversation;
    const json_t *last = json_array_get(conversation->messages, json_array_size(conversation->messages) - 1);
    bool continuable = field_is(last, "role", "assistant") && !field(last, "tool_calls");
    bool new_turn = json_is_true(field(request->body, "add_generation_prompt"));
    bool continues = continuable && request->defaults->prefill_assistant && !new_turn;
    if (!field_bool(request->body, "continue_final_message", &continues, error))
        return false;
    if (continues && (new_turn || !continuable))
        return fail(error, ERROR_INVALID,
                    "continue_final_message needs a final assistant message without calls, and no "
                    "add_generation_prompt");
    conversation->continue_final_message = continues;
    conversation->add_generation_prompt = !continues;
    return field_bool(request->body, "add_generation_prompt", &conversation->add_generation_prompt, error);
}

static bool complete(struct transcript *transcript, struct error *error) {
    json_t *messages = transcript->request->conversation.messages;
    close_message(transcript);
    if (json_array_size(messages) == 0)
        return fail(error, ERROR_INVALID, "messages (or input) must hold at least one message");
    if (transcript->unseen_media)
        return fail(error, ERROR_INVALID,
                    "the newest user message has content of type %s, but this server reads only text%s",
                    transcript->unseen_media,
                    transcript->request->defaults->reads_images ? " and images" : ": it has no projector (mmproj)");
    return read_ending(transcript->request, error);
}

bool transcript_read(struct request *request, bool (*read)(struct transcript *transcript, struct error *error),
                     struct error *error) {
    const struct api_defaults *defaults = request->defaults;
    request->conversation = (struct conversation){
        .messages = json_array(),
        .parallel_tool_calls = true,
        .reasoning = defaults->reasoning,
        .reasoning_format = defaults->reasoning_format,
        .reasoning_effort = defaults->reasoning_effort,
        .reasoning_budget = defaults->reasoning_budget,
        .preserve_reasoning = defaults->preserve_reasoning,
    };
    memcpy(request->conversation.tenant, request->tenant.digest, sizeof request->tenant.digest);
    request->tool_facts = json_object();
    struct transcript transcript = {.request = request, .role = ROLE_NONE, .extras = json_object()};
    bool valid = read_shared_fields(&transcript, error) && read(&transcript, error) && complete(&transcript, error);
    json_decref(transcript.extras);
    buffer_free(&transcript.content);
    buffer_free(&transcript.reasoning);
    return valid;
}
