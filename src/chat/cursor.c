#include "chat/cursor.h"

// More than any indentation. Without a limit, a partial match followed by blanks would be read again for each one.
enum { LOOSE_BLANK_LIMIT = 32 };

void cursor_skip_blanks(struct cursor *cursor) {
    while (cursor->at < cursor->text.size && is_blank(cursor->text.data[cursor->at]))
        cursor->at++;
}

enum match cursor_match(struct cursor *cursor, struct text literal) {
    struct text rest = cursor_rest(cursor);
    if (!text_starts_with(rest, literal))
        return text_starts_with(literal, rest) ? MATCH_PARTIAL : MATCH_NONE;
    cursor->at += literal.size;
    return MATCH_WHOLE;
}

enum match cursor_match_loosely(struct cursor *cursor, struct text literal) {
    struct text text = cursor->text;
    size_t at = cursor->at;
    for (size_t i = 0; i < literal.size; i++) {
        if (is_blank(literal.data[i])) {
            for (int run = 0; run < LOOSE_BLANK_LIMIT && at < text.size && is_blank(text.data[at]); run++)
                at++;
        } else if (at == text.size) {
            return MATCH_PARTIAL;
        } else if (text.data[at++] != literal.data[i]) {
            return MATCH_NONE;
        }
    }
    cursor->at = at;
    return MATCH_WHOLE;
}
