// Tells the scheduler how a finished chat will probably go on. That takes a render and a tokenizing, so it has a
// thread of its own, where it delays neither the answer nor the next request.
#pragma once

#include "api/answer.h"

struct forecaster;

// `request` and `job` are borrowed until `release`, which is called once, on any thread.
struct forecast {
    const struct request *request;
    const struct answer_choice *choice;
    const struct job *job;
    void (*release)(void *owner);
    void *owner;
};

// Borrows `backend`.
struct forecaster *forecaster_start(const struct api_backend *backend);

// Accepts NULL. What is still queued is only released.
void forecaster_stop(struct forecaster *forecaster);

// With no forecaster, or a full queue, the forecast is released at once.
void forecaster_submit(struct forecaster *forecaster, struct forecast forecast);
