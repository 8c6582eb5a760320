#include "base/tokens.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// Comparing this many at once lets memcmp use vectors on the long prefixes that are the usual case.
enum { STRIDE = 64 };

void tokens_append(struct tokens *tokens, const token_id *ids, int count) {
    if (count == 0)
        return;
    tokens->ids = alloc_grow(tokens->ids, &tokens->capacity, (size_t)tokens->count + (size_t)count, sizeof *ids);
    memcpy(tokens->ids + tokens->count, ids, (size_t)count * sizeof *ids);
    tokens->count += count;
}

void tokens_free(struct tokens *tokens) {
    free(tokens->ids);
    *tokens = (struct tokens){0};
}

int tokens_common(const token_id *a, int a_count, const token_id *b, int b_count) {
    int limit = MIN(a_count, b_count);
    int common = 0;
    while (common + STRIDE <= limit && memcmp(a + common, b + common, STRIDE * sizeof *a) == 0)
        common += STRIDE;
    while (common < limit && a[common] == b[common])
        common++;
    return common;
}
