#include "scheduler/draft_policy.h"

#include <math.h>

#include "base/memory.h"

// What is assumed until it has been measured. It errs towards drafting, since only a draft measures anything.
static const double FIRST_TOKEN_COST = 0.08; // of each further token in a call
static const double FIRST_MARK_COST = 0.1;
static const double FIRST_STEP_COST = 0.1;
static const double FIRST_CHANCE = 0.7;

// In each call without a draft, estimates go this share of the way back to the assumed ones. So a bad spell does not
// end drafts for good.
static const double FORGETTING = 0.0003;

static const double GAIN_MIN = 1.05; // less is within the error of the estimates
static const double GUESSES_KEPT = 48;

static double first_call_cost(int point) {
    return 1 + FIRST_TOKEN_COST * ((1 << point) - 1);
}

// The point at or below `tokens`, and how far it is from there to the next.
static int locate(int tokens, double *beyond) {
    int point = 0;
    while (point < DRAFT_COST_POINTS - 2 && tokens >= 2 << point)
        point++;
    *beyond = (double)tokens / (1 << point) - 1;
    return point;
}

static double call_cost(const struct draft_costs *costs, int tokens) {
    double beyond;
    int point = locate(tokens, &beyond);
    return costs->calls[point] + beyond * (costs->calls[point + 1] - costs->calls[point]);
}

// The factor by which a sample moves an estimate. A busy machine only adds time, so a high sample counts for less.
static double correction(double estimate, double sample) {
    double ratio = sample / estimate;
    return ratio < 1 ? (1 + ratio) / 2 : (2 + MIN(ratio, 3)) / 3;
}

static void forget(double *estimate, double assumed) {
    *estimate -= FORGETTING * MAX(0, *estimate - assumed);
}

static void start(struct draft_costs *costs) {
    *costs =
        (struct draft_costs){.mark = FIRST_MARK_COST, .step = FIRST_STEP_COST, .right = 4 * FIRST_CHANCE, .tried = 4};
    for (int point = 0; point < DRAFT_COST_POINTS; point++)
        costs->calls[point] = first_call_cost(point);
}

static void note_plain_call(struct draft_costs *costs, int tokens, double seconds) {
    bool first = costs->pass <= 0;
    if (first)
        start(costs);
    double pass = seconds / call_cost(costs, tokens);
    costs->pass = first ? pass : costs->pass * correction(costs->pass, pass);
    for (int point = 0; point < DRAFT_COST_POINTS; point++)
        forget(&costs->calls[point], first_call_cost(point));
    forget(&costs->mark, FIRST_MARK_COST);
    forget(&costs->step, FIRST_STEP_COST);
    costs->right += FORGETTING * MAX(0, FIRST_CHANCE * costs->tried - costs->right);
}

void draft_note_call(struct draft_costs *costs, int tokens, int drafted, double seconds) {
    if (!drafted)
        note_plain_call(costs, tokens, seconds);
    if (!drafted || costs->pass <= 0)
        return;
    double beyond;
    int point = locate(tokens, &beyond);
    beyond = MIN(beyond, 1);
    double factor = correction(call_cost(costs, tokens), seconds / costs->pass);
    if (point > 0)
        costs->calls[point] *= pow(factor, 1 - beyond);
    costs->calls[point + 1] *= pow(factor, beyond);
    // More tokens never take less time, nor more for each. That carries a measurement over to the other lengths.
    int nearest = MAX(1, point + (beyond > 0.5));
    costs->calls[nearest] = MAX(1, costs->calls[nearest]);
    for (int i = nearest + 1; i < DRAFT_COST_POINTS; i++)
        costs->calls[i] = MIN(MAX(costs->calls[i], costs->calls[i - 1]), 2 * costs->calls[i - 1]);
    for (int i = nearest - 1; i > 0; i--)
        costs->calls[i] = MAX(MIN(costs->calls[i], costs->calls[i + 1]), costs->calls[i + 1] / 2);
}

void draft_note_mark(struct draft_costs *costs, double seconds) {
    // A whole state can take a thousand passes to copy, which must not need many tries to learn.
    if (costs->pass > 0)
        costs->mark = (costs->mark + seconds / costs->pass) / 2;
}

void draft_note_steps(struct draft_costs *costs, int steps, double seconds) {
    if (costs->pass > 0)
        costs->step *= correction(costs->step, seconds / steps / costs->pass);
}

void draft_note_guesses(struct draft_costs *costs, int drafted, int accepted) {
    double kept = costs->tried > GUESSES_KEPT ? GUESSES_KEPT / costs->tried : 1;
    costs->right = costs->right * kept + accepted;
    costs->tried = costs->tried * kept + MIN(drafted, accepted + 1);
}

float draft_model_chance(const struct draft_costs *costs) {
    return (float)(costs->tried > 0 ? costs->right / costs->tried : FIRST_CHANCE);
}

struct draft_choice draft_choose_length(const struct draft_costs *costs, const struct draft_offer *offer) {
    struct draft_choice best = {0, GAIN_MIN};
    if (costs->pass <= 0)
        return best;
    // Replies share a call. If spans must be equally long, one with a draft needs a call of its own, except that all
    // take the same length from a head or draft model.
    double shared = call_cost(costs, offer->replies) / offer->replies;
    double alone = offer->mixes_lengths ? shared : 1;
    double plain = offer->unread > 1 ? alone : shared;
    double first = offer->from_model ? plain : alone;
    int before = offer->unread + (offer->mixes_lengths ? offer->replies - 1 : 0);
    double reached = 1; // the chance that all so far are right
    double tokens = 1, replay = 0;
    for (int count = 1; count <= offer->count; count++) {
        double chance = offer->chances[count - 1];
        // After a rejection here, the next call reads again all that came before.
        replay += reached * (1 - chance) * (call_cost(costs, offer->unread + count) - 1 + alone - shared + costs->mark);
        reached *= chance;
        tokens += reached;
        double cost = first + call_cost(costs, before + count) - call_cost(costs, before);
        cost += offer->from_model ? count * costs->step : 0;
        cost += offer->unread + count > offer->unmarked_tokens ? costs->mark + replay : 0;
        if (tokens * plain / cost > best.gain)
            best = (struct draft_choice){count, tokens * plain / cost};
    }
    return best;
}
