// The grammars that hold a reply to its tools, its schema or its GBNF, at each point where one takes over.
#pragma once

#include "chat/calls.h"
#include "engine/sampler.h"

// Pointers are borrowed.
struct steering {
    const struct vocab *vocab;
    const struct dialect *dialect;
    const json_t *toolbox; // NULL if no tool may be called
    bool must_call;
    bool parallel;
    const char *gbnf;     // for the text, or NULL
    const json_t *schema; // the same
};

enum steering_point {
    STEER_OPENING,         // the answer, or the start of reasoning
    STEER_ANSWER,          // the answer
    STEER_TEXT,            // the answer, once the prompt has opened the text
    STEER_AFTER_REASONING, // the template's white space, and the answer
    STEER_CALLS,           // calls that the model has started by itself
};

// Whether the answer is held to a grammar from its start.
bool steering_holds_answer(const struct steering *steering);

// The caller frees it.
struct grammar *steering_grammar(const struct steering *steering, enum steering_point point, struct error *error);

// A new toolbox of the tools that `conversation` lets the model call, or NULL if there are none.
struct conversation;
json_t *steering_toolbox(const struct conversation *conversation);
