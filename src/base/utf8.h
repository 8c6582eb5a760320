// Strict UTF-8: no overlong forms, no surrogates, nothing above U+10FFFF.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum { UTF8_INVALID = -1, UTF8_INCOMPLETE = 0 };

// Whether the byte is a later one of its character.
static inline bool utf8_continues(char byte) {
    return (byte & 0xC0) == 0x80;
}

// Reads the first character and returns its size, UTF8_INVALID, or UTF8_INCOMPLETE if more bytes could complete it.
int utf8_decode(struct text text, uint32_t *code_point);
void utf8_append(struct buffer *out, uint32_t code_point);
bool utf8_valid(struct text text);

// Appends `text` with U+FFFD for each invalid byte, and returns how much it consumed: an incomplete last character
// is left for the next call unless `last` is set.
size_t utf8_append_repaired(struct buffer *out, struct text text, bool last);

// Replaces invalid bytes with '?' and control characters with spaces, so that the string is safe as one log line.
void utf8_make_printable(char *string);
