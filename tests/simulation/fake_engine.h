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
    uint64_t seed;
};

struct fake_counts {
    long decoded_tokens;
    long restores;
    long no_room;
};

// A small model of the given kind.
struct fake_settings fake_settings_for(enum memory_kind kind, bool unified);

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
