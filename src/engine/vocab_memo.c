// Entries go into the young generation. When that fills half the budget it becomes the old one, and the old one is
// dropped. A hit in the old one is stored again, so whatever is in use survives.
#include "engine/vocab_memo.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"

// What the tables spend on an entry, besides its key and tokens.
enum { ENTRY_OVERHEAD = 96 };

struct generation {
    struct intern keys;
    struct token_span {
        const token_id *ids; // in `tokens`
        int count;
    } * spans; // owned; the value of each key
    size_t capacity;
    struct arena tokens; // one array that doubles would leave its copies in the heap of every thread that grew it
    size_t bytes;
};

struct memo {
    pthread_mutex_t lock; // guards both generations
    struct generation young, old;
    size_t budget;
};

static void generation_free(struct generation *generation) {
    intern_free(&generation->keys);
    free(generation->spans);
    arena_free(&generation->tokens);
}

struct memo *memo_new(size_t budget) {
    struct memo *memo = alloc_zeroed(1, sizeof *memo);
    pthread_mutex_init(&memo->lock, NULL);
    memo->budget = budget;
    return memo;
}

void memo_free(struct memo *memo) {
    generation_free(&memo->young);
    generation_free(&memo->old);
    pthread_mutex_destroy(&memo->lock);
    free(memo);
}

static bool recall(const struct generation *generation, struct text key, struct tokens *out) {
    int number = intern_find(&generation->keys, key);
    if (number != INTERN_ABSENT)
        tokens_append(out, generation->spans[number].ids, generation->spans[number].count);
    return number != INTERN_ABSENT;
}

bool memo_recall(struct memo *memo, struct text key, struct tokens *out) {
    int before = out->count;
    pthread_mutex_lock(&memo->lock);
    bool young = recall(&memo->young, key, out);
    bool old = !young && recall(&memo->old, key, out);
    pthread_mutex_unlock(&memo->lock);
    if (old)
        memo_store(memo, key, out->ids + before, out->count - before);
    return young || old;
}

void memo_store(struct memo *memo, struct text key, const token_id *ids, int count) {
    size_t bytes = key.size + (size_t)count * sizeof *ids + ENTRY_OVERHEAD;
    if (bytes > memo->budget / 2)
        return;
    pthread_mutex_lock(&memo->lock);
    struct generation *young = &memo->young;
    if (young->bytes + bytes > memo->budget / 2) {
        generation_free(&memo->old);
        memo->old = *young;
        *young = (struct generation){0};
    }
    int number = intern_add(&young->keys, key);
    young->spans = alloc_grow(young->spans, &young->capacity, (size_t)number + 1, sizeof *young->spans);
    token_id *kept = arena_alloc(&young->tokens, (size_t)count * sizeof *ids);
    if (count)
        memcpy(kept, ids, (size_t)count * sizeof *ids);
    young->spans[number] = (struct token_span){kept, count};
    young->bytes += bytes;
    pthread_mutex_unlock(&memo->lock);
}
