// Renders a conversation with the model's template and tokenizes it.
#include "chat/chat.h"

#include <stdlib.h>

#include "base/memory.h"
#include "jinja/jinja.h"

static const char CHATML[] = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
                             "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

struct chat {
    const struct vocab *vocab;
    char *source;
    struct jinja *jinja;
};

struct chat *chat_new(const struct vocab *vocab, const struct chat_options *options, struct error *error) {
    struct chat *chat = alloc_zeroed(1, sizeof *chat);
    chat->vocab = vocab;
    chat->source = alloc_string(options->template_source ? options->template_source : CHATML);
    chat->jinja = jinja_compile(text_of(chat->source), error);
    if (!chat->jinja) {
        chat_free(chat);
        return NULL;
    }
    return chat;
}

void chat_free(struct chat *chat) {
    if (!chat)
        return;
    if (chat->jinja)
        jinja_free(chat->jinja);
    free(chat->source);
    free(chat);
}

const char *chat_template_source(const struct chat *chat) {
    return chat->source;
}

json_t *chat_capabilities(const struct chat *chat) {
    (void)chat;
    return json_pack("{sb}", "supports_tools", false);
}

bool chat_render(struct chat *chat, const struct conversation *conversation, struct chat_prompt *prompt,
                 struct error *error) {
    *prompt = (struct chat_prompt){0};
    json_t *variables = json_pack("{sOsO*sb}", "messages", conversation->messages, "tools", conversation->tools,
                                  "add_generation_prompt", conversation->add_generation_prompt);
    bool ok = jinja_render(chat->jinja, variables, time(NULL), &prompt->text, error) &&
              vocab_tokenize(chat->vocab, buffer_text(&prompt->text), TOKENIZE_ADD_SPECIAL | TOKENIZE_PARSE_CONTROL,
                             &prompt->tokens, error);
    json_decref(variables);
    if (!ok)
        chat_prompt_free(prompt);
    return ok;
}

void chat_prompt_free(struct chat_prompt *prompt) {
    buffer_free(&prompt->text);
    tokens_free(&prompt->tokens);
    free(prompt->marks);
    *prompt = (struct chat_prompt){0};
}
