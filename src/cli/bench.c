// One conversation, asked in each of the ways that an agent or a chat client comes back to it.
#include "cli/bench.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/trial.h"

enum {
    PROMPT_MAX = 8192,
    MESSAGE_MAX = 32,
    MESSAGES = 3,      // that follow the prompt
    MESSAGE_SHARE = 8, // a prompt is at least this many messages long
    REPLY_MAX = 16,
};

// Of the time left, the shares for the cold read, which slows with depth, and for the reply.
static const double READING_SHARE = 0.35;
static const double REPLY_SHARE = 0.1;

struct bench {
    struct trial *trial; // borrowed
    struct tokens text;  // owned
    int prompt, message, reply;
};

static void print_row(const char *name, const struct trial_request *request, const struct trial_request *cold) {
    // Each is compared with reading all its tokens at the cold request's speed.
    double uncached_seconds = cold->first_token_seconds / cold->prompt_count * request->prompt_count;
    printf("%-24s %7d %7d %11.1f %8.1fx\n", name, request->prompt_count, request->prompt_count - request->cached_tokens,
           1000 * request->first_token_seconds, uncached_seconds / request->first_token_seconds);
}

static bool ask(struct bench *bench, const char *name, int count, const struct trial_request *cold,
                struct error *error) {
    struct trial_request request = {.tokens = bench->text.ids, .prompt_count = count};
    if (!trial_run(bench->trial, &request, error))
        return false;
    print_row(name, &request, cold);
    return true;
}

static bool ask_in_each_way(struct bench *bench, struct error *error) {
    struct trial *trial = bench->trial;
    struct trial_request cold = {.tokens = bench->text.ids, .prompt_count = bench->prompt, .fed_count = bench->reply};
    printf("\n%-24s %7s %7s %11s %9s\n", "REQUEST", "TOKENS", "READ", "FIRST (ms)", "SOONER");
    if (!trial_run(trial, &cold, error))
        return false;
    print_row("cold", &cold, &cold);
    int history = bench->prompt + bench->reply, message = bench->message;
    if (!ask(bench, "a new message", history + message, &cold, error) ||
        !ask(bench, "the same again", history + message, &cold, error))
        return false;
    bench->text.ids[history] = (bench->text.ids[history] + 1) % trial->shape->vocab_size;
    if (!ask(bench, "that message edited", history + message, &cold, error) || !trial_empty_slots(trial, error) ||
        !ask(bench, "a new message, from RAM", history + 2 * message, &cold, error) || !trial_restart(trial, error) ||
        !ask(bench, "a new message, from disk", history + MESSAGES * message, &cold, error))
        return false;
    printf("\nWithout the cache it reads %.0f tokens/s. It generates %.1f tokens/s at this depth.\n",
           cold.prompt_count / cold.first_token_seconds, bench->reply / cold.generation_seconds);
    return true;
}

static bool measure(struct trial *trial, struct error *error) {
    double seconds = trial->deadline - clock_now();
    int room = trial->shape->context - REPLY_MAX - MESSAGES * MESSAGE_MAX - 1;
    struct bench bench = {
        .trial = trial,
        .prompt = (int)MAX(MESSAGE_SHARE, MIN(READING_SHARE * seconds / trial->token_seconds, MIN(PROMPT_MAX, room))),
        .reply = (int)MAX(1, MIN(REPLY_SHARE * seconds / trial->pass_seconds, REPLY_MAX)),
    };
    bench.message = MIN(MESSAGE_MAX, bench.prompt / MESSAGE_SHARE);
    bool ok = trial_text(trial, 1, bench.prompt + bench.reply + MESSAGES * bench.message, &bench.text, error) &&
              ask_in_each_way(&bench, error);
    tokens_free(&bench.text);
    return ok;
}

bool bench_command(char *const *arguments, struct error *error) {
    return trial_command("bench", measure, arguments, error);
}
