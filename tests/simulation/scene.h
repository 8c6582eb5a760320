// For cmocka tests that play one situation against the real scheduler on the fake engine, a step at a time.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // cmocka's; ours is in base/error.h

#include "simulation/client.h"

// All owned.
struct server {
    struct engine *engine;
    struct store *store; // or NULL
    struct scheduler *scheduler;
};

// A prompt as runs of text: each is named by a seed, and a count of 0 ends the list.
struct piece {
    uint64_t seed;
    int count;
};
#define PROMPT(...) ((const struct piece[]){__VA_ARGS__, {0, 0}})

// `folder` is the disk tier's, or NULL.
struct server start(struct fake_settings settings, size_t budget, const char *folder);
void stop(struct server server);

void submit(struct server server, struct request *request, const struct piece *pieces);

// Waits for the request, checks its logits, frees it and returns how many tokens of its prompt were read.
int await(struct server server, struct request *request);
int ask(struct server server, const struct piece *pieces);

// Until the scheduler and the store have nothing left to do.
void idle(struct server server);
struct scheduler_status status_of(struct server server);

// A test that runs on every memory kind, unified and not.
struct scenario {
    void (*run)(struct fake_settings settings);
};
void on_every_kind(void **state);
#define SCENARIO(function)                                                                                             \
    {                                                                                                                  \
        .name = #function, .test_func = on_every_kind, .initial_state = &(struct scenario) {                           \
            function                                                                                                   \
        }                                                                                                              \
    }
