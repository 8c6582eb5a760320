// A model's tokenizer. Any thread may use it. No input can reach an abort in libllama through it.
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/tokens.h"
#include "engine/metadata.h"

struct vocab;
struct llama_vocab;

enum { TOKEN_NONE = -1 };

enum tokenize_flags {
    TOKENIZE_ADD_SPECIAL = 1,   // add the BOS and EOS that the model asks for
    TOKENIZE_PARSE_CONTROL = 2, // the spelling of a control token becomes that token
};

enum { TENANT_DIGEST_SIZE = 32 };

struct byte_range {
    size_t from, to;
};

// Pointers are borrowed for the call. Zeroed fields are off.
struct tokenize_options {
    unsigned flags;
    const struct byte_range *plain; // a control token whose spelling overlaps one of these stays text
    int plain_count;
    const size_t *offsets; // ascending byte offsets
    int *positions;        // receives, for each offset, the length of `out` up to the last token that ends by there
    int offset_count;
    const uint8_t *tenant; // TENANT_DIGEST_SIZE bytes: remember the text between control tokens, for this tenant only
};

// Borrows the model, which must outlive it.
struct vocab *vocab_new(struct metadata metadata);
void vocab_free(struct vocab *vocab);

int vocab_size(const struct vocab *vocab);
token_id vocab_bos(const struct vocab *vocab); // or TOKEN_NONE
token_id vocab_eos(const struct vocab *vocab); // or TOKEN_NONE
bool vocab_adds_bos(const struct vocab *vocab);
bool vocab_ends_generation(const struct vocab *vocab, token_id id);
bool vocab_is_control(const struct vocab *vocab, token_id id);

// The bytes of a token, control tokens spelled out, owned by the vocabulary. `id` must be in range.
struct text vocab_piece(const struct vocab *vocab, token_id id);

// The offset of the first control token's spelling at or after `from`, or TEXT_NOT_FOUND. `size` gets its length.
// User-defined tokens, as <think> often is, are not control tokens: the tokenizer finds them in any text.
size_t vocab_find_control(const struct vocab *vocab, struct text text, size_t from, size_t *size);

// These append to `out`. Text that is not valid UTF-8 is refused.
bool vocab_tokenize_with(const struct vocab *vocab, struct text text, const struct tokenize_options *options,
                         struct tokens *out, struct error *error);
bool vocab_tokenize(const struct vocab *vocab, struct text text, unsigned flags, struct tokens *out,
                    struct error *error);
bool vocab_detokenize(const struct vocab *vocab, const token_id *ids, int count, struct buffer *out,
                      struct error *error);

// For engine/ only.
const struct llama_vocab *vocab_handle(const struct vocab *vocab);
