#include "explain/history.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    VISITS_MAX = 256,
    HISTORY_BYTES = 64 << 20, // some sixty conversations of 100,000 tokens
};

struct history {
    const struct vocab *vocab;
    pthread_mutex_t lock;                 // guards the rest
    struct visit *visits[VISITS_MAX + 1]; // owned; oldest first
    int count;
    size_t bytes;
};

struct history *history_new(const struct vocab *vocab) {
    struct history *history = alloc_zeroed(1, sizeof *history);
    history->vocab = vocab;
    pthread_mutex_init(&history->lock, NULL);
    return history;
}

static void forget(struct history *history, int index) {
    history->bytes -= visit_bytes(history->visits[index]);
    visit_free(history->visits[index]);
    history->count--;
    for (int i = index; i < history->count; i++)
        history->visits[i] = history->visits[i + 1];
}

void history_free(struct history *history) {
    if (!history)
        return;
    while (history->count)
        forget(history, history->count - 1);
    pthread_mutex_destroy(&history->lock);
    free(history);
}

static int common_tokens(const struct visit *a, const struct visit *b) {
    return tokens_common(a->tokens.ids, a->tokens.count, b->tokens.ids, b->tokens.count);
}

static int first_answer(const struct visit *visit) {
    for (int i = 0; i < visit->turn_count; i++)
        if (visit->turns[i].kind == TURN_ASSISTANT)
            return visit->turns[i].from;
    return visit->prompt_count;
}

struct finding history_find(struct history *history, const struct visit *visit) {
    struct finding finding = {.count = visit->prompt_count, .first_answer = first_answer(visit)};
    struct comparer comparer = comparer_new(visit);
    const struct visit *likest = NULL;
    int most = 0, likest_common = 0;
    pthread_mutex_lock(&history->lock);
    for (int i = 0; i < history->count; i++) {
        const struct visit *old = history->visits[i];
        if (!tenant_equal(&old->tenant, &visit->tenant))
            continue;
        int common = common_tokens(old, visit), overlap = comparer_overlap(&comparer, old, common);
        finding.common = MAX(finding.common, common);
        finding.asked = common >= old->prompt_count ? MAX(finding.asked, old->prompt_count) : finding.asked;
        if (overlap > most || (overlap == most && common >= likest_common)) {
            likest = old;
            most = overlap;
            likest_common = common;
        }
    }
    if (likest)
        finding.change = comparer_explain(&comparer, likest, likest_common, history->vocab);
    pthread_mutex_unlock(&history->lock);
    comparer_free(&comparer);
    return finding;
}

// By messages where there are any, since a template may rewrite the end of the earlier prompt.
static bool continues(const struct visit *visit, const struct visit *old) {
    if (!tenant_equal(&old->tenant, &visit->tenant) || old->tool_list_hash != visit->tool_list_hash ||
        old->prompt_turns > visit->prompt_turns || old->prompt_count > visit->prompt_count)
        return false;
    for (int i = 0; i < old->prompt_turns; i++)
        if (old->turns[i].hash != visit->turns[i].hash)
            return false;
    // Two answers to one prompt are two conversations.
    return (old->prompt_turns && old->prompt_turns < visit->prompt_turns) ||
           common_tokens(old, visit) == old->tokens.count;
}

void history_add(struct history *history, struct visit *visit) {
    pthread_mutex_lock(&history->lock);
    for (int i = history->count - 1; i >= 0; i--)
        if (continues(visit, history->visits[i]))
            forget(history, i);
    history->visits[history->count++] = visit;
    history->bytes += visit_bytes(visit);
    while (history->count > VISITS_MAX || history->bytes > HISTORY_BYTES)
        forget(history, 0);
    pthread_mutex_unlock(&history->lock);
}
