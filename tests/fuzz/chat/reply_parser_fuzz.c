// The first bytes choose a format, a style and a start. The rest is a reply, in which a byte from 0xF0 up stands for a
// marker. Parsing it whole and byte by byte has to give the same, in valid UTF-8.
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/parser.h"

enum { HEADER_SIZE = 3 };

struct parts {
    struct buffer text[PART_CALL + 1];
};

static void take_part(void *listener, enum parser_part part, struct text text, const char *name) {
    assert(text.size && utf8_valid(text));
    assert(part != PART_CALL || (name && text.data[0] == '{' && text.data[text.size - 1] == '}'));
    buffer_append_text(&((struct parts *)listener)->text[part], text);
}

static struct parts parse(struct parser_options options, struct text reply, size_t step) {
    struct parts parts = {0};
    struct parser parser;
    options.listener = &parts;
    parser_init(&parser, &options);
    for (size_t at = 0; at < reply.size; at += step) {
        parser_append(&parser, text_slice(reply, at, MIN(at + step, reply.size)));
        while (parser_advance(&parser, false))
            continue;
    }
    while (parser_advance(&parser, true))
        continue;
    parser_free(&parser);
    return parts;
}

static void expand(const struct dialect *dialect, const uint8_t *data, size_t size, struct buffer *reply) {
    const struct call_format *row = dialect->calls;
    const struct reply_style *style = dialect->style;
    json_t *calls = json_pack("[{sss{sss{sss[ib{sn}]}}}]", "id", "123456789", "function", "name", "f", "arguments", "s",
                              "text", "n", 1, true, "k");
    const char *markers[] = {
        row->start, row->between, row->end, style->open, style->close, style->text_openers[0], style->text_closers[0]};
    for (size_t i = 0; i < size; i++) {
        size_t marker = data[i] - (size_t)0xF0;
        if (marker < COUNT_OF(markers))
            buffer_append_string(reply, markers[marker] ? markers[marker] : "");
        else if (marker == COUNT_OF(markers))
            calls_write(row, calls, reply);
        else if (marker == COUNT_OF(markers) + 1) // so that a call can be changed from its end
            buffer_truncate(reply, reply->size - MIN(reply->size, 7));
        else
            buffer_append_byte(reply, (char)data[i]);
    }
    json_decref(calls);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const signs[] = {"</think>", "<|channel|>", "<|open|>", "[THINK]", ">>>all"};
    if (size < HEADER_SIZE)
        return 0;
    struct edge edge = {"\n", data[2] & 16, data[2] & 32};
    struct dialect dialect = {
        format_next(NULL), style_detect(text_of(signs[data[1] % COUNT_OF(signs)])), edge, edge, edge, edge};
    for (int i = 0; i < data[0] % 32 && format_next(dialect.calls); i++)
        dialect.calls = format_next(dialect.calls);
    json_t *toolbox = json_pack("{s{s{s{ss}}}s{}}", "f", "properties", "s", "type", "string", "f2");
    struct parser_options options = {.dialect = &dialect,
                                     .start = dialect.style->open ? data[2] & 3 : START_OPEN,
                                     .reasoning_format = (data[2] >> 2 & 3) % 3,
                                     .toolbox = toolbox,
                                     .constrained = data[2] & 64,
                                     .emit = take_part};
    struct buffer reply = {0};
    expand(&dialect, data + HEADER_SIZE, size - HEADER_SIZE, &reply);
    struct parts whole = parse(options, buffer_text(&reply), reply.size),
                 bytewise = parse(options, buffer_text(&reply), 1);
    for (size_t i = 0; i < COUNT_OF(whole.text); i++) {
        assert(text_equal(buffer_text(&whole.text[i]), buffer_text(&bytewise.text[i])));
        buffer_free(&whole.text[i]);
        buffer_free(&bytewise.text[i]);
    }
    buffer_free(&reply);
    json_decref(toolbox);
    return 0;
}
