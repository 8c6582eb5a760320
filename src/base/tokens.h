// A growable list of token ids, and the places in it where a later prompt may part from it.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int32_t token_id;

struct tokens {
    token_id *ids; // owned
    int count;
    size_t capacity;
};

enum mark_kind {
    MARK_MESSAGE,  // between two messages
    MARK_PREAMBLE, // the end of the tool list or of the system prompt, which other conversations share
    MARK_TURN,     // before the latest user message
    MARK_STABLE,   // the end of the text that the template will render unchanged in the next request
};

struct mark {
    int position; // the number of tokens before it
    enum mark_kind kind;
};

void tokens_append(struct tokens *tokens, const token_id *ids, int count);
void tokens_free(struct tokens *tokens);

// The length of the common prefix.
int tokens_common(const token_id *a, int a_count, const token_id *b, int b_count);
