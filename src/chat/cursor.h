// Reading markers from text that may still grow.
#pragma once

#include "base/text.h"

struct cursor {
    struct text text;
    size_t at;
};

// In ascending order, so that the best of several is their maximum.
enum match { MATCH_NONE, MATCH_PARTIAL, MATCH_WHOLE };

static inline bool is_blank(char byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static inline struct text cursor_rest(const struct cursor *cursor) {
    return text_slice(cursor->text, cursor->at, cursor->text.size);
}

void cursor_skip_blanks(struct cursor *cursor);

// These move the cursor only on a whole match. A partial one is a match that the end of the text cuts short.
enum match cursor_match(struct cursor *cursor, struct text literal);

// White space in `literal` stands for any short run of it, or none.
enum match cursor_match_loosely(struct cursor *cursor, struct text literal);

static inline bool cursor_take(struct cursor *cursor, const char *literal) {
    return cursor_match(cursor, text_of(literal)) == MATCH_WHOLE;
}
