// A model's chat template: a conversation goes in, and tokens with their boundaries come out.
#pragma once

#include "chat/conversation.h"
#include "engine/vocab.h"

// Any thread may use it.
struct chat;

struct chat_options {
    const char *template_source;          // NULL for ChatML
    const char *tool_use_template_source; // preferred when a request has tools; or NULL
    const char *tool_format;              // a row of the format table by name; NULL to detect it
};

struct chat_prompt {
    struct buffer text;
    struct tokens tokens;
    struct mark *marks; // owned, ascending
    int mark_count;
};

// Borrows `vocab`, which must outlive it.
struct chat *chat_new(const struct vocab *vocab, const struct chat_options *options, struct error *error);
void chat_free(struct chat *chat);

const char *chat_template_source(const struct chat *chat);

// llama-server's `chat_template_caps`, as a new object.
json_t *chat_capabilities(const struct chat *chat);

// The spelling of a control token inside the conversation's own strings stays text.
bool chat_render(struct chat *chat, const struct conversation *conversation, struct chat_prompt *prompt,
                 struct error *error);
void chat_prompt_free(struct chat_prompt *prompt);
