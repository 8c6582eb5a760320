// Rewrites a conversation into one that its template can render in full. docs/tools.md states the rules.
#pragma once

#include "chat/conversation.h"
#include "chat/template.h"

// Every client string in it has been through the guard. It owns its members.
struct adapted {
    json_t *messages;  // shaped for the template
    json_t *bracketed; // the same, with the guard's brackets round each message's text
    json_t *tools;     // or NULL
    json_t *settings;
    bool explains_tools; // the system prompt lists `tools`, so the template does not get them
    bool generation_prompt;
    bool continues_text;    // the last message ends in the guard's cut
    bool continues_thought; // the last message had only reasoning, and is not among `messages`
    struct buffer thought;  // that reasoning
};

// `explain` puts the tools into the system prompt even if the template could list them.
void adapt(const struct template *template, const struct conversation *conversation, bool explain, struct adapted *out);
void adapted_free(struct adapted *adapted);

bool has_role(const json_t *message, const char *role);

// The role is system or developer.
bool is_instruction(const json_t *message);
