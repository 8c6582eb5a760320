#include "simulation/client.h"

#include <assert.h>

#include "base/clock.h"
#include "simulation/random.h"

static struct job_step next(struct job *job, const float *logits) {
    struct request *request = job->owner;
    request->wrong_logits += !fake_sequence_gives(&request->cold, logits);
    if (request->reply.count == 0)
        request->first_token_at = clock_now();
    uint64_t choice = fake_choice(&request->cold, request->variety);
    token_id token = (token_id)(choice % FAKE_VOCAB);
    tokens_append(&request->reply, &token, 1);
    fake_sequence_read(&request->cold, &token, 1);
    return (struct job_step){token, request->reply.count >= request->reply_tokens, choice % 37 == 0};
}

static void done(struct job *job, enum job_end end) {
    struct request *request = job->owner;
    assert(!request->done);
    request->done = true;
    request->end = end;
}

void request_send(struct request *request, struct scheduler *scheduler, const struct engine_shape *shape) {
    static const struct job_listener listener = {.next = next, .done = done};
    request->cold = fake_sequence_new(shape);
    fake_sequence_read(&request->cold, request->prompt.ids, request->prompt.count);
    request->job = (struct job){
        .prompt = request->prompt.ids,
        .prompt_count = request->prompt.count,
        .marks = request->marks,
        .mark_count = request->mark_count,
        .tenant = {{request->tenant}},
        .use_cache = !request->no_cache,
        .listener = &listener,
        .owner = request,
    };
    scheduler_prepare(scheduler, &request->job);
    scheduler_submit(scheduler, &request->job);
}

void request_free(struct request *request) {
    tokens_free(&request->prompt);
    tokens_free(&request->reply);
    fake_sequence_free(&request->cold);
    *request = (struct request){0};
}

void append_text(struct tokens *tokens, uint64_t seed, int count) {
    for (int i = 0; i < count; i++) {
        token_id token = random_below(&seed, FAKE_VOCAB);
        tokens_append(tokens, &token, 1);
    }
}
