#include "scheduler/embeddings.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/thread.h"

enum { KEPT_MAX = 1024 }; // bounds the searches; real embeddings have megabytes each

struct embeddings {
    struct encoder encoder;
    size_t budget;
    void (*wake)(void *context);
    void *context;
    struct embedding *all; // owned

    pthread_t thread;
    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    struct embedding *queue; // oldest first
    bool stopping;
};

// NULL when it is time to stop.
static struct embedding *await_work(struct embeddings *embeddings) {
    pthread_mutex_lock(&embeddings->lock);
    while (!embeddings->queue && !embeddings->stopping)
        pthread_cond_wait(&embeddings->changed, &embeddings->lock);
    struct embedding *embedding = embeddings->stopping ? NULL : embeddings->queue;
    if (embedding)
        embeddings->queue = embedding->next_queued;
    pthread_mutex_unlock(&embeddings->lock);
    return embedding;
}

static void *run(void *context) {
    struct embeddings *embeddings = context;
    const struct encoder *encoder = &embeddings->encoder;
    for (struct embedding *embedding; (embedding = await_work(embeddings));) {
        struct tile tile = {&embedding->source, embedding->tile};
        embedding->rows = encoder->encode(encoder->projector, tile, &embedding->error);
        blob_release(embedding->source.file);
        embedding->source.file = NULL;
        embedding->done = true;
        embeddings->wake(embeddings->context);
    }
    return NULL;
}

struct embeddings *embeddings_new(struct encoder encoder, size_t budget, void (*wake)(void *context), void *context) {
    struct embeddings *embeddings = alloc_zeroed(1, sizeof *embeddings);
    *embeddings = (struct embeddings){.encoder = encoder, .budget = budget, .wake = wake, .context = context};
    pthread_mutex_init(&embeddings->lock, NULL);
    pthread_cond_init(&embeddings->changed, NULL);
    thread_require(&embeddings->thread, run, embeddings);
    return embeddings;
}

static void drop(struct embedding **link) {
    struct embedding *embedding = *link;
    *link = embedding->next;
    blob_release(embedding->rows);
    blob_release(embedding->source.file);
    free(embedding);
}

void embeddings_free(struct embeddings *embeddings) {
    if (!embeddings)
        return;
    pthread_mutex_lock(&embeddings->lock);
    embeddings->stopping = true;
    pthread_cond_signal(&embeddings->changed);
    pthread_mutex_unlock(&embeddings->lock);
    pthread_join(embeddings->thread, NULL);
    while (embeddings->all)
        drop(&embeddings->all);
    pthread_mutex_destroy(&embeddings->lock);
    pthread_cond_destroy(&embeddings->changed);
    free(embeddings);
}

static bool may_serve(const struct embedding *embedding) {
    return embedding->shared && (!embedding->done || embedding->rows);
}

static struct embedding *use(struct embeddings *embeddings, struct embedding *embedding) {
    embedding->next = embeddings->all;
    embedding->users++;
    return embeddings->all = embedding;
}

struct embedding *embeddings_find(struct embeddings *embeddings, const struct tenant *tenant, const token_id *run) {
    for (struct embedding **link = &embeddings->all; *link; link = &(*link)->next) {
        struct embedding *embedding = *link;
        if (cells_same_image(embedding->head, run) && tenant_equal(&embedding->tenant, tenant) &&
            may_serve(embedding)) {
            *link = embedding->next;
            return use(embeddings, embedding);
        }
    }
    return NULL;
}

// The link that leads to the embedding, or that ends the queue if it is not there. Needs the lock.
static struct embedding **place_in_queue(struct embeddings *embeddings, const struct embedding *embedding) {
    struct embedding **link = &embeddings->queue;
    while (*link && *link != embedding)
        link = &(*link)->next_queued;
    return link;
}

struct embedding *embeddings_make(struct embeddings *embeddings, const struct tenant *tenant, const token_id *run,
                                  struct tile tile) {
    struct embedding *embedding = alloc_zeroed(1, sizeof *embedding);
    memcpy(embedding->head, run, sizeof embedding->head);
    embedding->shared = tenant != NULL;
    embedding->tenant = tenant ? *tenant : (struct tenant){0};
    embedding->source = (struct image){.file = blob_retain(tile.image->file), .header = tile.image->header};
    embedding->tile = tile.index;
    pthread_mutex_lock(&embeddings->lock);
    *place_in_queue(embeddings, embedding) = embedding;
    pthread_cond_signal(&embeddings->changed);
    pthread_mutex_unlock(&embeddings->lock);
    return use(embeddings, embedding);
}

// One that is being encoded is finished all the same, for a retry.
void embeddings_release(struct embeddings *embeddings, struct embedding *embedding) {
    if (--embedding->users > 0)
        return;
    pthread_mutex_lock(&embeddings->lock);
    struct embedding **link = place_in_queue(embeddings, embedding);
    if (*link) {
        *link = embedding->next_queued;
        embedding->done = true;
    }
    pthread_mutex_unlock(&embeddings->lock);
}

size_t embeddings_trim(struct embeddings *embeddings) {
    size_t bytes = 0;
    int count = 0;
    for (struct embedding **link = &embeddings->all; *link;) {
        struct embedding *embedding = *link;
        bool done = embedding->done;
        bool kept =
            done && may_serve(embedding) && count < KEPT_MAX && embedding->rows->size <= embeddings->budget - bytes;
        bytes += kept ? embedding->rows->size : 0;
        count += kept;
        if (kept || !done || embedding->users)
            link = &embedding->next;
        else
            drop(link);
    }
    return bytes;
}
