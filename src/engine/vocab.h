// A model's tokenizer. Immutable, so any thread may use it. No input can reach an abort in libllama through it.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/tokens.h"

struct vocab;
struct llama_model;

enum { TOKEN_NONE = -1 };

enum tokenize_flags {
    TOKENIZE_ADD_SPECIAL = 1,   // add the BOS and EOS that the model asks for
    TOKENIZE_PARSE_CONTROL = 2, // the spelling of a control token becomes that token
};

// Borrows `model`, which must outlive it.
struct vocab *vocab_new(const struct llama_model *model);
void vocab_free(struct vocab *vocab);

int vocab_size(const struct vocab *vocab);
token_id vocab_bos(const struct vocab *vocab); // or TOKEN_NONE
token_id vocab_eos(const struct vocab *vocab); // or TOKEN_NONE
bool vocab_adds_bos(const struct vocab *vocab);
bool vocab_ends_generation(const struct vocab *vocab, token_id id);
bool vocab_is_control(const struct vocab *vocab, token_id id);

// The bytes of a token, control tokens spelled out, owned by the vocabulary. `id` must be in range.
struct text vocab_piece(const struct vocab *vocab, token_id id);

// Appends to `out`.
bool vocab_tokenize(const struct vocab *vocab, struct text text, unsigned flags, struct tokens *out,
                    struct error *error);
bool vocab_detokenize(const struct vocab *vocab, const token_id *ids, int count, struct buffer *out,
                      struct error *error);
