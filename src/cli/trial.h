// What `verify` and `bench` run on: the user's model under the real scheduler, with a cache and a temporary disk store
// of its own. The caller's thread steps the scheduler, so nothing here needs a lock.
#pragma once

#include "cli/parts.h"
#include "scheduler/scheduler.h"

struct trial {
    struct settings *settings; // borrowed
    struct parts parts;
    const struct engine_shape *shape; // the engine's
    char *folder;                     // owned, with all that is in it
    struct store *store;              // owned
    struct scheduler *scheduler;      // owned

    double token_seconds; // measured, to read a token in a batch
    double pass_seconds;  // measured, to generate one
    double deadline;      // by clock_now: when to be done, a minute after the start unless loading took most of that
    bool must_finish;     // go on past the deadline
};

// One job. The tokens after the prompt are fed one by one, as if the model had chosen them.
struct trial_request {
    const token_id *tokens;
    int prompt_count, fed_count;
    bool uncached;
    uint8_t tenant;
    float *logits; // or NULL; receives a row for the prompt's last token and one for each fed token

    int cached_tokens;          // result
    enum tier tier;             // result
    double first_token_seconds; // result, from before the store is asked
    double generation_seconds;  // result
};

// Runs the command `name`: reads the server's flags, loads the model, measures its speed and calls `body`.
bool trial_command(const char *name, bool (*body)(struct trial *trial, struct error *error), char *const *arguments,
                   struct error *error);

// A signal or the deadline makes any of these fail with ERROR_UNAVAILABLE.
bool trial_run(struct trial *trial, struct trial_request *request, struct error *error);

// Pushes every conversation out of the slots, which leaves them to the cache in RAM.
bool trial_empty_slots(struct trial *trial, struct error *error);

// Stops the scheduler and the store as a server does, and starts new ones on the same folder.
bool trial_restart(struct trial *trial, struct error *error);

// Whether a failure was only the deadline's doing.
bool trial_ran_out(const struct trial *trial, const struct error *error);

// Appends `count` tokens of made-up prose, the same for the same seed, to the empty `out`.
bool trial_text(const struct trial *trial, uint32_t seed, int count, struct tokens *out, struct error *error);
