// Characters as Python sees them. A byte that is not valid UTF-8 is one character, of no class and no case.
#pragma once

#include "jinja/render.h"

// A stray byte is this plus its value.
enum { STRAY_BYTE = 0x110000 };

enum character_class { CLASS_SPACE, CLASS_LETTER, CLASS_DIGIT, CLASS_WORD, CLASS_UPPER, CLASS_LOWER, CLASS_PRINTABLE };
enum letter_case { CASE_LOWER, CASE_UPPER, CASE_CAPITAL, CASE_TITLE, CASE_WORDS, CASE_SWAP };
enum sides { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };

// Both move `*at` over one character.
uint32_t jj_next_character(struct text text, size_t *at);
uint32_t jj_previous_character(struct text text, size_t *at);
size_t jj_count_characters(struct render *r, struct text text);

// The offset of character `index`, counted from the end if negative, or TEXT_NOT_FOUND if the text is too short.
size_t jj_character_offset(struct render *r, struct text text, int64_t index);
bool jj_in_class(uint32_t character, enum character_class class);
struct text jj_strip_space(struct text text, enum sides sides);

// text_find that is paid for in steps.
size_t jj_search(struct render *r, struct text text, struct text needle, size_t from);
void jj_write_character(struct render *r, uint32_t character);

// CASE_TITLE is Python's str.title; CASE_WORDS is Jinja's title filter.
void jj_write_cased(struct render *r, struct text text, enum letter_case letter_case);
