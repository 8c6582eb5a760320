// A request's prompts as tokens, each known to fit the context.
#pragma once

#include "api/failure.h"
#include "api/request.h"

// For each byte, the least share of a token that it can be: one over the length of the longest token that holds it.
// The sum over a text is a floor under its token count, at a thousandth of the cost of tokenizing.
struct byte_shares {
    double of[256];
};

struct prompts {
    struct chat_prompt *items; // owned; a raw prompt has no marks
    int count;
};

void byte_shares_measure(struct byte_shares *shares, const struct vocab *vocab);

// Call prompts_free whatever this returns.
bool prompts_make(struct prompts *prompts, struct request *request, const struct api_backend *backend,
                  const struct byte_shares *shares, struct failure *failure);
void prompts_free(struct prompts *prompts);

// The prompt of a chat, whether or not it fits. Call it once for a request.
bool prompts_render(struct chat_prompt *prompt, struct request *request, const struct api_backend *backend,
                    struct error *error);

// Appends the tokens of a string, or of a list of strings and token ids. `flags` are those of vocab_tokenize; special
// tokens are added only to a string that comes first.
bool prompts_tokenize(const struct vocab *vocab, const json_t *given, unsigned flags, struct tokens *out,
                      struct error *error);

// The bytes in the strings of such a value.
size_t prompts_text_size(const json_t *given);
