// What is remembered of one prompt and its reply, so that a later prompt can be compared with it.
#pragma once

#include "base/arena.h"
#include "base/tenant.h"
#include "chat/chat.h"

enum turn_kind { TURN_INSTRUCTION, TURN_USER, TURN_ASSISTANT, TURN_RESULT };
enum turn_part { PART_REASONING, PART_CONTENT, PART_CALLS, PART_COUNT }; // in the order that templates render them

// Where a message stood in the request. One message can be several of the client's items, and several can be one.
struct origin {
    const char *field;     // of the body, a constant
    int index[PART_COUNT]; // in that field's list, or -1 if it is not one
};

// A message, without what never reaches a prompt: ids, and the spacing of arguments.
struct turn {
    enum turn_kind kind;
    struct text parts[PART_COUNT];
    size_t size; // of the parts
    uint64_t hash;
    struct origin origin;
    int from, to; // its tokens, up to the next message's text
};

struct listed_tool {
    struct text name, definition;
};

// It owns all that it points to.
struct visit {
    struct tenant tenant;
    struct tokens tokens; // the prompt, and then as much of the reply as the model has read
    int prompt_count;

    struct turn *turns; // none in a raw completion; the last may be the reply
    int turn_count, prompt_turns;
    struct listed_tool *tools;
    int tool_count;
    uint64_t tool_list_hash, tool_set_hash; // the second ignores their order
    struct arena arena;
};

// `origins` has one entry for each message of the conversation, which has none in a raw completion.
struct visit *visit_new(const struct tenant *tenant, const struct chat_prompt *prompt,
                        const struct conversation *conversation, const struct origin *origins);
void visit_free(struct visit *visit); // accepts NULL

// `message` is the reply in the form of conversation.h, and `generated` is every token that was chosen for it.
void visit_add_reply(struct visit *visit, const json_t *message, const struct tokens *generated);

// The request ended after this many tokens of its prompt.
void visit_cut(struct visit *visit, int count);

size_t visit_bytes(const struct visit *visit);
