// A round uses two texts that differ in one token, and reads each once without the cache:
//
//     | opening | tail: a copy of some of the opening | probes, fed one by one |
//               ^ the edited text has another token here
//
// Every check then reaches one of the texts by another way through the cache, so no check needs a cold run of its own.
// The distance between the two texts' logits is what one wrong token does. The distance between two cold runs of one
// text, split into other batches and lying in other cells, is what rounding does.
#include "cli/verify.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cli/trial.h"

enum {
    SHORT_OPENING = 24,
    SHORTEST_OPENING = 8,
    LONG_OPENING = 600, // more than two blocks of rows, and than the default micro-batch
    PAST_WINDOW = 100,  // so that the window has wrapped around
    PROBES_MAX = 6,     // rows of logits that a check compares
    PROBES_MIN = 3,
    TAIL = 2,
    SHIFT_TOKENS = 5, // of a neighbour that moves the second cold run's cells
    OPENING_READS = 4,
};

// A check may differ by this many times the rounding, which was measured only once. Kernels that ignore the split may
// show none, and yet round otherwise once cells have moved, so it may always differ by this share of a wrong token.
static const double ROUNDING_MARGIN = 3;
static const double WRONG_TOKEN_SHARE = 1.0 / 3;

// Of the time left, the share to plan for: reading slows with depth.
static const double PLANNED_SHARE = 0.7;

// Each round has a tenant of its own, so that it starts with nothing cached.
enum { SHORT_ROUND = 1, LONG_ROUND };

// A text with the logits of its cold run.
struct branch {
    struct tokens tokens; // owned
    float *logits;        // owned; a row for the prompt's last token, and one for each fed token
};

struct round {
    struct trial *trial; // borrowed
    int opening, probes;
    int prompt; // the opening and the tail
    uint8_t tenant;
    struct branch original, edited;
    float *logits; // owned; those of the latest run
    double tolerance;
    int failures;
};

// The RMS difference between two runs' logits, in units of their spread. Adding a constant to a row changes nothing.
static double distance(const float *cold, const float *other, int rows, int vocab_size) {
    double differences = 0, spread = 0;
    for (int row = 0; row < rows; row++, cold += vocab_size, other += vocab_size) {
        double count = 0, sum = 0, squares = 0, difference_sum = 0, difference_squares = 0;
        for (int i = 0; i < vocab_size; i++) {
            if (cold[i] == -INFINITY && other[i] == -INFINITY) // a token that the model rules out
                continue;
            double difference = (double)other[i] - cold[i];
            count++;
            sum += cold[i];
            squares += (double)cold[i] * cold[i];
            difference_sum += difference;
            difference_squares += difference * difference;
        }
        spread += squares - sum * sum / count;
        differences += difference_squares - difference_sum * difference_sum / count;
    }
    return sqrt(fabs(differences) / spread);
}

static float *new_rows(const struct round *round, int rows) {
    return alloc_zeroed((size_t)rows * round->trial->shape->vocab_size, sizeof(float));
}

// The tail and the probes repeat an early passage, so that a trained model predicts them from its oldest rows.
static bool write_texts(struct round *round, struct error *error) {
    struct tokens *text = &round->original.tokens;
    if (!trial_text(round->trial, round->tenant, round->opening, text, error))
        return false;
    int passage = round->opening / 8;
    for (int i = 0; text->count < round->prompt + round->probes - 1; i++)
        tokens_append(text, &(token_id){text->ids[passage + i]}, 1);
    tokens_append(&round->edited.tokens, text->ids, text->count);
    // A neighbouring id is often a related word, which a trained model would shrug off.
    int vocab_size = round->trial->shape->vocab_size;
    round->edited.tokens.ids[round->opening] = (text->ids[round->opening] + vocab_size / 3) % vocab_size;
    return true;
}

// Sends the branch's first `prompt_count` tokens as the prompt, and feeds the rest.
static struct trial_request request_for(const struct round *round, const struct branch *branch, int prompt_count) {
    return (struct trial_request){.tokens = branch->tokens.ids,
                                  .prompt_count = prompt_count,
                                  .fed_count = branch->tokens.count - prompt_count,
                                  .tenant = round->tenant,
                                  .logits = round->logits};
}

// Between the branch's cold run and the latest run, which was `request`, over the rows that both have.
static double distance_from_cold(const struct round *round, const struct branch *branch,
                                 const struct trial_request *request) {
    size_t vocab_size = (size_t)round->trial->shape->vocab_size;
    int first = MAX(round->prompt, request->prompt_count);
    return distance(branch->logits + (first - round->prompt) * vocab_size,
                    round->logits + (first - request->prompt_count) * vocab_size, branch->tokens.count - first + 1,
                    (int)vocab_size);
}

static bool read_cold(struct round *round, struct branch *branch, struct error *error) {
    struct trial_request request = request_for(round, branch, round->prompt);
    request.uncached = true;
    request.logits = branch->logits = new_rows(round, round->probes);
    return trial_run(round->trial, &request, error);
}

// Leaves a checkpoint after the branch's first `count` tokens.
static bool read_start(struct round *round, const struct branch *branch, int count, uint8_t tenant,
                       struct error *error) {
    struct trial_request request = {.tokens = branch->tokens.ids, .prompt_count = count, .tenant = tenant};
    return trial_run(round->trial, &request, error);
}

// No run here restores anything, so a faulty restore cannot widen its own tolerance.
static bool find_tolerance(struct round *round, struct error *error) {
    struct trial_request resplit = request_for(round, &round->original, round->opening);
    resplit.uncached = true;
    if (!read_cold(round, &round->original, error) || !read_cold(round, &round->edited, error) ||
        !read_start(round, &round->original, SHIFT_TOKENS, (uint8_t)~round->tenant, error) ||
        !trial_run(round->trial, &resplit, error))
        return false;
    double rounding = distance_from_cold(round, &round->original, &resplit);
    double wrong =
        distance(round->original.logits, round->edited.logits, round->probes, round->trial->shape->vocab_size);
    if (!isfinite(rounding) || !isfinite(wrong))
        return fail(error, ERROR_INTERNAL, "even without the cache, the model's logits are not numbers");
    round->tolerance = MAX(ROUNDING_MARGIN * rounding, WRONG_TOKEN_SHARE * wrong);
    printf("\n%d tokens: rounding moves the logits by %.1e and one wrong token by %.1e, so the limit is %.1e\n",
           round->prompt, rounding, wrong, round->tolerance);
    if (round->tolerance < wrong)
        return true;
    puts("  At this length rounding could hide one wrong token, so only larger faults show.");
    return round->tenant != SHORT_ROUND ||
           fail(error, ERROR_UNSUPPORTED, "nothing is proved: with these flags, rounding is as large as a fault");
}

struct check {
    const char *name;
    int lead_in; // how many tokens of the edited text are sent first, if any
    bool (*prepare)(struct trial *trial, struct error *error); // or NULL
    const struct branch *branch;
    int prompt_count;
    int least_reused, most_reused;
    enum tier tier;
};

// A wrong restore is counted, and is no error here, so that the report shows every kind that is wrong.
static bool run_check(struct round *round, const struct check *check, struct error *error) {
    struct trial_request request = request_for(round, check->branch, check->prompt_count);
    if ((check->lead_in && !read_start(round, &round->edited, check->lead_in, round->tenant, error)) ||
        (check->prepare && !check->prepare(round->trial, error)) || !trial_run(round->trial, &request, error))
        return false;
    double moved = distance_from_cold(round, check->branch, &request);
    const char *fault = !(moved <= round->tolerance) || request.cached_tokens > check->most_reused   ? "WRONG"
                        : request.cached_tokens < check->least_reused || request.tier != check->tier ? "NOT RESTORED"
                                                                                                     : NULL;
    round->failures += fault != NULL;
    printf("  %-9s reused %6d of %6d  moved by %.1e  %s\n", check->name, request.cached_tokens, check->prompt_count,
           moved, fault ? fault : "ok");
    return true;
}

static bool run_checks(struct round *round, struct error *error) {
    const struct branch *original = &round->original, *edited = &round->edited;
    int opening = round->opening, prompt = round->prompt;
    // The edit meets a live state whose last token is the first to differ, which is the classic one to misjudge.
    const struct check checks[] = {
        {"append", opening, NULL, edited, prompt, opening, opening, TIER_RAM},
        {"edit", opening + 1, NULL, original, prompt, opening, opening, TIER_RAM},
        {"repeat", 0, NULL, original, prompt, prompt, prompt, TIER_RAM},
        {"fork", 0, NULL, edited, prompt + 1, prompt, prompt, TIER_RAM},
        {"from RAM", 0, trial_empty_slots, original, prompt + 1, prompt, prompt, TIER_RAM},
        {"from disk", 0, trial_restart, edited, prompt + 2, opening, prompt + 1, TIER_DISK},
    };
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(checks); i++)
        ok = run_check(round, &checks[i], error);
    if (round->failures) // also if the time ran out after one
        return fail(error, ERROR_INTERNAL, "%d of %zu restores failed on %d tokens; see verify.md in the manual",
                    round->failures, COUNT_OF(checks), prompt);
    return ok;
}

static bool run_round(struct trial *trial, uint8_t tenant, int opening, int probes, struct error *error) {
    struct round round = {
        .trial = trial, .opening = opening, .probes = probes, .prompt = opening + TAIL, .tenant = tenant};
    round.logits = new_rows(&round, TAIL + probes);
    bool ok = write_texts(&round, error) && find_tolerance(&round, error) && run_checks(&round, error);
    tokens_free(&round.original.tokens);
    tokens_free(&round.edited.tokens);
    free(round.original.logits);
    free(round.edited.logits);
    free(round.logits);
    return ok;
}

static double reading_seconds(const struct trial *trial, int opening) {
    return OPENING_READS * opening * trial->token_seconds;
}

// Nine runs feed the probes, and some ten batches hold only a few tokens.
static double expected_seconds(const struct trial *trial, int opening, int probes) {
    return reading_seconds(trial, opening) + (9 * probes + 10) * trial->pass_seconds;
}

static double seconds_to_plan(const struct trial *trial) {
    return PLANNED_SHARE * (trial->deadline - clock_now());
}

// The longest useful opening that the context and the time allow. The rest of a round takes `fixed_seconds`.
static int long_opening(const struct trial *trial, int probes, double fixed_seconds) {
    int useful = MAX(LONG_OPENING, trial->shape->layout.window_rows + PAST_WINDOW);
    int room = trial->shape->context - TAIL - probes - SHIFT_TOKENS - 1;
    double affordable = (seconds_to_plan(trial) - fixed_seconds) / reading_seconds(trial, 1);
    return (int)MAX(0, MIN(affordable, MIN(useful, room)));
}

static void report_success(const struct trial *trial, int opening) {
    printf("\nRestores are right, on prompts of up to %d tokens.\n", opening + TAIL);
    int window = trial->shape->layout.window_rows + 1;
    if (window > 1 && opening > window)
        printf("That is past the sliding window of %d tokens.\n", window);
    else if (window > 1)
        printf("Not covered: prompts past the sliding window of %d tokens, for lack of %s.\n", window,
               trial->shape->context <= window + PAST_WINDOW ? "context" : "time");
}

// The short round always runs, and shows what a round costs besides reading. The long one gets the time that is left.
static bool verify(struct trial *trial, struct error *error) {
    int opening = SHORT_OPENING, probes = PROBES_MAX;
    while (probes > PROBES_MIN && expected_seconds(trial, opening, probes) > seconds_to_plan(trial) / 3)
        probes--;
    while (opening > SHORTEST_OPENING && expected_seconds(trial, opening, probes) > seconds_to_plan(trial))
        opening--;
    double started = clock_now();
    if (!run_round(trial, SHORT_ROUND, opening, probes, error))
        return false;
    double fixed_seconds =
        MAX(clock_now() - started - reading_seconds(trial, opening), expected_seconds(trial, 0, probes));
    int longer = long_opening(trial, probes, fixed_seconds);
    trial->must_finish = false;
    if (longer >= 2 * opening) {
        if (run_round(trial, LONG_ROUND, longer, probes, error))
            opening = longer;
        else if (trial_ran_out(trial, error))
            printf("The time ran out during the round of %d tokens.\n", longer + TAIL);
        else
            return false;
    }
    report_success(trial, opening);
    return true;
}

bool verify_command(char *const *arguments, struct error *error) {
    return trial_command("verify", verify, arguments, error);
}
