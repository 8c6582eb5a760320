// engine.h without a model. Every row and state is a hash of all that came before it, and so are the logits, so any
// wrong restore shows in the next logits. It also owns the clock, which moves only by the modelled cost of its work.
#pragma once

#include "engine/engine.h"

enum { FAKE_VOCAB = 64 };

struct fake_settings {
    struct engine_shape shape;
    double token_seconds;
    double pass_seconds;
    double byte_seconds; // to copy state in or out
    int fail_one_in;     // of decodes, saves and restores; 0 for never
    int wrong_one_in;    // of the tokens that engine_propose gives; 0 for never
    int wrong_at;        // it is also wrong at this place in each draft, counted from 1
    uint64_t seed;
};

struct fake_counts {
    long decoded_tokens;
    long restores;
    long no_room;
    long marks_used;
};

// A small model of the given kind.
struct fake_settings fake_settings_for(enum memory_kind kind, bool unified);

// Turns on drafts from the fake's own drafter, which guesses fake_choice with a variety of 0, and from suffixes.
// `kept_states` is the number of tokens by which a recurrent state can be cut.
void fake_add_drafts(struct fake_settings *settings, int model_tokens, int suffix_tokens, int kept_states);

struct engine *fake_open(const struct fake_settings *settings);
struct fake_counts fake_counts(const struct engine *engine);
void fake_sleep(double seconds);

// What a model has computed from some tokens. On its own, it is the cold run that logits are checked against.
struct fake_sequence {
    struct memory_layout layout;
    int length;
    uint64_t *rows;   // owned
    uint64_t *window; // owned; by position, and 0 before `oldest`
    int oldest;
    uint64_t row_sum, window_sum, state, output;
};

struct fake_sequence fake_sequence_new(const struct engine_shape *shape);
void fake_sequence_free(struct fake_sequence *sequence);
void fake_sequence_read(struct fake_sequence *sequence, const token_id *tokens, int count);
bool fake_sequence_gives(const struct fake_sequence *sequence, const float *logits);

// The number that a client makes its next token of.
uint64_t fake_choice(const struct fake_sequence *sequence, uint64_t variety);
