// Gathers the candidates for each token, runs the chain on them, and holds the result to a grammar.
//
// A token is "marked" if a bias or a penalty may move its logit. Marked tokens are always candidates. Of the others,
// only as many of the likeliest are gathered as can win, which gives the same result as the whole vocabulary.
// As in llama-server, the first draw ignores the grammar. If the grammar forbids it, a second draw is made among the
// allowed tokens, and then the grammar is asked only about tokens that are likely enough to be candidates.
#include "engine/sampler.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#include "base/cells.h"
#include "base/memory.h"
#include "engine/grammar.h"
#include "engine/sampler_chain.h"

// With more leaders than this, a heap is no faster than the whole array.
enum { LEADER_LIMIT = 2048 };

struct sampler {
    const struct vocab *vocab; // borrowed
    struct chain chain;
    struct tokens marked;
    float *marked_bias;      // owned; the bias of each of `marked` while the tables are packed; or NULL
    struct matcher *matcher; // owned; or NULL
    struct tokens forced;
    int forced_done;

    // Tables, all owned, with room for the vocabulary. They take megabytes, so a request in the queue has none.
    bool *is_marked;
    float *bias; // NULL if no token has one
    llama_token_data *candidates;
};

// Which tokens may be gathered. Either may be NULL.
struct filter {
    const bool *left_out;
    struct matcher *matcher;
};

static bool passes(struct filter filter, token_id id) {
    return !(filter.left_out && filter.left_out[id]) && (!filter.matcher || matcher_allows(filter.matcher, id));
}

static int likeliest_first(const void *left, const void *right) {
    const llama_token_data *a = left;
    const llama_token_data *b = right;
    return a->logit != b->logit ? (a->logit < b->logit) - (a->logit > b->logit) : a->id - b->id;
}

// Replaces the root of a heap that has the least likely token there.
static void replace_least(llama_token_data *heap, int count, llama_token_data entry) {
    int at = 0;
    for (int child = 1; child < count; at = child, child = 2 * child + 1) {
        child += child + 1 < count && likeliest_first(&heap[child + 1], &heap[child]) > 0;
        if (likeliest_first(&heap[child], &entry) <= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

// Fills `out` with up to `wanted` of the likeliest tokens, likeliest first. NaN and minus infinity never count.
static int gather_leaders(const float *logits, int size, struct filter filter, llama_token_data *out, int wanted) {
    for (int i = 0; i < wanted; i++)
        out[i] = (llama_token_data){TOKEN_NONE, -INFINITY, 0};
    float least = -INFINITY;
    for (token_id id = 0; id < size; id++) {
        if (__builtin_expect(logits[id] > least, 0) && passes(filter, id)) {
            replace_least(out, wanted, (llama_token_data){id, logit_clamped(logits[id]), 0});
            least = out[0].logit;
        }
    }
    qsort(out, (size_t)wanted, sizeof *out, likeliest_first);
    while (wanted && out[wanted - 1].id == TOKEN_NONE)
        wanted--;
    return wanted;
}

static token_id draw(struct sampler *sampler, const float *logits, struct matcher *matcher) {
    int size = vocab_size(sampler->vocab);
    int leaders = MIN(sampler->chain.leaders, size - sampler->marked.count);
    bool all = leaders == 0 || leaders > LEADER_LIMIT;
    llama_token_data *out = sampler->candidates;
    int count = all ? 0 : gather_leaders(logits, size, (struct filter){sampler->is_marked, matcher}, out, leaders);
    for (int i = 0; i < (all ? size : sampler->marked.count); i++) {
        token_id id = all ? i : sampler->marked.ids[i];
        float logit = sampler->bias ? logits[id] + sampler->bias[id] : logits[id];
        if (logit > -INFINITY && (!matcher || matcher_allows(matcher, id)))
            out[count++] = (llama_token_data){id, logit_clamped(logit), 0};
    }
    return count ? chain_choose(&sampler->chain, out, (size_t)count) : TOKEN_NONE;
}

static void mark(struct sampler *sampler, token_id id) {
    tokens_append(&sampler->marked, &id, !sampler->is_marked[id]);
    sampler->is_marked[id] = true;
}

static void record(struct sampler *sampler, token_id id) {
    if (!sampler->chain.history || id < 0 || id >= vocab_size(sampler->vocab))
        return;
    chain_accept(&sampler->chain, id);
    mark(sampler, id);
}

static void add_bias(struct sampler *sampler, token_id id, float bias) {
    if (!sampler->bias)
        sampler->bias = alloc_zeroed((size_t)vocab_size(sampler->vocab), sizeof *sampler->bias);
    sampler->bias[id] += fminf(bias, LOGIT_LIMIT);
    mark(sampler, id);
}

// Bans the tokens that the model's file says must never be generated. Only newer engines read that list.
static void ban_suppressed(struct sampler *sampler) {
    const llama_token *(*get)(const struct llama_vocab *, int32_t *) =
        dlsym(RTLD_DEFAULT, "llama_vocab_get_suppress_tokens");
    int32_t count = 0;
    const llama_token *ids = get ? get(vocab_handle(sampler->vocab), &count) : NULL;
    for (int i = 0; i < count; i++)
        if (ids[i] >= 0 && ids[i] < vocab_size(sampler->vocab))
            add_bias(sampler, ids[i], -INFINITY);
}

static bool set_biases(struct sampler *sampler, const struct sampling *sampling, struct error *error) {
    int size = vocab_size(sampler->vocab);
    for (int i = 0; i < sampling->logit_bias_count; i++) {
        struct logit_bias entry = sampling->logit_bias[i];
        if (entry.id < 0 || entry.id >= size)
            return fail(error, ERROR_INVALID, "logit_bias: token %d is not in the vocabulary of %d", entry.id, size);
        if (isnan(entry.bias))
            return fail(error, ERROR_INVALID, "logit_bias: the bias of token %d is not a number", entry.id);
        add_bias(sampler, entry.id, entry.bias);
    }
    for (token_id id = 0; sampling->ignore_eos && id < size; id++)
        if (vocab_ends_generation(sampler->vocab, id))
            add_bias(sampler, id, -INFINITY);
    ban_suppressed(sampler);
    for (token_id id = 0; id < size; id++)
        if (!sampler->bias || sampler->bias[id] > -INFINITY)
            return true;
    return fail(error, ERROR_INVALID, "logit_bias bans every token");
}

static void pack_tables(struct sampler *sampler) {
    if (sampler->bias)
        sampler->marked_bias = alloc_zeroed((size_t)sampler->marked.count, sizeof *sampler->marked_bias);
    for (int i = 0; sampler->bias && i < sampler->marked.count; i++)
        sampler->marked_bias[i] = sampler->bias[sampler->marked.ids[i]];
    free(sampler->bias);
    free(sampler->is_marked);
    sampler->bias = NULL;
    sampler->is_marked = NULL;
}

static void unpack_tables(struct sampler *sampler) {
    size_t size = (size_t)vocab_size(sampler->vocab), capacity = 0;
    // Not zeroed: most requests touch only its start.
    sampler->candidates = alloc_grow(NULL, &capacity, size, sizeof *sampler->candidates);
    sampler->is_marked = alloc_zeroed(size, sizeof *sampler->is_marked);
    sampler->bias = sampler->marked_bias ? alloc_zeroed(size, sizeof *sampler->bias) : NULL;
    for (int i = 0; i < sampler->marked.count; i++) {
        sampler->is_marked[sampler->marked.ids[i]] = true;
        if (sampler->marked_bias)
            sampler->bias[sampler->marked.ids[i]] = sampler->marked_bias[i];
    }
}

struct sampler *sampler_new(const struct vocab *vocab, const struct sampling *sampling, const struct tokens *prompt,
                            struct error *error) {
    struct sampler *sampler = alloc_zeroed(1, sizeof *sampler);
    sampler->vocab = vocab;
    sampler->is_marked = alloc_zeroed((size_t)vocab_size(vocab), sizeof *sampler->is_marked);
    if (!chain_init(&sampler->chain, vocab, sampling, error) || !set_biases(sampler, sampling, error)) {
        sampler_free(sampler);
        return NULL;
    }
    for (int i = prompt ? MAX(prompt->count - sampler->chain.history, 0) : 0; prompt && i < prompt->count; i++)
        if (!token_is_cell(prompt->ids[i]))
            record(sampler, prompt->ids[i]);
    pack_tables(sampler);
    return sampler;
}

void sampler_free(struct sampler *sampler) {
    if (!sampler)
        return;
    chain_free(&sampler->chain);
    free(sampler->is_marked);
    tokens_free(&sampler->marked);
    free(sampler->marked_bias);
    free(sampler->bias);
    free(sampler->candidates);
    matcher_free(sampler->matcher);
    tokens_free(&sampler->forced);
    free(sampler);
}

token_id sampler_next(struct sampler *sampler, const float *logits) {
    if (!sampler->candidates)
        unpack_tables(sampler);
    bool forced = sampler->forced_done < sampler->forced.count;
    token_id id = forced ? sampler->forced.ids[sampler->forced_done++] : draw(sampler, logits, NULL);
    if (id != TOKEN_NONE && sampler->matcher && !matcher_accept_token(sampler->matcher, id) && !forced) {
        id = draw(sampler, logits, sampler->matcher);
        if (id != TOKEN_NONE)
            matcher_accept_token(sampler->matcher, id);
    }
    record(sampler, id);
    return id;
}

void sampler_force(struct sampler *sampler, const token_id *ids, int count) {
    tokens_append(&sampler->forced, ids, count);
}

bool sampler_constrain(struct sampler *sampler, const struct grammar *grammar, struct text already) {
    matcher_free(sampler->matcher);
    sampler->matcher = grammar ? matcher_new(grammar) : NULL;
    if (!grammar || matcher_accept_text(sampler->matcher, already))
        return true;
    matcher_free(sampler->matcher);
    sampler->matcher = NULL;
    return false;
}

float logits_probabilities(const float *logits, int vocab_size, token_id chosen, struct token_probability *top,
                           int count) {
    llama_token_data *leaders = alloc_zeroed((size_t)MAX(count, 1), sizeof *leaders);
    gather_leaders(logits, vocab_size, (struct filter){0}, leaders, MAX(count, 1));
    float highest = logit_clamped(leaders[0].logit);
    double sum = 0;
    for (token_id id = 0; id < vocab_size; id++)
        sum += expf(logit_clamped(logits[id]) - highest);
    float log_sum = (float)log(sum);
    // Where too few tokens have any chance, the lowest ids without one fill the list.
    for (int i = 0, spare = 0; i < count; i++) {
        while (leaders[i].id == TOKEN_NONE && spare < vocab_size && logits[spare] > -INFINITY)
            spare++;
        token_id id = leaders[i].id == TOKEN_NONE ? spare++ % vocab_size : leaders[i].id;
        top[i] = (struct token_probability){id, logit_clamped(leaders[i].logit) - highest - log_sum};
    }
    free(leaders);
    return logit_clamped(chosen >= 0 && chosen < vocab_size ? logits[chosen] : -INFINITY) - highest - log_sum;
}
