// Guesses how a reply goes on, from an earlier place where its latest tokens occur: in its own request, or in what
// its tenant's tree holds. It learns how often such guesses are right from every token, drafted or not.
#pragma once

#include "cache/cache.h"

struct suffix;

// `key` is the request so far. The tree's text is copied, so `cache` is not kept; it may be NULL.
struct suffix *suffix_new(const struct cache *cache, struct cache_key key);
void suffix_free(struct suffix *suffix); // accepts NULL

// `text` is the request so far, and only ever grows. Writes up to `most` tokens, with the chance that each is right
// if those before it are, and returns how many.
int suffix_draft(struct suffix *suffix, const struct tokens *text, int most, token_id *draft, float *chances);
