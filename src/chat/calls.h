// Reading, writing and constraining tool calls in any format of the table.
// A toolbox is a JSON object from the name of each tool that may be called to the schema of its arguments.
#pragma once

#include "base/buffer.h"
#include "chat/cursor.h"
#include "chat/formats.h"

struct call {
    const char *name;        // owned by the toolbox
    struct buffer arguments; // a JSON object
};

// Whether calls start at the cursor in this row's spelling. On a whole match the cursor moves past `start`.
enum match call_match_start(const struct call_format *row, const json_t *toolbox, struct cursor *cursor);

// Reads one whole call to a tool of the toolbox, with `row->first` before it if it is the first. The cursor moves only
// on success. The caller frees `call->arguments` either way.
bool call_read(const struct call_format *row, const json_t *toolbox, bool first, struct cursor *cursor,
               struct call *call);

// `calls` is a message's `tool_calls`, with objects for arguments.
void calls_write(const struct call_format *row, const json_t *calls, struct buffer *out);

struct call_rules {
    const struct call_format *format;
    const json_t *toolbox;
    bool parallel;
    bool forced; // the model is made to call, so spellings that are only tolerated are left out
    bool strict; // fail on a schema that nothing fits, instead of allowing that tool any arguments
};

// A grammar rule for all the calls of a reply, from `start` to `end`.
const char *calls_rule(struct gbnf *gbnf, const struct call_rules *rules, struct error *error);
