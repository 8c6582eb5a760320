// How long a draft should be, from what drafts have cost on this machine and how often they were right. Pure.
#pragma once

#include <stdbool.h>

enum { DRAFT_COST_POINTS = 9 }; // calls of 1, 2, 4 ... 256 tokens

// Times are counted in passes, the time of a call of one token, so that they stay about right as the context grows.
// A zeroed struct knows nothing, and then no draft is worth its cost.
struct draft_costs {
    double pass;                     // in seconds
    double calls[DRAFT_COST_POINTS]; // with logits for every token
    double mark;                     // to copy a slot's state, or to put it back
    double step;                     // for a head or draft model to guess one token
    double right, tried;             // its latest guesses
};

// The timings are in seconds.
void draft_note_call(struct draft_costs *costs, int tokens, int drafted, double seconds);
void draft_note_mark(struct draft_costs *costs, double seconds);
void draft_note_steps(struct draft_costs *costs, int steps, double seconds);
void draft_note_guesses(struct draft_costs *costs, int drafted, int accepted);

// The chance that the next guess of a head or draft model is right.
float draft_model_chance(const struct draft_costs *costs);

// A draft that could be checked, and the round that it would be part of.
struct draft_offer {
    const float *chances; // of each token, if those before it are right
    int count;
    bool from_model;
    int unread;          // tokens of the reply that come before it in the span
    int replies;         // in this round, this one included
    bool mixes_lengths;  // as in the engine's shape
    int unmarked_tokens; // likewise
};

struct draft_choice {
    int count;
    double gain; // tokens in a second with it, over those without
};

struct draft_choice draft_choose_length(const struct draft_costs *costs, const struct draft_offer *offer);
