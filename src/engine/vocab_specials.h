// Finds the spellings of control and user-defined tokens as libllama does, but in time linear in the text: longer
// spellings claim their bytes first, wherever they are, and among equals the leftmost wins.
#pragma once

#include "engine/vocab.h"

struct specials;

// A token, and the bytes that it stands for, with any white space that it swallows.
struct special_match {
    token_id id;
    size_t from, to;
};

struct specials *specials_new(const struct llama_vocab *handle);
void specials_free(struct specials *specials);

size_t specials_find_control(const struct specials *specials, struct text text, size_t from, size_t *size);

// The matches in the order of the text. The caller frees them.
struct special_match *specials_split(const struct specials *specials, struct text text,
                                     const struct tokenize_options *options, size_t *count);
