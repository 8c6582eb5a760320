// One compiled chat template, and what rendering made-up conversations has shown about it.
#pragma once

#include "chat/formats.h"
#include "chat/guard.h"
#include "jinja/jinja.h"

// How a template takes reasoning, besides as the name of a field.
#define REASONING_AS_PART "content"

struct traits {
    bool content_parts;     // content has to be a list of parts
    bool system;            // it renders a system message that comes first
    bool late_system;       // and one that comes later, in its place
    bool alternation;       // users and assistants have to take turns
    bool user_first;        // the first turn has to be a user's
    bool needs_user;        // some turn has to be
    bool tools;             // it renders the list of tools
    bool tools_first;       // before the system prompt
    bool calls;             // it renders `tool_calls`
    bool string_arguments;  // but only with JSON text for arguments
    bool parallel_calls;    // several in one message
    bool results;           // it renders the tool role
    bool orphan_results;    // even with no call before
    const char *reasoning;  // the field that it reads, or NULL
    bool text_or_reasoning; // a message with calls cannot have both
};

// Immutable once made.
struct template {
    char *source; // owned
    struct jinja *jinja;
    struct guard *guard;
    json_t *constants; // the variables that no request sets
    struct traits traits;
    struct dialect dialect;
};

// Borrowed. The messages are as template_shape returns them.
struct template_input {
    json_t *messages;
    json_t *tools;    // or NULL
    json_t *settings; // further variables, or NULL
    bool generation_prompt;
    time_t now;
};

// `source` may be the name of a built-in template. `format` is NULL to detect it.
struct template *template_new(const struct vocab *vocab, const char *source, const struct call_format *format,
                              struct error *error);
void template_free(struct template *template);

// Gives a message in the form of conversation.h, with objects for arguments, the form that the template reads.
// It changes `message` and returns it, but changes nothing that the message refers to.
json_t *template_shape(const struct traits *traits, json_t *message);

// Appends to `out`.
bool template_render(const struct template *template, const struct template_input *input, struct buffer *out,
                     struct error *error);

// Fills in `traits` and `dialect`. Only template_new calls it.
void template_probe(struct template *template, const struct call_format *format);

// A string member's text, which is empty if it is missing.
static inline struct text member_text(const json_t *object, const char *key) {
    const json_t *string = json_object_get(object, key);
    return json_is_string(string) ? (struct text){json_string_value(string), json_string_length(string)} : TEXT("");
}

// A new string, which may hold the guard's markers.
static inline json_t *marked_string(struct text text) {
    return json_stringn_nocheck(text.data, text.size);
}
