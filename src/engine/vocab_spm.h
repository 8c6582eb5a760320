// The SentencePiece tokenizer, with libllama's results. libllama's own is quadratic in the number of characters that
// fall back to bytes, as line ends do, and throws if the vocabulary lacks a byte.
#pragma once

#include "engine/metadata.h"
#include "engine/vocab.h"

struct spm;

struct spm *spm_new(struct metadata metadata);
void spm_free(struct spm *spm);

// `text` is valid UTF-8, is not empty, and has been cut at special tokens.
bool spm_tokenize(const struct spm *spm, struct text text, struct tokens *out, struct error *error);
