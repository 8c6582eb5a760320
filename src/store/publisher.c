// The queue of offers to the shared tier, and the thread that empties it. It is apart from the disk's, so that neither
// tier ever waits for the other. The queue and the caller each own a publication, and the last of them frees it.
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "store/internal.h"
#include "store/publish.h"

enum {
    PUBLICATIONS_MAX = 64,
    RETRY_SECONDS = 30,    // outlasts a failover
    WRITING_SECONDS = 300, // for one attempt: the longest conversations, at a fifth of a gigabit
};

static const size_t PUBLICATION_BYTES = (size_t)2 << 30; // of checkpoints, which the tree may meanwhile have evicted
static const double TICK_SECONDS = 0.05;

// Under the store's lock, but for `offer`, which is the thread's while it is running.
struct publication {
    struct publication *next;
    struct store_offer offer; // its key points into this struct
    struct tenant tenant;
    struct tokens tokens;
    size_t bytes;
    struct publication_status status;
    bool queued, running, ended;
    double expires_at; // if it is not running then
    double retry_at;
    double due_at; // 0 unless a request waits for it
    bool late;     // that request has waited enough
};

static void free_offer(struct store_offer *offer) {
    snapshot_free(&offer->rows);
    for (size_t i = 0; i < offer->count; i++)
        snapshot_free(&offer->checkpoints[i].snapshot);
}

static void free_if_unowned(struct publication *publication) {
    if (publication->queued || !publication->ended)
        return;
    tokens_free(&publication->tokens);
    free(publication);
}

static void settle(struct store *store, struct publication *publication, enum publication_state state) {
    struct publication **link = &store->publisher.queue;
    while (*link != publication)
        link = &(*link)->next;
    *link = publication->next;
    store->publisher.news = true;
    pthread_cond_broadcast(&store->changed);
    publication->status.state = state;
    publication->queued = false;
    free_offer(&publication->offer);
    free_if_unowned(publication);
}

static bool is_reachable(struct store *store) {
    return valkey_health(store->shared.valkey)->reachable;
}

// Applies the limits on time, and wakes the caller if anything has changed. The lock must not be held.
static void tell_news(struct store *store) {
    struct publisher *publisher = &store->publisher;
    double now = clock_now();
    pthread_mutex_lock(&store->wake_lock);
    pthread_mutex_lock(&store->lock);
    for (struct publication *each = publisher->queue, *next; each; each = next) {
        next = each->next;
        if (each->due_at && !each->late && (now > each->due_at || !is_reachable(store)))
            each->late = publisher->news = true;
        if (!each->running && (now > each->expires_at || store->stop || (store->shutting_down && !is_reachable(store))))
            settle(store, each, UNPUBLISHED);
    }
    void (*wake)(void *) = publisher->news && !store->silent ? publisher->wake : NULL;
    void *context = publisher->context;
    publisher->news = false;
    pthread_mutex_unlock(&store->lock);
    if (wake)
        wake(context);
    pthread_mutex_unlock(&store->wake_lock);
}

// The oldest that can go, of those that a request waits for if there are any.
static struct publication *choose(struct store *store) {
    struct publication *chosen = NULL;
    for (struct publication *each = store->publisher.queue; each; each = each->next)
        if (each->status.state == PUBLISHING && each->retry_at <= clock_now() &&
            (!chosen || (each->due_at && !chosen->due_at)))
            chosen = each;
    return store->identified && is_reachable(store) ? chosen : NULL;
}

struct attempt {
    struct store *store;
    double deadline;
};

static bool attempt_lasts(void *context) {
    const struct attempt *attempt = context;
    tell_news(attempt->store);
    return !attempt->store->stop && clock_now() < attempt->deadline;
}

// Called with the lock, which it lets go of meanwhile.
static void attempt(struct store *store, struct publication *publication) {
    publication->running = true;
    pthread_mutex_unlock(&store->lock);
    struct patience patience = {attempt_lasts, &(struct attempt){store, clock_now() + WRITING_SECONDS}};
    int covered = 0;
    enum error_kind failure = publish(&store->shared, &store->options, &publication->offer, patience, &covered);
    pthread_mutex_lock(&store->lock);
    publication->running = false;
    if (failure == ERROR_UNAVAILABLE) {
        publication->retry_at = clock_now() + 2 * TICK_SECONDS;
    } else if (!failure && covered == publication->tokens.count) {
        settle(store, publication, PUBLISHED);
    } else if (failure || publication->ended || covered <= publication->status.first_row) {
        settle(store, publication, UNPUBLISHED); // without progress, the store evicts as fast as it is given rows
    } else {
        snapshot_free(&publication->offer.rows);
        publication->status = (struct publication_status){.state = PUBLICATION_LACKS_ROWS, .first_row = covered};
        publication->expires_at = clock_now() + RETRY_SECONDS;
        store->publisher.news = true;
    }
}

void *store_run_publisher(void *context) {
    struct store *store = context;
    struct publisher *publisher = &store->publisher;
    for (bool going = true; going; tell_news(store)) {
        pthread_mutex_lock(&store->lock);
        going = !store->stop;
        struct publication *publication = going ? choose(store) : NULL;
        if (publication)
            attempt(store, publication);
        else if (going && !publisher->news && publisher->queue)
            store_wait_until(&store->changed, &store->lock, store_real_time() + TICK_SECONDS);
        else if (going && !publisher->news)
            pthread_cond_wait(&store->changed, &store->lock);
        pthread_mutex_unlock(&store->lock);
    }
    return NULL;
}

static size_t checkpoint_bytes(const struct store_offer *offer, const struct memory_layout *layout) {
    size_t bytes = 0;
    for (size_t i = 0; i < offer->count; i++) {
        const struct snapshot *snapshot = &offer->checkpoints[i].snapshot;
        int window = snapshot->length - layout_window_first(layout, snapshot->length);
        bytes += (snapshot->state ? snapshot->state->size : 0) + (size_t)window * layout->window_row_bytes;
    }
    return bytes;
}

static bool continues(const struct publication *later, const struct publication *earlier) {
    return tenant_equal(&later->tenant, &earlier->tenant) &&
           tokens_common(later->tokens.ids, later->tokens.count, earlier->tokens.ids, earlier->tokens.count) ==
               earlier->tokens.count;
}

// Gives up those that `newest` supersedes, and the oldest while the queue is too long.
static void make_room(struct store *store, const struct publication *newest) {
    size_t bytes = newest->bytes, count = 1;
    for (const struct publication *each = store->publisher.queue; each; each = each->next, count++)
        bytes += each->bytes;
    for (struct publication *each = store->publisher.queue, *next; each; each = next) {
        next = each->next;
        if (each->running || (each->due_at && !each->late) ||
            (count <= PUBLICATIONS_MAX && bytes <= PUBLICATION_BYTES && !continues(newest, each)))
            continue;
        bytes -= each->bytes;
        count--;
        settle(store, each, UNPUBLISHED);
    }
}

struct publication *store_publish(struct store *store, struct store_offer *offer, void (*wake)(void *context),
                                  void *context) {
    struct publication *publication = alloc_zeroed(1, sizeof *publication);
    publication->tenant = *offer->key.tenant;
    tokens_append(&publication->tokens, offer->key.tokens, offer->key.count);
    publication->offer = *offer;
    publication->offer.key = (struct cache_key){&publication->tenant, publication->tokens.ids, offer->key.count};
    publication->bytes = checkpoint_bytes(offer, &store->options.layout);
    publication->status = (struct publication_status){.state = PUBLISHING, .first_row = -1};
    publication->queued = true;
    publication->expires_at = clock_now() + RETRY_SECONDS;
    *offer = (struct store_offer){0};
    pthread_mutex_lock(&store->lock);
    make_room(store, publication);
    struct publication **link = &store->publisher.queue;
    while (*link)
        link = &(*link)->next;
    *link = publication;
    store->publisher.wake = wake;
    store->publisher.context = context;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    return publication;
}

void store_await_publication(struct store *store, struct publication *publication, double seconds) {
    pthread_mutex_lock(&store->lock);
    publication->due_at = clock_now() + seconds;
    publication->expires_at = MAX(publication->expires_at, publication->due_at);
    publication->late = !is_reachable(store);
    pthread_mutex_unlock(&store->lock);
}

struct publication_status store_publication_status(struct store *store, const struct publication *publication) {
    pthread_mutex_lock(&store->lock);
    struct publication_status status = publication->status;
    status.late = publication->late;
    pthread_mutex_unlock(&store->lock);
    return status;
}

void store_supply_publication(struct store *store, struct publication *publication, struct snapshot *rows) {
    pthread_mutex_lock(&store->lock);
    if (publication->status.state == PUBLICATION_LACKS_ROWS) {
        publication->offer.rows = *rows;
        *rows = (struct snapshot){0};
        publication->status.state = PUBLISHING;
        pthread_cond_broadcast(&store->changed);
    }
    pthread_mutex_unlock(&store->lock);
    snapshot_free(rows);
}

void store_end_publication(struct store *store, struct publication *publication) {
    pthread_mutex_lock(&store->lock);
    publication->ended = true;
    publication->due_at = 0;
    if (publication->status.state == PUBLICATION_LACKS_ROWS)
        settle(store, publication, UNPUBLISHED);
    else
        free_if_unowned(publication);
    pthread_mutex_unlock(&store->lock);
}
