// Remembers the tokens of texts, within a byte budget. A key is compared in full, so an answer is always exact.
// Any thread may use it.
#pragma once

#include "base/text.h"
#include "base/tokens.h"

struct memo;

struct memo *memo_new(size_t budget);
void memo_free(struct memo *memo);

// Appends the tokens of `key` to `out`, if they are known.
bool memo_recall(struct memo *memo, struct text key, struct tokens *out);
void memo_store(struct memo *memo, struct text key, const token_id *ids, int count);
