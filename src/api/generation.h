// The choices of one request while they are computed: for each, a scheduler job joined to a sampler and a reply.
// Its callbacks run on the scheduler's thread. They sample, queue updates and return; another thread writes them out.
#pragma once

#include "api/answer.h"
#include "api/prompts.h"

struct generation;

enum update_kind { UPDATE_PROGRESS, UPDATE_TOKEN, UPDATE_PART, UPDATE_END };

// A token comes before the parts that it completes. Each choice has one UPDATE_END, its last.
struct update {
    struct update *next;
    enum update_kind kind;
    int choice;
    struct figures figures;

    struct token_probability token; // UPDATE_TOKEN, with `top`
    struct reply_part part;         // UPDATE_PART
    enum finish finish;             // UPDATE_END; FINISH_NONE if it was cancelled or has failed
    int stop_index;                 // with FINISH_STOP_STRING
    const struct error *error;      // UPDATE_END: why it failed, or NULL; owned by the generation
    struct token_probability top[]; // or the bytes of the part
};

// Borrows its arguments. Parsing grammars can take a while, so this is for a worker.
struct generation *generation_new(const struct request *request, const struct prompts *prompts,
                                  const struct api_backend *backend, struct error *error);

// Only before the start, or once every choice's UPDATE_END has been taken.
void generation_free(struct generation *generation);

// Submits the jobs. `exchange` is woken whenever an update arrives in an empty queue.
void generation_start(struct generation *generation, struct http_exchange *exchange);
void generation_cancel(struct generation *generation);

// A choice's job, to be read once it has ended.
const struct job *generation_job(const struct generation *generation, int choice);

// The oldest update, which the caller releases with free(), or NULL.
struct update *generation_take(struct generation *generation);
