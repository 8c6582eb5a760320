// String and number literals, spelled as in Python. The text they are read from ends in a NUL.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"
#include "jinja/parser.h"

static bool is_digit(char byte, int base) {
    return base == 16 ? isxdigit((unsigned char)byte) : byte >= '0' && byte < '0' + base;
}

// Appends the character that at least `fewest` and at most `most` digits stand for, and returns their end.
static const char *read_code(struct parser *p, int line, const char *at, int base, size_t fewest, size_t most) {
    char digits[sizeof "0010ffff"] = "";
    size_t count = 0;
    for (; count < most && is_digit(at[count], base); count++)
        digits[count] = at[count];
    unsigned long code = strtoul(digits, NULL, base);
    if (count < fewest || code > 0x10ffff)
        jj_reject(p, line, "a string has a malformed \\%c escape", at[-1]);
    utf8_append(&p->scratch, (uint32_t)code);
    return at + count;
}

// `at` follows a backslash.
static const char *read_escape(struct parser *p, int line, const char *at) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    size_t hex_digits = *at == 'x' ? 2 : *at == 'u' ? 4 : *at == 'U' ? 8 : 0;
    if (hex_digits)
        return read_code(p, line, at + 1, 16, hex_digits, hex_digits);
    if (is_digit(*at, 8))
        return read_code(p, line, at, 8, 1, 3);
    if (*at == '\n')
        return at + 1;
    buffer_append(&p->scratch, letter ? &meanings[letter - letters] : "\\", 1);
    return letter ? at + 1 : at;
}

size_t jj_read_string(struct parser *p, struct text text, struct token *token) {
    buffer_truncate(&p->scratch, 0);
    for (const char *at = text.data + 1; at < text.data + text.size;) {
        char byte = *at++;
        if (byte == text.data[0]) {
            token->value = jj_constant(arena_copy(p->arena, buffer_text(&p->scratch)));
            return (size_t)(at - text.data);
        }
        if (byte == '\\')
            at = read_escape(p, token->line, at);
        else
            buffer_append_byte(&p->scratch, byte);
    }
    jj_reject(p, token->line, "a string has no closing quote");
}

// Copies `prefix` bytes and the digits after them, if there are any, without the underscores between them.
static bool read_digits(struct parser *p, const char **at, size_t prefix, int base) {
    if (!is_digit((*at)[prefix], base))
        return false;
    buffer_append(&p->scratch, *at, prefix);
    for (*at += prefix; is_digit(**at, base) || (**at == '_' && is_digit((*at)[1], base)); ++*at)
        if (**at != '_')
            buffer_append_byte(&p->scratch, **at);
    return true;
}

static int base_of(const char *number) {
    int letter = number[0] == '0' ? tolower((unsigned char)number[1]) : 0;
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    return base != 10 && is_digit(number[2], base) ? base : 10;
}

size_t jj_read_number(struct parser *p, struct text text, bool after_dot, struct token *token) {
    buffer_truncate(&p->scratch, 0);
    int base = base_of(text.data);
    const char *at = text.data + (base == 10 ? 0 : 2);
    read_digits(p, &at, 0, base);
    bool real = false;
    if (base == 10 && !after_dot) { // `rows.0.1` is two subscripts
        real = *at == '.' && read_digits(p, &at, 1, base);
        if (*at == 'e' || *at == 'E')
            real |= read_digits(p, &at, at[1] == '+' || at[1] == '-' ? 2 : 1, base);
    }
    const char *digits = buffer_text(&p->scratch).data;
    errno = 0;
    token->value = real ? jj_float(strtod(digits, NULL)) : jj_integer(strtoll(digits, NULL, base));
    if (!real && errno)
        jj_reject(p, token->line, "a number does not fit an integer of 64 bits");
    if (!real && base == 10 && digits[0] == '0' && token->value.integer)
        jj_reject(p, token->line, "an integer cannot start with 0");
    return (size_t)(at - text.data);
}
