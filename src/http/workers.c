// The threads that run handlers, so that parsing and tokenizing never hold up the loop.
// A connection has one exchange at a time, and one that closes withdraws it, so the limit on connections bounds the
// queue.
#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"
#include "http/internal.h"

struct workers {
    pthread_t *threads; // owned
    int count;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    struct http_exchange *first, *last;
    bool stopping;
};

// NULL when there will be no more.
static struct http_exchange *take(struct workers *workers) {
    pthread_mutex_lock(&workers->lock);
    while (!workers->first && !workers->stopping)
        pthread_cond_wait(&workers->changed, &workers->lock);
    struct http_exchange *exchange = workers->first;
    if (exchange)
        workers->first = exchange->next_queued;
    pthread_mutex_unlock(&workers->lock);
    return exchange;
}

static void *work(void *workers) {
    for (struct http_exchange *exchange; (exchange = take(workers));)
        exchange->route->handle(exchange->server->service.context, exchange);
    return NULL;
}

struct workers *workers_start(int count) {
    struct workers *workers = alloc_zeroed(1, sizeof *workers);
    workers->threads = alloc_zeroed(count, sizeof *workers->threads);
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    while (workers->count < count && thread_start(&workers->threads[workers->count], work, workers))
        workers->count++;
    if (workers->count == count)
        return workers;
    workers_stop(workers);
    return NULL;
}

void workers_submit(struct workers *workers, struct http_exchange *exchange) {
    pthread_mutex_lock(&workers->lock);
    if (workers->first)
        workers->last->next_queued = exchange;
    else
        workers->first = exchange;
    workers->last = exchange;
    pthread_cond_signal(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
}

bool workers_withdraw(struct workers *workers, const struct http_exchange *exchange) {
    pthread_mutex_lock(&workers->lock);
    struct http_exchange **link = &workers->first, *previous = NULL;
    for (; *link && *link != exchange; link = &previous->next_queued)
        previous = *link;
    bool queued = *link != NULL;
    if (queued)
        *link = exchange->next_queued;
    if (queued && !*link)
        workers->last = previous;
    pthread_mutex_unlock(&workers->lock);
    return queued;
}

void workers_stop(struct workers *workers) {
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (int i = 0; i < workers->count; i++)
        pthread_join(workers->threads[i], NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers->threads);
    free(workers);
}
