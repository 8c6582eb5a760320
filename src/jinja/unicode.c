// Stepping through, classing and recasing characters. Letters beyond ASCII come from the C library's UTF-8 locale.
#include "jinja/unicode.h"

#include <locale.h>
#include <pthread.h>
#include <string.h>
#include <wctype.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "base/utf8.h"

enum { SHARP_S = 0xdf, DOTTED_I = 0x130, CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

struct span {
    uint32_t first, last;
};

static const struct span spaces[] = {{0x09, 0x0d},     {0x1c, 0x20},     {0x85, 0x85},     {0xa0, 0xa0},
                                     {0x1680, 0x1680}, {0x2000, 0x200a}, {0x2028, 0x2029}, {0x202f, 0x202f},
                                     {0x205f, 0x205f}, {0x3000, 0x3000}};

// Format and private characters, which C calls printable and Python does not.
static const struct span invisible[] = {{0xad, 0xad},       {0x600, 0x605},     {0x61c, 0x61c},     {0x6dd, 0x6dd},
                                        {0x70f, 0x70f},     {0x890, 0x891},     {0x8e2, 0x8e2},     {0x180e, 0x180e},
                                        {0x200b, 0x200f},   {0x202a, 0x202e},   {0x2060, 0x206f},   {0xe000, 0xf8ff},
                                        {0xfeff, 0xfeff},   {0xfff9, 0xfffb},   {0x110bd, 0x110bd}, {0x110cd, 0x110cd},
                                        {0x13430, 0x1343f}, {0x1bca0, 0x1bca3}, {0x1d173, 0x1d17a}, {0xe0001, 0xe007f},
                                        {0xf0000, 0x10ffff}};

static locale_t unicode_locale; // lives as long as the process

static void open_locale(void) {
#ifdef __APPLE__
    unicode_locale = newlocale(LC_CTYPE_MASK, "UTF-8", 0);
#else
    unicode_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
#endif
    if (!unicode_locale)
        unicode_locale = newlocale(LC_CTYPE_MASK, "C", 0);
}

static locale_t locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_locale);
    return unicode_locale;
}

uint32_t jj_next_character(struct text text, size_t *at) {
    uint32_t byte = (unsigned char)text.data[*at], character = byte;
    int size = byte < 0x80 ? 1 : utf8_decode(text_slice(text, *at, text.size), &character);
    *at += (size_t)MAX(size, 1);
    return size > 0 ? character : STRAY_BYTE + byte;
}

uint32_t jj_previous_character(struct text text, size_t *at) {
    size_t start = *at - 1;
    while (start > 0 && *at - start < 4 && utf8_continues(text.data[start]))
        start--;
    size_t end = start;
    uint32_t character = jj_next_character(text, &end);
    if (end != *at)
        return STRAY_BYTE + (unsigned char)text.data[--*at];
    *at = start;
    return character;
}

// Moves over at most `most` characters and returns how many there were.
static size_t advance(struct render *r, struct text text, size_t *at, size_t most) {
    size_t count = 0, turns = 0;
    for (; *at < text.size && count < most; turns++) {
        uint64_t word = 0x80;
        if (text.size - *at >= sizeof word && most - count >= sizeof word)
            memcpy(&word, text.data + *at, sizeof word);
        if (word & 0x8080808080808080U) {
            jj_next_character(text, at);
            count++;
        } else {
            *at += sizeof word;
            count += sizeof word;
        }
    }
    jj_spend(r, turns);
    return count;
}

size_t jj_count_characters(struct render *r, struct text text) {
    size_t at = 0;
    return advance(r, text, &at, SIZE_MAX);
}

size_t jj_character_offset(struct render *r, struct text text, int64_t index) {
    size_t at = 0;
    if (index >= 0)
        return advance(r, text, &at, (size_t)index) == (size_t)index ? at : TEXT_NOT_FOUND;
    for (at = text.size; index < 0 && at > 0; index++)
        jj_previous_character(text, &at);
    jj_spend(r, text.size - at);
    return index ? TEXT_NOT_FOUND : at;
}

static bool in_spans(uint32_t character, const struct span *spans, size_t count) {
    for (size_t i = 0; i < count && character >= spans[i].first; i++)
        if (character <= spans[i].last)
            return true;
    return false;
}

static bool is_space(uint32_t character) {
    return in_spans(character, spaces, COUNT_OF(spaces));
}

bool jj_in_class(uint32_t character, enum character_class class) {
    if (character >= STRAY_BYTE)
        return class == CLASS_PRINTABLE;
    switch (class) {
    case CLASS_SPACE:
        return is_space(character);
    case CLASS_LETTER:
        return iswalpha_l(character, locale());
    case CLASS_DIGIT:
        return character >= '0' && character <= '9';
    case CLASS_WORD:
        return iswalnum_l(character, locale());
    case CLASS_UPPER:
        return iswupper_l(character, locale());
    case CLASS_LOWER:
        return iswlower_l(character, locale());
    default:
        if (character < 0x80)
            return character >= ' ' && character < 0x7f;
        return iswprint_l(character, locale()) && !is_space(character) &&
               !in_spans(character, invisible, COUNT_OF(invisible));
    }
}

struct text jj_strip_space(struct text text, enum sides sides) {
    size_t from = 0, to = text.size;
    for (size_t at = from; sides & SIDE_LEFT && at < to && is_space(jj_next_character(text, &at));)
        from = at;
    for (size_t at = to; sides & SIDE_RIGHT && at > from && is_space(jj_previous_character(text, &at));)
        to = at;
    return text_slice(text, from, to);
}

size_t jj_search(struct render *r, struct text text, struct text needle, size_t from) {
    size_t found = text_find(text, needle, from);
    jj_spend(r, 1 + (MIN(found, text.size) - from + needle.size) / 4);
    return found;
}

void jj_write_character(struct render *r, uint32_t character) {
    jj_check_size(r, r->out->size - r->out_start + 4);
    jj_spend(r, 2);
    if (character >= STRAY_BYTE)
        buffer_append_byte(r->out, (char)(character - STRAY_BYTE));
    else
        utf8_append(r->out, character);
}

static bool has_case(uint32_t character) {
    return jj_in_class(character, CLASS_UPPER) || jj_in_class(character, CLASS_LOWER);
}

static bool wants_upper(enum letter_case letter_case, bool first, uint32_t previous, uint32_t character) {
    switch (letter_case) {
    case CASE_CAPITAL:
        return first;
    case CASE_TITLE:
        return !has_case(previous);
    case CASE_WORDS:
        return is_space(previous) || (previous && previous < 0x80 && strchr("-({[<", (int)previous));
    case CASE_SWAP:
        return jj_in_class(character, CLASS_LOWER);
    default:
        return letter_case == CASE_UPPER;
    }
}

void jj_write_cased(struct render *r, struct text text, enum letter_case letter_case) {
    uint32_t previous = ' ';
    for (size_t at = 0; at < text.size;) {
        bool first = at == 0;
        uint32_t character = jj_next_character(text, &at);
        bool upper = wants_upper(letter_case, first, previous, character);
        size_t next = at;
        if (character >= STRAY_BYTE)
            jj_write_character(r, character);
        else if (upper && character == SHARP_S)
            jj_write(r, letter_case == CASE_CAPITAL || letter_case == CASE_TITLE ? TEXT("Ss") : TEXT("SS"));
        else if (upper)
            jj_write_character(r, towupper_l(character, locale()));
        else if (character == DOTTED_I)
            jj_write(r, TEXT("i\u0307"));
        else if (character == CAPITAL_SIGMA && has_case(previous) &&
                 (at == text.size || !has_case(jj_next_character(text, &next))))
            jj_write_character(r, FINAL_SIGMA);
        else
            jj_write_character(r, towlower_l(character, locale()));
        previous = character;
    }
}
