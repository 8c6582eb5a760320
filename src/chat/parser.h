// Splits a reply's bytes into reasoning, text and calls as they arrive. It knows nothing of tokens or sampling.
// What it emits, joined, does not depend on how the bytes were cut, and its work is linear in their number.
#pragma once

#include "chat/calls.h"
#include "chat/conversation.h"

enum parser_part { PART_TEXT, PART_REASONING, PART_CALL };

// Pointers are borrowed for the parser's life.
struct parser_options {
    const struct dialect *dialect;
    enum reply_start start;
    enum reasoning_format reasoning_format;
    const json_t *toolbox; // NULL if calls are to stay text
    bool constrained;      // a grammar holds the answer: it is all calls or all text, with no markers in the text
    // `text` is valid UTF-8 and not empty. For a call it is the arguments, and `name` is set.
    void (*emit)(void *listener, enum parser_part part, struct text text, const char *name);
    void *listener;
};

enum parser_state {
    IN_HEAD, // where reasoning, text or calls may begin
    IN_REASONING,
    IN_TEXT,
    IN_CALL,
    AFTER_CALL,
};

enum parser_event { EVENT_NONE, EVENT_REASONING_STARTS, EVENT_REASONING_ENDS, EVENT_CALLS_START, EVENT_NEXT_CALL };

struct parser {
    struct parser_options options;
    enum parser_state state;
    struct buffer raw;
    size_t done;   // what comes before has been emitted or dropped
    size_t solid;  // the end of the last byte before `scan` that is not white space, and at least `done`
    size_t scan;   // what comes before starts no marker
    size_t echoed; // reasoning before this has been copied into the text, in the formats that do so

    bool may_reason;
    bool trims;       // the white space at `done` is still to be treated by `lead`
    struct edge lead; // the start of the current part

    const struct call_format *row; // the spelling of the calls
    bool first_call;
    size_t tried; // the size of `raw` when the current call was last found incomplete
    size_t spent; // bytes read in such attempts
};

void parser_init(struct parser *parser, const struct parser_options *options);
void parser_free(struct parser *parser);

void parser_append(struct parser *parser, struct text bytes);

// Works up to the next event. Call it until there is none. With `last`, nothing is held back.
enum parser_event parser_advance(struct parser *parser, bool last);

// Straight after an event: the bytes that follow its marker, and a way to forget them.
struct text parser_overrun(const struct parser *parser);
void parser_drop_overrun(struct parser *parser);
