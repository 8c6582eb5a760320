#include "api/forecast.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"

// Each holds a whole request. If this many pile up, the server has no idle time to warm in anyway.
enum { QUEUE_MAX = 8 };

struct forecaster {
    const struct api_backend *backend;
    pthread_t thread;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    struct forecast queue[QUEUE_MAX];
    size_t taken, added;
    bool stopping;
};

static void make_forecast(const struct api_backend *backend, const struct forecast *forecast) {
    json_t *reply = choice_message(forecast->choice);
    struct tokens next = {0};
    if (chat_next_prefix(backend->chat, &forecast->request->conversation, reply, &next, &(struct error){0}))
        scheduler_warm(backend->scheduler, forecast->job, &next);
    tokens_free(&next);
    json_decref(reply);
}

static void *run(void *context) {
    struct forecaster *forecaster = context;
    for (;;) {
        pthread_mutex_lock(&forecaster->lock);
        while (forecaster->taken == forecaster->added && !forecaster->stopping)
            pthread_cond_wait(&forecaster->changed, &forecaster->lock);
        bool empty = forecaster->taken == forecaster->added;
        bool stopping = forecaster->stopping;
        struct forecast forecast = empty ? (struct forecast){0} : forecaster->queue[forecaster->taken++ % QUEUE_MAX];
        pthread_mutex_unlock(&forecaster->lock);
        if (empty)
            return NULL;
        if (!stopping)
            make_forecast(forecaster->backend, &forecast);
        forecast.release(forecast.owner);
    }
}

struct forecaster *forecaster_start(const struct api_backend *backend) {
    struct forecaster *forecaster = alloc_zeroed(1, sizeof *forecaster);
    forecaster->backend = backend;
    pthread_mutex_init(&forecaster->lock, NULL);
    pthread_cond_init(&forecaster->changed, NULL);
    thread_require(&forecaster->thread, run, forecaster);
    return forecaster;
}

void forecaster_stop(struct forecaster *forecaster) {
    if (!forecaster)
        return;
    pthread_mutex_lock(&forecaster->lock);
    forecaster->stopping = true;
    pthread_cond_signal(&forecaster->changed);
    pthread_mutex_unlock(&forecaster->lock);
    pthread_join(forecaster->thread, NULL);
    pthread_mutex_destroy(&forecaster->lock);
    pthread_cond_destroy(&forecaster->changed);
    free(forecaster);
}

void forecaster_submit(struct forecaster *forecaster, struct forecast forecast) {
    bool queued = false;
    if (forecaster) {
        pthread_mutex_lock(&forecaster->lock);
        queued = forecaster->added - forecaster->taken < QUEUE_MAX;
        if (queued)
            forecaster->queue[forecaster->added++ % QUEUE_MAX] = forecast;
        pthread_cond_signal(&forecaster->changed);
        pthread_mutex_unlock(&forecaster->lock);
    }
    if (!queued)
        forecast.release(forecast.owner);
}
