// Reads, while nothing else wants the machine, what the next request of each conversation will probably start with.
//
// A guess is kept until a request shows whether it was right, whether or not it was read. A client whose last guesses
// were wrong is not warmed until one is right again. Warming only adds to the tree, so it cannot change an answer.
#include <stdlib.h>

#include "base/memory.h"
#include "scheduler/internal.h"

enum {
    GUESSES_MAX = 16,   // conversations that are waiting for their next request
    CLIENT_TOKENS = 48, // prompts that start with the same tokens come from the same kind of client
    WRONG_IN_A_ROW = 2, // one wrong guess may just be an edit
    TOKENS_MIN = 12,    // fewer are read in about the time of a request's first pass anyway
};

struct guess {
    struct guess *next;
    struct job job;       // its prompt is `tokens`
    struct tokens tokens; // owned
    int base;             // what it has in common with the prompt that it follows
    int source_count;     // that prompt's length
    bool settled;         // read, or not worth reading
};

static void free_guess(struct guess *guess) {
    tokens_free(&guess->tokens);
    free(guess);
}

static uint8_t *wrong_in_a_row(struct scheduler *scheduler, const struct guess *guess) {
    uint32_t hash;
    memcpy(&hash, guess->job.tenant.digest, sizeof hash);
    for (int i = 0; i < MIN(guess->base, CLIENT_TOKENS); i++)
        hash = hash * 31 + (uint32_t)guess->tokens.ids[i];
    return &scheduler->wrong_guesses[hash % COUNT_OF(scheduler->wrong_guesses)];
}

static struct job_step stop_at_once(struct job *job, const float *logits) {
    (void)job, (void)logits;
    return (struct job_step){.stop = true};
}

static void settle(struct job *job, enum job_end end) {
    struct guess *guess = job->owner;
    guess->settled = end != JOB_CANCELLED;
}

void scheduler_warm(struct scheduler *scheduler, const struct job *source, const struct tokens *tokens) {
    static const struct job_listener listener = {.next = stop_at_once, .done = settle};
    // Without a budget, a guess would take the slot of the only checkpoints there are.
    if (scheduler->live_only || !source->use_cache || tokens->count == 0 || tokens->count >= scheduler->shape->context)
        return;
    struct guess *guess = alloc_zeroed(1, sizeof *guess);
    tokens_append(&guess->tokens, tokens->ids, tokens->count);
    guess->base = tokens_common(source->prompt, source->prompt_count, tokens->ids, tokens->count);
    guess->source_count = source->prompt_count;
    guess->job = (struct job){
        .prompt = guess->tokens.ids,
        .prompt_count = tokens->count,
        .tenant = source->tenant,
        .use_cache = true,
        .listener = &listener,
        .owner = guess,
        .report.continued = source->report.continued,
    };
    pthread_mutex_lock(&scheduler->lock);
    guess->next = scheduler->new_guesses;
    scheduler->new_guesses = guess;
    pthread_mutex_unlock(&scheduler->lock);
    scheduler_wake(scheduler);
}

void warm_yield(struct scheduler *scheduler) {
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && slot->task->warming)
            task_interrupt(scheduler, slot);
    }
}

static void free_guesses(struct guess **link) {
    while (*link) {
        struct guess *guess = *link;
        *link = guess->next;
        free_guess(guess);
    }
}

void warm_collect(struct scheduler *scheduler) {
    pthread_mutex_lock(&scheduler->lock);
    struct guess *fresh = scheduler->new_guesses;
    scheduler->new_guesses = NULL;
    pthread_mutex_unlock(&scheduler->lock);
    if (!fresh)
        return;
    warm_yield(scheduler); // the latest conversation is the likeliest to go on
    struct guess **link = &fresh;
    while (*link)
        link = &(*link)->next;
    *link = scheduler->guesses;
    scheduler->guesses = fresh;
    link = &scheduler->guesses;
    for (int kept = 0; *link && kept < GUESSES_MAX; kept++)
        link = &(*link)->next;
    free_guesses(link);
}

void warm_judge(struct scheduler *scheduler, const struct task *task) {
    for (struct guess **link = &scheduler->guesses; *link;) {
        struct guess *guess = *link;
        int common = tokens_common(guess->tokens.ids, guess->tokens.count, task->tokens.ids, task->tokens.count);
        if (!tenant_equal(&guess->job.tenant, &task->job->tenant) || common < MAX(1, guess->base)) {
            link = &guess->next;
            continue;
        }
        uint8_t *wrong = wrong_in_a_row(scheduler, guess);
        if (2 * (common - guess->base) >= guess->tokens.count - guess->base)
            *wrong = 0;
        else if (task->tokens.count != guess->source_count) // asking again says nothing about the guess
            *wrong = MIN(*wrong + 1, WRONG_IN_A_ROW);
        *link = guess->next;
        free_guess(guess);
    }
}

bool warm_start(struct scheduler *scheduler) {
    for (struct guess *guess = scheduler->guesses; guess; guess = guess->next) {
        if (guess->settled)
            continue;
        guess->settled = true;
        if (*wrong_in_a_row(scheduler, guess) >= WRONG_IN_A_ROW)
            continue;
        struct task *task = task_new(&guess->job);
        task->warming = true;
        if (admit_warming(scheduler, task, TOKENS_MIN))
            return true;
        task_end(scheduler, task, JOB_STOPPED);
    }
    return false;
}

void warm_free(struct scheduler *scheduler) {
    free_guesses(&scheduler->guesses);
    free_guesses(&scheduler->new_guesses);
}
