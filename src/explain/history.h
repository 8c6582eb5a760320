// The latest prompt of each recent conversation, within a fixed size. Any thread may use it.
// It is apart from the cache, so it still knows a conversation that the cache has dropped.
#pragma once

#include "explain/change.h"

struct history;

// What the history says of a prompt, before the cache is asked.
struct finding {
    int count;            // the prompt's tokens
    int first_answer;     // where the conversation's first answer starts, or `count`
    int common;           // the longest prefix that has been read before
    int asked;            // the longest prefix that was itself a whole prompt
    struct change change; // from the likest earlier prompt
};

// Borrows `vocab`.
struct history *history_new(const struct vocab *vocab);
void history_free(struct history *history);

// Looks only at the visits of the same tenant.
struct finding history_find(struct history *history, const struct visit *visit);

// Takes `visit`, which replaces those that it continues.
void history_add(struct history *history, struct visit *visit);
