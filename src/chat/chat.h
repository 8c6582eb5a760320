// A model's chat template: a conversation goes in, and tokens with their boundaries come out.
#pragma once

#include "chat/conversation.h"
#include "engine/vocab.h"

// Any thread may use it.
struct chat;

struct chat_options {
    const char *template_source;          // Jinja or a built-in template's name; NULL for ChatML
    const char *tool_use_template_source; // preferred when a request has tools; or NULL
    const char *tool_format;              // a row of the format table by name; NULL to detect it
};

struct chat_prompt {
    struct buffer text;
    struct tokens tokens;
    struct mark *marks; // owned, ascending
    int mark_count;
    int *message_starts; // owned; for each message, the tokens before its text, or -1 if the prompt has none of it
    int *message_heads;  // owned; the same, but before an assistant's reasoning and calls too
    int message_count;

    // For reply_new.
    const struct dialect *dialect; // the chat's
    int reply_start;               // an enum reply_start
    bool reasoning_off;
};

// Borrows `vocab`, which must outlive it.
struct chat *chat_new(const struct vocab *vocab, const struct chat_options *options, struct error *error);
void chat_free(struct chat *chat);

const char *chat_template_source(const struct chat *chat);

// The name of the format of tool calls, or NULL if tools are refused.
const char *chat_tool_format(const struct chat *chat);

// llama-server's `chat_template_caps`, as a new object.
json_t *chat_capabilities(const struct chat *chat);

// The spelling of a control token inside the conversation's own strings stays text.
bool chat_render(struct chat *chat, const struct conversation *conversation, struct chat_prompt *prompt,
                 struct error *error);
void chat_prompt_free(struct chat_prompt *prompt);

// Appends the tokens that the next request will start with if it sends `reply` back, an assistant message in the form
// of conversation.h. They end where the first tool result's text starts, or without calls the next user message's.
bool chat_next_prefix(struct chat *chat, const struct conversation *conversation, const json_t *reply,
                      struct tokens *tokens, struct error *error);
