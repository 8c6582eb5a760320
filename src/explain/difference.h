// Where two texts part, and how alike they are.
#pragma once

#include "base/text.h"

enum { EXCERPT_BYTES = 96 };

// The two excerpts start with the same few words, and are valid UTF-8 if the texts are.
struct difference {
    int offset; // the characters that the texts start with in common
    char old[EXCERPT_BYTES + 1], new[EXCERPT_BYTES + 1];
    bool in_number; // they part within a run of digits, as two times or dates do
};

struct difference difference_find(struct text old, struct text new);

// The bytes of `new` that are also in `old`: before the texts part, and, by sampling, after that.
struct likeness {
    size_t before, after;
};

struct likeness likeness_of(struct text old, struct text new);
