// Reads a call by its format's pattern. It is looser than the grammar about white space, except in raw strings.
#include "chat/calls.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "chat/literal.h"

struct reader {
    const struct call_format *row;
    struct cursor cursor;
    const json_t *schema; // of the tool that was named
    struct call *call;
};

static struct text first_literal(const char *pattern) {
    char hole = 0;
    return pattern_next(&pattern, &hole);
}

static bool take_loosely(struct cursor *cursor, struct text literal) {
    return cursor_match_loosely(cursor, literal) == MATCH_WHOLE;
}

// Takes the longest name that `following` comes after, since one tool's name may begin another's.
static enum match match_name(const json_t *toolbox, struct cursor *cursor, struct text following, const char **found) {
    enum match best = MATCH_NONE;
    size_t end = 0;
    const char *name;
    json_t *schema;
    json_object_foreach((json_t *)toolbox, name, schema) {
        struct cursor after = *cursor;
        enum match match = cursor_match(&after, text_of(name));
        size_t name_end = after.at;
        if (match == MATCH_WHOLE)
            match = cursor_match(&after, following);
        if (match == MATCH_WHOLE && name_end >= end) {
            end = name_end;
            *found = name;
        }
        best = MAX(best, match);
    }
    if (best == MATCH_WHOLE)
        cursor->at = end;
    return best;
}

enum match call_match_start(const struct call_format *row, const json_t *toolbox, struct cursor *cursor) {
    struct cursor after = *cursor;
    enum match match = cursor_match_loosely(&after, text_trim(text_of(row->start)));
    if (match == MATCH_WHOLE && row->needs_name) {
        struct cursor ahead = after;
        const char *name = NULL;
        match = match_name(toolbox, &ahead, (struct text){row->call + 1, 1}, &name);
    }
    if (match == MATCH_WHOLE)
        *cursor = after;
    return match;
}

static bool skip_word(struct cursor *cursor) {
    size_t from = cursor->at;
    while (cursor->at < cursor->text.size && isalnum((unsigned char)cursor->text.data[cursor->at]))
        cursor->at++;
    return cursor->at > from;
}

// Reads an argument's opening tag. The key ends at the first byte of what the pattern has after it.
static bool read_tag(struct cursor *cursor, const char *pattern, struct text *key) {
    struct cursor after = *cursor;
    for (char hole = 1; hole;) {
        if (cursor_match(&after, pattern_next(&pattern, &hole)) != MATCH_WHOLE)
            return false;
        if (hole == *HOLE_KEY) {
            size_t end = text_find(after.text, (struct text){pattern, 1}, after.at);
            if (end == TEXT_NOT_FOUND)
                return false;
            *key = text_slice(after.text, after.at, end);
            after.at = end;
        } else if (hole && !skip_word(&after)) {
            return false;
        }
    }
    *cursor = after;
    return true;
}

// The types that a piece of JSON text belongs to.
static unsigned types_of(struct text json) {
    switch (json.data[0]) {
    case '{':
        return SCHEMA_OBJECT;
    case '[':
        return SCHEMA_ARRAY;
    case '"':
        return SCHEMA_STRING;
    case 'n':
        return SCHEMA_NULL;
    case 't':
    case 'f':
        return SCHEMA_BOOLEAN;
    default:
        return strpbrk(json.data, ".eE") ? SCHEMA_NUMBER : SCHEMA_INTEGER;
    }
}

// A value between tags is a string unless it reads as one of the other `types`.
static void convert_raw(struct text raw, unsigned types, struct buffer *json) {
    struct cursor cursor = {raw, 0};
    if (types != SCHEMA_STRING && literal_read(&cursor, json) && cursor.at == raw.size &&
        (types_of(buffer_text(json)) & types & ~SCHEMA_STRING))
        return;
    buffer_truncate(json, 0);
    literal_quote(raw, json);
}

static unsigned argument_types(const struct reader *reader, const json_t *shape, struct text key) {
    const json_t *schema = json_object_getn(json_object_get(shape, "properties"), key.data, key.size);
    const json_t *others = json_object_get(shape, "additionalProperties");
    return schema_types(schema ? schema : json_is_false(others) ? NULL : others, reader->schema);
}

static bool read_argument(struct reader *reader, const json_t *shape, struct text *key, struct buffer *json) {
    const struct argument_tags *tags = reader->row->tags;
    struct cursor *cursor = &reader->cursor;
    if (!tags->open_raw)
        return read_tag(cursor, tags->open, key) && literal_read(cursor, json);
    bool raw = read_tag(cursor, tags->open_raw, key);
    if (!raw && !read_tag(cursor, tags->open, key))
        return false;
    unsigned types = !raw                                      ? SCHEMA_ANY & ~SCHEMA_STRING
                     : strcmp(tags->open, tags->open_raw) != 0 ? SCHEMA_STRING
                                                               : argument_types(reader, shape, *key);
    if (!(types & SCHEMA_STRING)) // not by looking for the closing tag, which a string inside the value may hold
        return literal_read(cursor, json) && take_loosely(cursor, text_of(tags->close));
    size_t end = text_find(cursor->text, text_of(tags->close), cursor->at);
    if (end == TEXT_NOT_FOUND)
        return false;
    convert_raw(text_slice(cursor->text, cursor->at, end), types, json);
    cursor->at = end + strlen(tags->close);
    return true;
}

// Fills `members`, from quoted keys to the JSON text of values, so that a repeated key keeps only its last value.
static bool read_members(struct reader *reader, struct text tail, json_t *members) {
    json_t *shape = schema_properties(reader->schema, reader->schema);
    struct buffer name = {0}, value = {0};
    bool ok = true;
    for (bool first = true; ok; first = false) {
        cursor_skip_blanks(&reader->cursor);
        if (take_loosely(&(struct cursor){reader->cursor.text, reader->cursor.at}, tail))
            break;
        struct text key = {0};
        buffer_truncate(&name, 0);
        buffer_truncate(&value, 0);
        ok = (first || take_loosely(&reader->cursor, text_of(reader->row->tags->between))) &&
             read_argument(reader, shape, &key, &value);
        if (ok) {
            literal_quote(key, &name);
            json_object_set_new_nocheck(members, name.data, json_string_nocheck(value.data));
        }
    }
    buffer_free(&name);
    buffer_free(&value);
    json_decref(shape);
    return ok;
}

static bool read_arguments(struct reader *reader, struct text tail) {
    struct buffer *out = &reader->call->arguments;
    if (!reader->row->tags)
        return literal_read(&reader->cursor, out) && out->data[0] == '{';
    json_t *members = json_object(), *value;
    bool ok = read_members(reader, tail, members);
    const char *key;
    buffer_append_byte(out, '{');
    json_object_foreach(members, key, value)
        buffer_printf(out, "%s%s: %s", out->size > 1 ? ", " : "", key, json_string_value(value));
    buffer_append_byte(out, '}');
    json_decref(members);
    return ok;
}

static bool read_name(struct reader *reader, const json_t *toolbox, struct text following) {
    if (match_name(toolbox, &reader->cursor, text_trim(following).size ? (struct text){following.data, 1} : TEXT(""),
                   &reader->call->name) != MATCH_WHOLE)
        return false;
    reader->schema = json_object_get(toolbox, reader->call->name);
    return true;
}

bool call_read(const struct call_format *row, const json_t *toolbox, bool first, struct cursor *cursor,
               struct call *call) {
    struct reader reader = {.row = row, .cursor = *cursor, .call = call};
    buffer_truncate(&call->arguments, 0);
    bool ok = !first || !row->first || cursor_take(&reader.cursor, row->first);
    const char *pattern = row->call;
    for (char hole = 1; ok && hole;) {
        ok = take_loosely(&reader.cursor, pattern_next(&pattern, &hole));
        if (ok && hole == *HOLE_NAME)
            ok = read_name(&reader, toolbox, first_literal(pattern));
        else if (ok && hole == *HOLE_ARGUMENTS)
            ok = read_arguments(&reader, first_literal(pattern));
        else if (ok && hole)
            ok = skip_word(&reader.cursor);
    }
    if (ok)
        *cursor = reader.cursor;
    return ok;
}
