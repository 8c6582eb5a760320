// Calls libllama's tokenizer on text without special tokens, and guards it against long runs of one kind of character.
// Some of its pre-tokenizers are regular expressions that recurse once for each character of a run, and one rescans it.
#pragma once

#include "engine/metadata.h"
#include "engine/vocab.h"

struct run_limits {
    size_t space, other; // in bytes; a longer run is tokenized in parts
};

struct run_limits run_limits_for(struct metadata metadata);

bool runs_tokenize(const struct llama_vocab *handle, struct run_limits limits, struct text text, struct tokens *out,
                   struct error *error);
