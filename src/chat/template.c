// Compiles a template, given as source or by name, and renders it.
#include "chat/template.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"

#define TURNS(start, turn, generation)                                                                                 \
    start "{% for message in messages %}" turn "{% endfor %}{% if add_generation_prompt %}" generation "{% endif %}"

static const struct {
    const char *name, *source;
} BUILT_IN[] = {
    {"chatml",
     TURNS("", "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n", "<|im_start|>assistant\n")},
    {"llama3",
     TURNS("", "<|start_header_id|>{{ message.role }}<|end_header_id|>\n\n{{ message.content | trim }}<|eot_id|>",
           "<|start_header_id|>assistant<|end_header_id|>\n\n")},
    {"gemma", TURNS("",
                    "{% if message.role in ['user', 'assistant'] %}<start_of_turn>"
                    "{{ 'user' if message.role == 'user' else 'model' }}\n{{ message.content | trim }}<end_of_turn>\n"
                    "{% endif %}",
                    "<start_of_turn>model\n")},
    {"phi3", TURNS("", "<|{{ message.role }}|>\n{{ message.content }}<|end|>\n", "<|assistant|>\n")},
    {"phi4", TURNS("", "<|im_start|>{{ message.role }}<|im_sep|>{{ message.content }}<|im_end|>",
                   "<|im_start|>assistant<|im_sep|>")},
    {"zephyr", TURNS("", "<|{{ message.role }}|>\n{{ message.content }}<|endoftext|>\n", "<|assistant|>\n")},
};

// Every template has a tag, so what has none is a name.
static const char *resolve(const char *source, struct error *error) {
    if (strchr(source, '{'))
        return source;
    struct buffer names = {0};
    const char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(BUILT_IN); i++) {
        buffer_printf(&names, "%s%s", i ? ", " : "", BUILT_IN[i].name);
        if (strcasecmp(source, BUILT_IN[i].name) == 0)
            found = BUILT_IN[i].source;
    }
    if (!found)
        fail(error, ERROR_INVALID,
             "the chat template '%.40s' is neither Jinja nor built in (%s); pass its Jinja with --chat-template-file",
             source, names.data);
    buffer_free(&names);
    return found;
}

static json_t *token_spelling(const struct vocab *vocab, token_id id) {
    return marked_string(id == TOKEN_NONE ? TEXT("") : vocab_piece(vocab, id));
}

struct template *template_new(const struct vocab *vocab, const char *source, const struct call_format *format,
                              struct error *error) {
    source = resolve(source, error);
    if (!source)
        return NULL;
    struct jinja *jinja = jinja_compile(text_of(source), error);
    if (!jinja) {
        fail_within(error, "the chat template");
        return NULL;
    }
    struct template *template = alloc_zeroed(1, sizeof *template);
    template->source = alloc_string(source);
    template->jinja = jinja;
    template->guard = guard_new(vocab, text_of(source));
    template->constants = json_pack("{soso}", "bos_token", token_spelling(vocab, vocab_bos(vocab)), "eos_token",
                                    token_spelling(vocab, vocab_eos(vocab)));
    template_probe(template, format);
    return template;
}

void template_free(struct template *template) {
    if (!template)
        return;
    free(template->source);
    jinja_free(template->jinja);
    guard_free(template->guard);
    json_decref(template->constants);
    free(template);
}

static json_t *with_string_arguments(const json_t *calls) {
    json_t *copies = json_array();
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_copy(json_array_get(calls, i)), *function = json_copy(json_object_get(call, "function"));
        struct buffer text = {0};
        jinja_write_json(json_object_get(function, "arguments"), &text);
        json_object_set_new(function, "arguments", marked_string(buffer_text(&text)));
        buffer_free(&text);
        json_object_set_new(call, "function", function);
        json_array_append_new(copies, call);
    }
    return copies;
}

json_t *template_shape(const struct traits *traits, json_t *message) {
    json_t *reasoning = json_object_get(message, "reasoning_content"), *calls = json_object_get(message, "tool_calls");
    bool as_part = reasoning && traits->reasoning && strcmp(traits->reasoning, REASONING_AS_PART) == 0;
    if (as_part || traits->content_parts) {
        json_t *parts = json_array();
        if (as_part)
            json_array_append_new(parts, json_pack("{sssO}", "type", "thinking", "thinking", reasoning));
        json_array_append_new(parts, json_pack("{sssO}", "type", "text", "text", json_object_get(message, "content")));
        json_object_set_new(message, "content", parts);
    }
    if (reasoning && traits->reasoning && !as_part)
        json_object_set(message, traits->reasoning, reasoning);
    if (calls && traits->string_arguments)
        json_object_set_new(message, "tool_calls", with_string_arguments(calls));
    return message;
}

bool template_render(const struct template *template, const struct template_input *input, struct buffer *out,
                     struct error *error) {
    json_t *variables = input->settings ? json_copy(input->settings) : json_object();
    json_object_update(variables, template->constants);
    json_object_set(variables, "messages", input->messages);
    if (input->tools)
        json_object_set(variables, "tools", input->tools);
    json_object_set_new(variables, "add_generation_prompt", json_boolean(input->generation_prompt));
    bool ok = jinja_render(template->jinja, variables, input->now, out, error);
    json_decref(variables);
    return ok || fail_within(error, "the chat template");
}
