#include "api/generation.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "api/inline_image.h"
#include "base/memory.h"

// Probabilities that have not yet been sent: about 150 MB once written.
enum { MAX_HELD_LOGPROBS = 2000000 };

// One choice. After the start, only the scheduler's callbacks touch it.
struct strand {
    struct job job;
    struct generation *generation;
    struct sampler *sampler; // owned
    struct reply *reply;     // owned
    int generated, reasoning;
    enum finish finish;
    int stop_index;
    struct error error; // why we stopped the job, if not for `finish`
};

struct generation {
    const struct request *request;
    const struct vocab *vocab;
    struct scheduler *scheduler;
    struct http_exchange *exchange;
    struct strand *strands; // owned
    int count;
    atomic_int held_logprobs;

    pthread_mutex_t lock; // guards the queue, and keeps the exchange from ending while it is woken
    struct update *first, *last;
};

static struct update *new_update(const struct strand *strand, enum update_kind kind, size_t extra) {
    const struct job_report *report = &strand->job.report;
    struct update *update = alloc_zeroed(1, sizeof *update + extra);
    update->kind = kind;
    update->choice = (int)(strand - strand->generation->strands);
    update->figures = (struct figures){
        .slot = report->slot,
        .prompt = strand->job.prompt_count,
        .cached = report->cached_tokens,
        .read = report->read_tokens,
        .generated = strand->generated,
        .reasoning = strand->reasoning,
        .drafted = report->drafted,
        .accepted = report->accepted,
        .prompt_seconds = report->prompt_seconds,
        .generation_seconds = report->generation_seconds,
    };
    return update;
}

static void post(struct generation *generation, struct update *update) {
    pthread_mutex_lock(&generation->lock);
    if (generation->first) {
        generation->last->next = update;
    } else {
        generation->first = update;
        http_wake(generation->exchange);
    }
    generation->last = update;
    pthread_mutex_unlock(&generation->lock);
}

static int logprobs_per_token(const struct request *request) {
    return request->logprobs ? request->top_logprobs + 1 : 0;
}

struct update *generation_take(struct generation *generation) {
    pthread_mutex_lock(&generation->lock);
    struct update *update = generation->first;
    if (update)
        generation->first = update->next;
    pthread_mutex_unlock(&generation->lock);
    if (update && update->kind == UPDATE_TOKEN && generation->request->stream)
        generation->held_logprobs -= logprobs_per_token(generation->request);
    return update;
}

static struct text copy_to(char **room, struct text text) {
    struct text copy = {*room, text.size};
    if (text.size > 0)
        memcpy(*room, text.data, text.size);
    *room += text.size;
    return copy;
}

static void on_part(void *listener, const struct reply_part *part) {
    struct strand *strand = listener;
    struct update *update = new_update(strand, UPDATE_PART, part->text.size + part->name.size + part->call_id.size);
    char *room = (char *)update->top;
    update->part.kind = part->kind;
    update->part.text = copy_to(&room, part->text);
    update->part.name = copy_to(&room, part->name);
    update->part.call_id = copy_to(&room, part->call_id);
    post(strand->generation, update);
}

static void on_progress(struct job *job) {
    struct strand *strand = job->owner;
    if (strand->generated == 0) // a job that was swapped out is admitted again
        post(strand->generation, new_update(strand, UPDATE_PROGRESS, 0));
}

static void post_token(struct strand *strand, token_id id, const float *logits) {
    const struct request *request = strand->generation->request;
    struct update *update = new_update(strand, UPDATE_TOKEN, request->top_logprobs * sizeof *update->top);
    update->token.id = id;
    if (request->logprobs)
        update->token.logprob =
            logits_probabilities(logits, vocab_size(strand->generation->vocab), id, update->top, request->top_logprobs);
    post(strand->generation, update);
}

// TOKEN_NONE after filling the strand's error.
static token_id choose(struct strand *strand, const float *logits) {
    struct generation *generation = strand->generation;
    if (atomic_fetch_add(&generation->held_logprobs, logprobs_per_token(generation->request)) >= MAX_HELD_LOGPROBS) {
        fail(&strand->error, ERROR_INVALID, "over %d logprobs are waiting to be sent: lower max_tokens or n_probs",
             MAX_HELD_LOGPROBS);
        return TOKEN_NONE;
    }
    token_id id = sampler_next(strand->sampler, logits);
    if (id == TOKEN_NONE)
        fail(&strand->error, ERROR_INVALID, "the grammar, logit_bias and ignore_eos leave no token to choose");
    return id;
}

static struct job_step on_logits(struct job *job, const float *logits) {
    struct strand *strand = job->owner;
    int limit = strand->generation->request->max_tokens;
    if (limit == 0) {
        strand->finish = FINISH_LIMIT;
        return (struct job_step){.stop = true};
    }
    token_id id = choose(strand, logits);
    if (id == TOKEN_NONE)
        return (struct job_step){.stop = true};
    strand->generated++;
    post_token(strand, id, logits);
    struct reply_progress progress = reply_accept(strand->reply, id);
    strand->reasoning += progress.reasoning;
    strand->stop_index = progress.stop_index;
    if (progress.end != REPLY_CONTINUES)
        strand->finish = progress.end == REPLY_END_TOKEN ? FINISH_END_TOKEN : FINISH_STOP_STRING;
    else if (strand->generated == limit)
        strand->finish = FINISH_LIMIT;
    return (struct job_step){.token = id, .stop = strand->finish != FINISH_NONE, .boundary = progress.boundary};
}

static void on_done(struct job *job, enum job_end end) {
    struct strand *strand = job->owner;
    if (end == JOB_CONTEXT_FULL && strand->finish == FINISH_NONE)
        strand->finish = FINISH_CONTEXT_FULL;
    if (end == JOB_FAILED) { // a job that hands over can fail after its reply has ended
        strand->finish = FINISH_NONE;
        strand->error = job->report.error;
    }
    if (strand->finish != FINISH_NONE)
        reply_finish(strand->reply);
    struct update *update = new_update(strand, UPDATE_END, 0);
    update->finish = strand->finish;
    update->stop_index = strand->stop_index;
    update->error = strand->error.kind == ERROR_NONE ? NULL : &strand->error;
    post(strand->generation, update);
}

static const struct job_listener listener = {on_progress, on_logits, on_done};

// The choices of one prompt get consecutive seeds, so that they differ and can still be repeated.
static bool strand_init(struct strand *strand, const struct chat_prompt *prompt, int nth,
                        const struct api_backend *backend, struct error *error) {
    const struct request *request = strand->generation->request;
    const struct vocab *vocab = strand->generation->vocab;
    bool is_chat = request->conversation.messages != NULL;
    struct sampling sampling = request->sampling;
    if (sampling.seed != UINT32_MAX)
        sampling.seed = (uint32_t)(((uint64_t)sampling.seed + nth) % UINT32_MAX);
    strand->sampler = sampler_new(vocab, &sampling, &prompt->tokens, error);
    if (!strand->sampler)
        return false;
    struct reply_options options = {
        .vocab = vocab,
        .sampler = strand->sampler,
        .chat = is_chat ? backend->chat : NULL,
        .conversation = is_chat ? &request->conversation : NULL,
        .prompt = is_chat ? prompt : NULL,
        .stops = request->stops,
        .stop_count = request->stop_count,
        .grammar = request->grammar,
        .schema = request->schema,
        .show_control = request->defaults->show_control,
        .emit = on_part,
        .listener = strand,
    };
    strand->reply = reply_new(&options, error);
    strand->job = (struct job){
        .prompt = prompt->tokens.ids,
        .prompt_count = prompt->tokens.count,
        .images = &request->conversation.images,
        .marks = prompt->marks,
        .mark_count = prompt->mark_count,
        .tenant = request->tenant,
        .use_cache = request->cache_prompt,
        .hands_over = request->max_tokens == 0,
        .listener = &listener,
        .owner = strand,
    };
    scheduler_prepare(backend->scheduler, &strand->job);
    return strand->reply && (nth > 0 || inline_images_check(&strand->job, backend->projector, error));
}

struct generation *generation_new(const struct request *request, const struct prompts *prompts,
                                  const struct api_backend *backend, struct error *error) {
    struct generation *generation = alloc_zeroed(1, sizeof *generation);
    generation->request = request;
    generation->vocab = model_vocab(backend->model);
    generation->scheduler = backend->scheduler;
    generation->count = prompts->count * request->choices;
    generation->strands = alloc_zeroed(generation->count, sizeof *generation->strands);
    pthread_mutex_init(&generation->lock, NULL);
    for (int i = 0; i < generation->count; i++) {
        struct strand *strand = &generation->strands[i];
        strand->generation = generation;
        if (!strand_init(strand, &prompts->items[i / request->choices], i % request->choices, backend, error)) {
            generation_free(generation);
            return NULL;
        }
    }
    return generation;
}

void generation_free(struct generation *generation) {
    for (struct update *update; (update = generation_take(generation));)
        free(update);
    for (int i = 0; i < generation->count; i++) {
        if (generation->strands[i].reply)
            reply_free(generation->strands[i].reply);
        if (generation->strands[i].sampler)
            sampler_free(generation->strands[i].sampler);
    }
    pthread_mutex_destroy(&generation->lock);
    free(generation->strands);
    free(generation);
}

void generation_start(struct generation *generation, struct http_exchange *exchange) {
    generation->exchange = exchange;
    for (int i = 0; i < generation->count; i++)
        scheduler_submit(generation->scheduler, &generation->strands[i].job);
}

const struct job *generation_job(const struct generation *generation, int choice) {
    return &generation->strands[choice].job;
}

void generation_cancel(struct generation *generation) {
    for (int i = 0; i < generation->count; i++)
        scheduler_cancel(generation->scheduler, &generation->strands[i].job);
}
