#include "base/utf8.h"

#include <string.h>

enum { REPLACEMENT_CHARACTER = 0xfffd };

int utf8_decode(struct text text, uint32_t *code_point) {
    if (text.size == 0)
        return UTF8_INCOMPLETE;
    const unsigned char *bytes = (const unsigned char *)text.data;
    unsigned lead = bytes[0];
    *code_point = lead;
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return UTF8_INVALID;
    int size = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    // The range of the second byte is what rules out overlong forms, surrogates and values past the last plane.
    unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    *code_point = lead & (0x7fU >> size);
    for (int i = 1; i < size; i++, low = 0x80, high = 0xbf) {
        if ((size_t)i == text.size)
            return UTF8_INCOMPLETE;
        if (bytes[i] < low || bytes[i] > high)
            return UTF8_INVALID;
        *code_point = *code_point << 6 | (bytes[i] & 0x3fU);
    }
    return size;
}

void utf8_append(struct buffer *out, uint32_t code_point) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int extra = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    buffer_append_byte(out, (char)(leads[extra] | code_point >> 6 * extra));
    while (extra--)
        buffer_append_byte(out, (char)(0x80 | (code_point >> 6 * extra & 0x3f)));
}

static size_t valid_prefix(struct text text) {
    size_t at = 0;
    while (at < text.size) {
        uint32_t code_point;
        int size = (unsigned char)text.data[at] < 0x80 ? 1 : utf8_decode(text_slice(text, at, text.size), &code_point);
        if (size <= 0)
            break;
        at += (size_t)size;
    }
    return at;
}

bool utf8_valid(struct text text) {
    return valid_prefix(text) == text.size;
}

size_t utf8_append_repaired(struct buffer *out, struct text text, bool last) {
    for (size_t at = 0;; at++) {
        size_t end = at + valid_prefix(text_slice(text, at, text.size));
        buffer_append_text(out, text_slice(text, at, end));
        at = end;
        uint32_t code_point;
        if (at == text.size || (!last && utf8_decode(text_slice(text, at, text.size), &code_point) == UTF8_INCOMPLETE))
            return at;
        utf8_append(out, REPLACEMENT_CHARACTER);
    }
}

void utf8_make_printable(char *string) {
    struct text text = text_of(string);
    for (size_t at = 0; at < text.size;) {
        uint32_t code_point;
        int size = utf8_decode(text_slice(text, at, text.size), &code_point);
        if (size <= 0) {
            string[at++] = '?';
            continue;
        }
        if (code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0))
            memset(string + at, ' ', (size_t)size);
        at += (size_t)size;
    }
}
