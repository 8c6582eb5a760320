// One reply as it is generated: tokens go in, and text, reasoning and whole tool calls come out.
// It steers the sampler, with a grammar for calls and structured output and an end to reasoning past its budget.
#pragma once

#include "chat/chat.h"
#include "engine/sampler.h"

struct reply;

enum reply_part_kind { REPLY_TEXT, REPLY_REASONING, REPLY_CALL };

// Valid UTF-8, borrowed for the length of the callback.
struct reply_part {
    enum reply_part_kind kind;
    struct text text;    // for a call, its arguments as a JSON object
    struct text name;    // calls only
    struct text call_id; // calls only
};

// Pointers are borrowed until reply_free.
struct reply_options {
    const struct vocab *vocab;
    struct sampler *sampler;
    const struct chat *chat; // NULL for a raw completion, as are the next two
    const struct conversation *conversation;
    const struct chat_prompt *prompt;
    const struct text *stops; // they apply to the text, not to reasoning or calls
    int stop_count;
    const char *grammar;  // GBNF for the text, or NULL
    const json_t *schema; // a JSON Schema for the text, or NULL
    bool show_control;    // spell control tokens out in the text
    void (*emit)(void *listener, const struct reply_part *part);
    void *listener;
};

enum reply_end { REPLY_CONTINUES, REPLY_END_TOKEN, REPLY_END_STOP_STRING };

struct reply_progress {
    enum reply_end end;
    int stop_index; // with REPLY_END_STOP_STRING
    bool boundary;  // reasoning ends or a call starts with this token, so the reply may come back changed from here
    bool reasoning; // the token is part of the reasoning
};

// Builds the grammar of a schema, of GBNF or of a required call, so call it before the request is queued.
struct reply *reply_new(const struct reply_options *options, struct error *error);
void reply_free(struct reply *reply);

// Only `end` says whether the reply is over: an end token in reasoning does not end one that owes a constrained answer.
struct reply_progress reply_accept(struct reply *reply, token_id id);

// Emits what was held back. A call that is not whole comes out as text.
void reply_finish(struct reply *reply);
