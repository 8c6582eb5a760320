// Lists and numbers as people type them in flags.
#pragma once

#include "base/arena.h"

struct words {
    const char **items; // in an arena
    int count;
};

// Appends a copy of `word`.
void words_add(struct words *words, struct text word, struct arena *arena);

// Appends the pieces of `list` between any of `separators`, trimmed, leaving out empty ones.
void words_split(struct words *words, const char *list, const char *separators, struct arena *arena);

bool word_among(const char *word, const char *const *names, size_t count);

// Each takes the whole string as one decimal number, and accepts only finite ones.
bool word_to_integer(const char *word, long long *number);
bool word_to_real(const char *word, double *number);
