// Builds a request's conversation. Every chat dialect goes through these calls and nothing else reaches the
// template, so one conversation renders alike in all of them, whatever its hints, ids and spelling.
#pragma once

#include "api/request.h"

enum { MAX_MESSAGES = 100000, MAX_PARTS = 10000, MAX_TOOLS = 4096 };

enum role { ROLE_SYSTEM, ROLE_DEVELOPER, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL, ROLE_NONE };

struct transcript {
    struct request *request;

    // What is being read: a member of the body, and the index in it or -1.
    const char *field;
    int index;

    // The message being built.
    struct origin origin;
    enum role role;
    struct buffer content, reasoning;
    json_t *extras; // owned: its other members
    bool ends_in_image;

    const char *unseen_media; // the kind of part in the latest user message that the model cannot be shown, or NULL
};

// Reads the fields about templates and reasoning that all chat dialects share, calls `read`, and completes the
// conversation.
bool transcript_read(struct request *request, bool (*read)(struct transcript *transcript, struct error *error),
                     struct error *error);

// The member `role` of `message`.
bool transcript_read_role(const json_t *message, enum role *role, struct error *error);

// Starts a message. The second continues the one being built if it has this role.
void transcript_open(struct transcript *transcript, enum role role);
void transcript_continue(struct transcript *transcript, enum role role);

// These add to the message being built. Values are borrowed.
void transcript_add_text(struct transcript *transcript, struct text text);
void transcript_add_reasoning(struct transcript *transcript, struct text text);
void transcript_add_call(struct transcript *transcript, const char *id, const char *name, json_t *arguments);
void transcript_set(struct transcript *transcript, const char *name, const char *value);
void transcript_load_tool(struct transcript *transcript, json_t *tool);

// A part of a message, with `transcript` as its context: text, an image, or media that a placeholder stands for.
bool transcript_read_part(void *transcript, json_t *part, struct error *error);

// The member `name` of `object`: absent, a string, or a list of parts that `read_part` takes.
bool transcript_read_content(struct transcript *transcript, const json_t *object, const char *name,
                             bool (*read_part)(void *, json_t *, struct error *), struct error *error);

// The member `name` of the body, a constant: as one message, unless it is an empty system message; or as a list of
// items that `read_item` takes, with `transcript` as its context.
bool transcript_read_field(struct transcript *transcript, const char *name, enum role role, struct error *error);
bool transcript_read_list(struct transcript *transcript, const char *name,
                          bool (*read_item)(void *, json_t *, struct error *), struct error *error);

// A new tool in the conversation's form, from the members `name`, `description` and `schema_name` of `given`.
json_t *transcript_new_tool(const json_t *given, const char *schema_name, struct error *error);

// Takes `tool` and adds it to the tool list. Returns false for NULL.
bool transcript_add_tool(struct transcript *transcript, json_t *tool);

// OpenAI's `tool_choice`, in the spellings of both its APIs.
bool transcript_read_tool_choice(struct transcript *transcript, struct error *error);

// The member `name` of `object`, as the effort of reasoning. "none" turns reasoning off.
bool transcript_read_effort(struct transcript *transcript, const json_t *object, const char *name, struct error *error);
