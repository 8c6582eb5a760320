// Owns a model's templates, picks one for each conversation, and turns its rendering into a prompt.
#include "chat/chat.h"

#include <stdlib.h>

#include "base/memory.h"
#include "chat/marks.h"
#include "chat/steering.h"

struct chat {
    const struct vocab *vocab;
    struct template *plain;    // owned
    struct template *tool_use; // owned, or NULL
};

static bool fail_on_format(struct error *error, enum error_kind kind, const char *problem) {
    struct buffer names = {0};
    for (const struct call_format *format = format_next(NULL); format; format = format_next(format))
        buffer_printf(&names, "%s%s", names.size ? ", " : "", format->name);
    fail(error, kind, "%s; --tool-format takes one of: %s", problem, names.data);
    buffer_free(&names);
    return false;
}

struct chat *chat_new(const struct vocab *vocab, const struct chat_options *options, struct error *error) {
    const struct call_format *format = options->tool_format ? format_named(options->tool_format) : NULL;
    if (options->tool_format && !format) {
        fail_on_format(error, ERROR_INVALID, "there is no such tool format");
        return NULL;
    }
    struct chat *chat = alloc_zeroed(1, sizeof *chat);
    const char *source = options->template_source, *tool_use = options->tool_use_template_source;
    chat->vocab = vocab;
    chat->plain = template_new(vocab, source && *source ? source : tool_use ? tool_use : "chatml", format, error);
    if (chat->plain && tool_use)
        chat->tool_use = template_new(vocab, tool_use, format, error);
    if (chat->plain && (!tool_use || chat->tool_use))
        return chat;
    chat_free(chat);
    return NULL;
}

void chat_free(struct chat *chat) {
    if (!chat)
        return;
    template_free(chat->plain);
    template_free(chat->tool_use);
    free(chat);
}

static const struct template *template_for(const struct chat *chat, bool tools) {
    return tools && chat->tool_use ? chat->tool_use : chat->plain;
}

const char *chat_template_source(const struct chat *chat) {
    return chat->plain->source;
}

const char *chat_tool_format(const struct chat *chat) {
    const struct call_format *format = template_for(chat, true)->dialect.calls;
    return format ? format->name : NULL;
}

static bool reads_any(const struct template *template, const char *const *variables) {
    while (*variables && text_find(text_of(template->source), text_of(*variables), 0) == TEXT_NOT_FOUND)
        variables++;
    return *variables != NULL;
}

json_t *chat_capabilities(const struct chat *chat) {
    const struct template *template = template_for(chat, true);
    const struct traits *traits = &template->traits;
    const struct call_format *format = template->dialect.calls;
    const char *const keeping[] = {"preserve_thinking", "clear_thinking", "truncate_history_thinking", "drop_thinking",
                                   NULL};
    const struct {
        const char *name;
        bool value;
    } capabilities[] = {
        {"supports_string_content", !traits->content_parts},
        {"supports_typed_content", traits->content_parts},
        {"supports_tools", format != NULL},
        {"supports_tool_calls", format != NULL},
        {"supports_parallel_tool_calls", format && format->between},
        {"supports_system_role", traits->system},
        {"supports_preserve_reasoning", reads_any(template, keeping)},
        {"supports_reasoning_effort", reads_any(template, (const char *const[]){"reasoning_effort", NULL})},
        {"supports_object_arguments", traits->calls && !traits->string_arguments},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(capabilities); i++)
        json_object_set_new(object, capabilities[i].name, json_boolean(capabilities[i].value));
    return object;
}

static bool check_tools(const struct template *template, const struct conversation *conversation, struct error *error) {
    json_t *toolbox = steering_toolbox(conversation);
    bool any = toolbox != NULL;
    json_decref(toolbox);
    if (any && !template->dialect.calls)
        return fail_on_format(error, ERROR_INVALID, "the chat template has no known format for tool calls");
    if (any || conversation->tool_choice != TOOL_CHOICE_REQUIRED)
        return true;
    if (conversation->required_tool)
        return fail(error, ERROR_INVALID, "tool_choice names '%.100s', which is not among the tools",
                    conversation->required_tool);
    return fail(error, ERROR_INVALID, "tool_choice requires a call, but there are no tools");
}

static void add_missing_bos(const struct vocab *vocab, struct text text, struct tokens *tokens) {
    token_id bos = vocab_bos(vocab);
    if (vocab_adds_bos(vocab) && bos != TOKEN_NONE && !text_starts_with(text, vocab_piece(vocab, bos)))
        tokens_append(tokens, &bos, 1);
}

static bool make_prompt(const struct chat *chat, const struct conversation *conversation, bool stable_marks,
                        struct chat_prompt *prompt, struct error *error) {
    *prompt = (struct chat_prompt){0};
    const struct template *template = template_for(chat, json_array_size(conversation->tools) > 0);
    if (!check_tools(template, conversation, error))
        return false;
    struct rendering rendering;
    bool ok = rendering_make(template, conversation, &rendering, error);
    if (ok) {
        const struct unmarked *result = &rendering.result;
        bool typed_first = result->typed.count && result->typed.items[0].from == 0;
        add_missing_bos(chat->vocab, typed_first ? TEXT("") : buffer_text(&result->text), &prompt->tokens);
        ok = marks_tokenize(&rendering, conversation, stable_marks, prompt, error);
    }
    prompt->text = rendering.result.text;
    rendering.result.text = (struct buffer){0};
    prompt->dialect = &template->dialect;
    prompt->reply_start = rendering.start;
    prompt->reasoning_off = json_is_false(json_object_get(rendering.adapted.settings, "enable_thinking"));
    rendering_free(&rendering);
    if (!ok)
        chat_prompt_free(prompt);
    return ok;
}

bool chat_render(struct chat *chat, const struct conversation *conversation, struct chat_prompt *prompt,
                 struct error *error) {
    return make_prompt(chat, conversation, true, prompt, error);
}

// Appends the reply, which completes the last message if that was being continued.
static void append_reply(json_t *messages, const json_t *reply, bool continues) {
    size_t last = json_array_size(messages) - 1;
    const json_t *start = json_array_get(messages, last);
    json_t *message = json_copy((json_t *)reply);
    if (continues && has_role(start, "assistant") && !json_array_size(json_object_get(start, "tool_calls"))) {
        static const char *const fields[] = {"content", "reasoning_content"};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            json_object_set_new(
                message, fields[i],
                json_sprintf("%s%s", member_text(start, fields[i]).data, member_text(reply, fields[i]).data));
        json_array_remove(messages, last);
    }
    json_array_append_new(messages, message);
}

bool chat_next_prefix(struct chat *chat, const struct conversation *conversation, const json_t *reply,
                      struct tokens *tokens, struct error *error) {
    struct conversation next = *conversation;
    next.messages = json_copy(conversation->messages);
    next.add_generation_prompt = true;
    next.continue_final_message = false;
    append_reply(next.messages, reply, conversation->continue_final_message);
    size_t first_new = json_array_size(next.messages), calls = json_array_size(json_object_get(reply, "tool_calls"));
    for (size_t i = 0; i < MAX(calls, 1); i++)
        json_array_append_new(next.messages, json_pack("{ssss}", "role", calls ? "tool" : "user", "content", "Zq"));
    struct chat_prompt prompt;
    bool ok = make_prompt(chat, &next, false, &prompt, error);
    if (ok && prompt.message_starts[first_new] < 0)
        ok = fail(error, ERROR_UNSUPPORTED, "the chat template does not show where the next message starts");
    if (ok)
        tokens_append(tokens, prompt.tokens.ids, prompt.message_starts[first_new]);
    chat_prompt_free(&prompt);
    json_decref(next.messages);
    return ok;
}

void chat_prompt_free(struct chat_prompt *prompt) {
    buffer_free(&prompt->text);
    tokens_free(&prompt->tokens);
    free(prompt->marks);
    free(prompt->message_starts);
    free(prompt->message_heads);
    *prompt = (struct chat_prompt){0};
}
