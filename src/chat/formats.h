// How each family of models spells reasoning and tool calls. The reader, the writer and the grammar of calls all work
// from these rows, so a new family is a new row.
#pragma once

#include "base/text.h"
#include "chat/schema.h"

// A pattern is literal text with these holes in it.
#define HOLE_NAME "\1"
#define HOLE_ARGUMENTS "\2"
#define HOLE_KEY "\3"
#define HOLE_ID "\4"     // nine letters and digits
#define HOLE_NUMBER "\5" // the call's index
#define HOLE_TYPE "\6"   // the JSON type of a value
#define HOLES "\1\2\3\4\5\6"

// Arguments that are spelled one by one, instead of as an object.
struct argument_tags {
    const char *open;     // the pattern before a value
    const char *open_raw; // before a string that has no quotes or escapes; NULL if strings are quoted
    const char *close;    // after a value
    const char *after;    // white space after that
    const char *between;
};

// A reply's calls are: start, first, call, any number of (between, call), end.
// Neighbouring rows with one name are the spellings of one format, and the first is the one that we write.
struct call_format {
    const char *name;
    const char *sign; // a template that may use the format has this in its source
    const char *start;
    const char *first;   // may be NULL
    const char *call;    // a pattern
    const char *between; // NULL if a reply holds one call
    const char *end;     // may be NULL
    enum schema_spelling spelling;
    const struct argument_tags *tags; // NULL if the arguments are one object
    bool only_first;                  // `start` counts only before any text
    bool needs_name;                  // `start` is common in text, and counts only with a tool's name after it
    bool named_ids;                   // the template expects ids such as functions.NAME:0
};

enum { STYLE_MARKER_LIMIT = 3 }; // the most that any row needs

struct reply_style {
    const char *sign;
    const char *open, *close;                     // around reasoning; NULL if there is none
    bool close_is_heading;                        // `close` also starts every reply
    const char *text_openers[STYLE_MARKER_LIMIT]; // not shown before text; the first is the usual one
    const char *text_closers[STYLE_MARKER_LIMIT]; // not shown after text
};

// The white space that a template puts at one end of a reply's part, and what it does with the part's own.
struct edge {
    char glue[8];
    bool keeps_newlines, keeps_spaces;
};

// All that the reply's parser has to know about a template.
struct dialect {
    const struct call_format *calls; // the format's first row, or NULL if unknown
    const struct reply_style *style; // never NULL
    struct edge reasoning_start, reasoning_end, text_start, text_end;
};

// Where the prompt leaves the model.
enum reply_start {
    START_OPEN,      // it may reason or answer
    START_REASONING, // inside reasoning
    START_ANSWER,    // after reasoning, or with reasoning off
    START_TEXT,      // inside the text
};

// The first row of the format after `previous`: of the first format for NULL, and NULL after the last.
const struct call_format *format_next(const struct call_format *previous);
const struct call_format *format_named(const char *name);

// The format's next row, or NULL.
const struct call_format *format_next_spelling(const struct call_format *row);

const struct reply_style *style_detect(struct text template_source);

// Whether `piece` is part of some marker, so that a control token with that spelling has to reach the parser.
bool dialect_uses(const struct dialect *dialect, struct text piece);

// Takes the literal text at the front of a pattern off it, and then the hole that follows, which is 0 at the end.
struct text pattern_next(const char **pattern, char *hole);
