// The reply's state machine. Each step returns false when it needs more bytes.
#include "chat/parser.h"

#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

// An incomplete call is read again whenever its closing text shows. Past this budget it waits, which keeps work linear.
enum { RETRY_FREE_BYTES = 1 << 16, RETRY_BYTES_PER_BYTE = 4 };

struct step {
    bool last;
    enum parser_event event;
};

static struct cursor cursor_at(const struct parser *parser, size_t at) {
    return (struct cursor){buffer_text(&parser->raw), at};
}

// Emits raw bytes from `*from`, which stops before an incomplete character unless the part is `whole`.
static void emit_range(struct parser *parser, enum parser_part part, size_t *from, size_t to, bool whole) {
    if (*from >= to)
        return;
    struct buffer text = {0};
    *from += utf8_append_repaired(&text, text_slice(buffer_text(&parser->raw), *from, to), whole);
    if (text.size)
        parser->options.emit(parser->options.listener, part, buffer_text(&text), NULL);
    buffer_free(&text);
}

static void release(struct parser *parser, size_t to, bool whole) {
    if (parser->state != IN_REASONING)
        emit_range(parser, PART_TEXT, &parser->done, to, whole);
    else if (parser->options.reasoning_format != REASONING_FORMAT_INLINE)
        emit_range(parser, PART_REASONING, &parser->done, to, whole);
}

static bool echoes(const struct parser *parser) {
    return parser->options.reasoning_format != REASONING_FORMAT_APART;
}

static void echo(struct parser *parser, size_t to, bool whole) {
    if (echoes(parser))
        emit_range(parser, PART_TEXT, &parser->echoed, to, whole);
}

static void enter(struct parser *parser, enum parser_state state, size_t at) {
    parser->state = state;
    parser->done = parser->solid = parser->scan = at;
    parser->trims = false;
}

static void expect_lead(struct parser *parser, struct edge edge) {
    parser->lead = edge;
    parser->trims = true;
}

static bool edge_drops(const struct edge *edge, char byte) {
    return byte == '\n' ? !edge->keeps_newlines : !edge->keeps_spaces;
}

// Drops what the template will put back, or would drop, from the white space between `done` and `scan`.
static void trim_lead(struct parser *parser) {
    if (!parser->trims)
        return;
    struct cursor run = {text_slice(buffer_text(&parser->raw), 0, parser->scan), parser->done};
    cursor_take(&run, parser->lead.glue);
    while (run.at < run.text.size && edge_drops(&parser->lead, run.text.data[run.at]))
        run.at++;
    parser->done = parser->solid = run.at;
    parser->trims = false;
}

// The same for the white space between `solid` and `scan`: returns where the part ends.
static size_t trimmed_end(const struct parser *parser, const struct edge *edge) {
    struct text run = text_slice(buffer_text(&parser->raw), parser->solid, parser->scan);
    if (text_ends_with(run, text_of(edge->glue)))
        run.size -= strlen(edge->glue);
    while (run.size && edge_drops(edge, run.data[run.size - 1]))
        run.size--;
    return parser->solid + run.size;
}

// Returns whether something other than white space has come.
static bool skip_blanks(struct parser *parser) {
    struct cursor cursor = cursor_at(parser, parser->scan);
    cursor_skip_blanks(&cursor);
    parser->scan = cursor.at;
    return cursor.at < cursor.text.size;
}

static void pass_byte(struct parser *parser) {
    if (!is_blank(parser->raw.data[parser->scan++]))
        parser->solid = parser->scan;
}

static enum match match_any(const char *const markers[STYLE_MARKER_LIMIT], struct cursor *cursor) {
    enum match best = MATCH_NONE;
    for (int i = 0; i < STYLE_MARKER_LIMIT && markers[i] && best != MATCH_WHOLE; i++) {
        enum match match = cursor_match(cursor, text_of(markers[i]));
        best = MAX(best, match);
    }
    return best;
}

static enum match match_calls(struct parser *parser, struct cursor *cursor) {
    enum match best = MATCH_NONE;
    const struct call_format *row = parser->options.toolbox ? parser->options.dialect->calls : NULL;
    for (; row && best != MATCH_WHOLE; row = format_next_spelling(row)) {
        if (row->only_first && parser->state != IN_HEAD)
            continue;
        enum match match = call_match_start(row, parser->options.toolbox, cursor);
        best = MAX(best, match);
        parser->row = row;
    }
    return best;
}

// `done` stays behind, so that a call that never becomes whole comes out as it was written.
static bool start_call(struct parser *parser, size_t body, bool first, struct step *step) {
    parser->state = IN_CALL;
    parser->trims = false;
    parser->scan = parser->tried = body;
    parser->first_call = first;
    step->event = first ? EVENT_CALLS_START : EVENT_NEXT_CALL;
    return true;
}

static bool start_reasoning(struct parser *parser, size_t body, struct step *step) {
    parser->echoed = parser->done;
    enter(parser, IN_REASONING, body);
    expect_lead(parser, parser->options.dialect->reasoning_start);
    step->event = EVENT_REASONING_STARTS;
    return true;
}

static bool step_head(struct parser *parser, struct step *step) {
    const struct reply_style *style = parser->options.dialect->style;
    bool may_reason = parser->may_reason && style->open;
    bool has_markers = may_reason || parser->options.toolbox || style->text_openers[0];
    if (!skip_blanks(parser) && !step->last && (has_markers || parser->trims))
        return false;
    struct cursor cursor = cursor_at(parser, parser->scan);
    enum match reasoning = may_reason ? cursor_match(&cursor, text_of(style->open)) : MATCH_NONE;
    if (reasoning == MATCH_WHOLE)
        return start_reasoning(parser, cursor.at, step);
    enum match calls = match_calls(parser, &cursor);
    if (calls == MATCH_WHOLE) {
        trim_lead(parser);
        return start_call(parser, cursor.at, true, step);
    }
    enum match text = match_any(style->text_openers, &cursor);
    if (text == MATCH_WHOLE) {
        enter(parser, IN_TEXT, cursor.at);
        return true;
    }
    if (!step->last && (reasoning || calls || text))
        return false;
    trim_lead(parser);
    parser->state = IN_TEXT;
    return true;
}

static bool end_reasoning(struct parser *parser, size_t after, struct step *step) {
    const struct dialect *dialect = parser->options.dialect;
    release(parser, trimmed_end(parser, &dialect->reasoning_end), true);
    echo(parser, after, true);
    enter(parser, IN_HEAD, after);
    parser->may_reason = !parser->options.constrained;
    struct edge lead = dialect->text_start;
    if (parser->options.constrained)
        lead.keeps_newlines = lead.keeps_spaces = true;
    if (!echoes(parser))
        expect_lead(parser, lead);
    step->event = EVENT_REASONING_ENDS;
    return true;
}

static bool step_reasoning(struct parser *parser, struct step *step) {
    if (parser->trims && !skip_blanks(parser) && !step->last)
        return false;
    trim_lead(parser);
    struct text close = text_of(parser->options.dialect->style->close);
    for (; parser->scan < parser->raw.size; pass_byte(parser)) {
        struct cursor cursor = cursor_at(parser, parser->scan);
        enum match match = cursor_match(&cursor, close);
        if (match == MATCH_WHOLE)
            return end_reasoning(parser, cursor.at, step);
        if (match == MATCH_PARTIAL && !step->last)
            break;
    }
    release(parser, step->last ? parser->scan : parser->solid, step->last);
    echo(parser, parser->scan, step->last);
    return false;
}

static bool step_text(struct parser *parser, struct step *step) {
    const struct dialect *dialect = parser->options.dialect;
    if (parser->options.constrained)
        parser->scan = parser->raw.size;
    for (; parser->scan < parser->raw.size; pass_byte(parser)) {
        struct cursor cursor = cursor_at(parser, parser->scan);
        enum match calls = match_calls(parser, &cursor);
        if (calls == MATCH_WHOLE) {
            release(parser, trimmed_end(parser, &dialect->text_end), true);
            return start_call(parser, cursor.at, true, step);
        }
        enum match closer = match_any(dialect->style->text_closers, &cursor);
        if (closer == MATCH_WHOLE) {
            release(parser, parser->scan, true);
            enter(parser, IN_HEAD, cursor.at);
            return true;
        }
        if (!step->last && (calls || closer))
            break;
    }
    bool call_may_follow = parser->options.toolbox && !parser->options.constrained && !step->last;
    release(parser, call_may_follow ? parser->solid : parser->scan, step->last);
    return false;
}

// The last word of a call in this spelling.
static struct text closing_text(const struct call_format *row) {
    const char *end = row->call + strlen(row->call), *from = end;
    while (from > row->call && (unsigned char)from[-1] > ' ')
        from--;
    return from < end ? text_of(from) : TEXT("}");
}

static bool worth_reading(struct parser *parser, const struct call_format *row) {
    struct text closing = closing_text(row);
    size_t from = parser->tried - MIN(parser->tried, closing.size - 1);
    if (text_find(buffer_text(&parser->raw), closing, from) == TEXT_NOT_FOUND ||
        parser->spent > RETRY_FREE_BYTES + RETRY_BYTES_PER_BYTE * parser->raw.size)
        return false;
    parser->spent += parser->raw.size - parser->scan;
    return true;
}

static bool step_call(struct parser *parser, struct step *step) {
    struct cursor cursor = cursor_at(parser, parser->scan);
    struct call call = {0};
    bool whole = false;
    for (const struct call_format *row = parser->row; row && !whole; row = format_next_spelling(row))
        whole = strcmp(row->start, parser->row->start) == 0 && (step->last || worth_reading(parser, row)) &&
                call_read(row, parser->options.toolbox, parser->first_call, &cursor, &call);
    parser->tried = parser->raw.size;
    if (whole) {
        parser->options.emit(parser->options.listener, PART_CALL, buffer_text(&call.arguments), call.name);
        enter(parser, AFTER_CALL, cursor.at);
    } else if (step->last) {
        release(parser, parser->raw.size, true);
    }
    buffer_free(&call.arguments);
    return whole;
}

static bool step_after_call(struct parser *parser, struct step *step) {
    if (!skip_blanks(parser))
        return false;
    const struct call_format *row = parser->row;
    struct cursor cursor = cursor_at(parser, parser->scan);
    enum match end = row->end ? cursor_match_loosely(&cursor, text_of(row->end)) : MATCH_NONE;
    if (end == MATCH_WHOLE) {
        enter(parser, IN_TEXT, cursor.at);
        return true;
    }
    if (end == MATCH_PARTIAL)
        return false;
    enum match next = row->between ? cursor_match_loosely(&cursor, text_trim(text_of(row->between))) : MATCH_NONE;
    if (next == MATCH_PARTIAL && !step->last)
        return false;
    if (next != MATCH_WHOLE) {
        enter(parser, IN_TEXT, parser->done);
        return true;
    }
    // The white space that ends `between` may not have come yet, and a name cannot start with any.
    if (text_ends_with(text_of(row->between), TEXT(" "))) {
        if (cursor.at == cursor.text.size && !step->last)
            return false;
        cursor_take(&cursor, " ");
    }
    return start_call(parser, cursor.at, false, step);
}

void parser_init(struct parser *parser, const struct parser_options *options) {
    const struct dialect *dialect = options->dialect;
    *parser = (struct parser){.options = *options, .state = options->start == START_REASONING ? IN_REASONING : IN_HEAD};
    parser->may_reason = options->start == START_OPEN || (options->start == START_ANSWER && !options->constrained);
    if (options->start == START_REASONING)
        expect_lead(parser, dialect->reasoning_start);
    else if (options->start == START_ANSWER && !options->constrained && dialect->style->open)
        expect_lead(parser, dialect->text_start);
    parser->lead.glue[0] = '\0'; // the prompt has it
    if (options->start == START_REASONING && echoes(parser)) {
        buffer_printf(&parser->raw, "%s%s", dialect->style->open, dialect->reasoning_start.glue);
        parser->done = parser->solid = parser->scan = parser->raw.size;
    }
}

void parser_free(struct parser *parser) {
    buffer_free(&parser->raw);
}

void parser_append(struct parser *parser, struct text bytes) {
    buffer_append_text(&parser->raw, bytes);
}

enum parser_event parser_advance(struct parser *parser, bool last) {
    static bool (*const steps[])(struct parser *, struct step *) = {
        [IN_HEAD] = step_head, [IN_REASONING] = step_reasoning, [IN_TEXT] = step_text,
        [IN_CALL] = step_call, [AFTER_CALL] = step_after_call,
    };
    struct step step = {.last = last};
    while (steps[parser->state](parser, &step) && step.event == EVENT_NONE)
        continue;
    return step.event;
}

struct text parser_overrun(const struct parser *parser) {
    return text_slice(buffer_text(&parser->raw), parser->scan, parser->raw.size);
}

void parser_drop_overrun(struct parser *parser) {
    buffer_truncate(&parser->raw, parser->scan);
}
