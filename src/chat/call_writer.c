// Writes calls as the model would, for templates that do not render them.
#include "chat/calls.h"

#include "chat/literal.h"

static void write_argument(const struct call_format *row, const char *key, const json_t *value, struct buffer *out) {
    bool raw = row->tags->open_raw && json_is_string(value);
    const char *pattern = raw ? row->tags->open_raw : row->tags->open;
    for (char hole = 1; hole;) {
        buffer_append_text(out, pattern_next(&pattern, &hole));
        if (hole)
            buffer_append_string(out, hole == *HOLE_KEY ? key : literal_type(value));
    }
    if (raw)
        buffer_append(out, json_string_value(value), json_string_length(value));
    else
        literal_write(value, row->spelling, out);
    buffer_printf(out, "%s%s", row->tags->close, row->tags->after);
}

static void write_arguments(const struct call_format *row, json_t *arguments, struct buffer *out) {
    if (!row->tags) {
        literal_write(arguments, row->spelling, out);
        return;
    }
    const char *key, *separator = "";
    json_t *value;
    json_object_foreach(arguments, key, value) {
        buffer_append_string(out, separator);
        write_argument(row, key, value, out);
        separator = row->tags->between;
    }
}

static void write_call(const struct call_format *row, const json_t *call, size_t index, struct buffer *out) {
    const json_t *function = json_object_get(call, "function");
    const char *pattern = row->call;
    for (char hole = 1; hole;) {
        buffer_append_text(out, pattern_next(&pattern, &hole));
        if (hole == *HOLE_NAME)
            buffer_append_string(out, json_string_value(json_object_get(function, "name")));
        else if (hole == *HOLE_ARGUMENTS)
            write_arguments(row, json_object_get(function, "arguments"), out);
        else if (hole == *HOLE_ID)
            buffer_append_string(out, json_string_value(json_object_get(call, "id")));
        else if (hole == *HOLE_NUMBER)
            buffer_printf(out, "%zu", index);
    }
}

void calls_write(const struct call_format *row, const json_t *calls, struct buffer *out) {
    size_t count = json_array_size(calls);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || !row->between)
            buffer_printf(out, "%s%s%s", i ? "\n" : "", row->start, row->first ? row->first : "");
        else
            buffer_append_string(out, row->between);
        write_call(row, json_array_get(calls, i), i, out);
    }
    if (count && row->end)
        buffer_append_string(out, row->end);
}
