// The store's life, its queue, and the thread that empties it.
#include <assert.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "store/internal.h"

enum {
    QUEUE_PUTS = 1024,        // each is compared with every request
    READER_PATIENCE_MS = 100, // a commit takes under a millisecond; after this, a request is better off without us
    IDENTIFY_SECONDS = 2,     // enough for a model of several gigabytes that has just been loaded
    TIDY_SECONDS = 3600,      // an idle server still lets records expire
};

static const size_t QUEUE_BYTES = (size_t)2 << 30; // seconds of writing; a nearly empty queue takes any one put

static bool wait_until(struct store *store, double deadline) {
    return store_wait_until(&store->changed, &store->lock, deadline);
}

static void put_free(struct put *put) {
    tokens_free(&put->tokens);
    snapshot_free(&put->snapshot);
    free(put);
}

static void set_flag(struct store *store, bool *flag) {
    pthread_mutex_lock(&store->lock);
    *flag = true;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

// NULL when it is time to tidy or to stop.
static struct put *await_put(struct store *store) {
    double deadline = store_real_time() + TIDY_SECONDS;
    pthread_mutex_lock(&store->lock);
    while (!store->queue && !store->stop && wait_until(store, deadline))
        continue;
    struct put *put = store->queue;
    pthread_mutex_unlock(&store->lock);
    return put;
}

static void dequeue(struct store *store, struct put *put) {
    pthread_mutex_lock(&store->wake_lock);
    pthread_mutex_lock(&store->lock);
    struct put **link = &store->queue;
    while (*link != put)
        link = &(*link)->next;
    *link = put->next;
    store->queued_bytes -= put->bytes;
    store->queued_count--;
    void (*drained)(void *) = store->queue ? NULL : store->drained;
    void *context = store->drained_context;
    if (drained)
        store->drained = NULL;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
    if (drained && !store->silent)
        drained(context);
    pthread_mutex_unlock(&store->wake_lock);
    put_free(put);
}

static void *run_writer(void *context) {
    struct store *store = context;
    struct store_options *options = &store->options;
    struct error error = {0};
    store->identified = !options->identify || options->identify(options->identify_context, options->identity, &error);
    if (!store->identified && error.kind != ERROR_UNAVAILABLE)
        log_line(LOG_WARNING, "prompts are cached only in memory: %s", error.message);
    set_flag(store, &store->started);
    if (store->has_disk)
        store_write(store, NULL);
    set_flag(store, &store->tidied);
    while (!store->stop) {
        struct put *put = await_put(store);
        if (store->has_disk && store->identified && !store->stop)
            store_write(store, put);
        if (put)
            dequeue(store, put);
    }
    return NULL;
}

static void store_free(struct store *store) {
    for (struct put *put; (put = store->queue); put_free(put))
        store->queue = put->next;
    if (store->shared.valkey)
        valkey_close(store->shared.valkey);
    index_close(&store->reader);
    folder_free(&store->folder);
    pthread_mutex_destroy(&store->reader_lock);
    pthread_mutex_destroy(&store->wake_lock);
    pthread_mutex_destroy(&store->lock);
    pthread_cond_destroy(&store->changed);
    free((char *)store->options.model_name);
    free(store);
}

static struct store *store_new(const struct store_options *options) {
    struct store *store = alloc_zeroed(1, sizeof *store);
    store->options = *options;
    store->options.folder = NULL;
    store->options.shared = (struct shared_options){0};
    store->folder_usable = store->has_disk = options->folder;
    store->options.model_name = alloc_string(options->model_name ? options->model_name : "");
    store->options.wall_clock = options->wall_clock ? options->wall_clock : store_real_time;
    if (store->has_disk)
        folder_init(&store->folder, options->folder, &store->stop);
    store->folder.capacity = options->capacity;
    store->folder.daily_bytes = options->daily_bytes;
    store->folder.spare_bytes = options->spare_bytes;
    store->reader = (struct index){.path = store->folder.index_path, .patience_ms = READER_PATIENCE_MS};
    pthread_mutex_init(&store->reader_lock, NULL);
    pthread_mutex_init(&store->wake_lock, NULL);
    pthread_mutex_init(&store->lock, NULL);
    pthread_cond_init(&store->changed, NULL);
    return store;
}

static void open_shared(struct store *store, const struct shared_options *options) {
    // A secret that came from a file may have kept its line end.
    store->shared.secret = cipher_of_secret(text_trim(text_of(options->secret)));
    store->shared.valkey = valkey_open(options);
    if (!store_start_thread(&store->publisher.thread, store_run_publisher, store))
        alloc_required(NULL); // only a lack of memory stops a thread from starting this early
}

struct store *store_open(const struct store_options *options, struct error *error) {
    struct store *store = store_new(options);
    bool opened = !store->has_disk || folder_make(&store->folder);
    if (opened && store->has_disk)
        folder_choose_limits(&store->folder);
    opened = opened && (store_start_thread(&store->writer, run_writer, store) ||
                        fail(&store->folder.error, ERROR_INTERNAL, "cannot start a thread"));
    if (!opened) {
        *error = store->folder.error;
        store_free(store);
        return NULL;
    }
    double deadline = store_real_time() + IDENTIFY_SECONDS;
    if (options->shared.host)
        open_shared(store, &options->shared);
    pthread_mutex_lock(&store->lock);
    while (!store->started && wait_until(store, deadline))
        continue;
    pthread_mutex_unlock(&store->lock);
    return store;
}

void store_close(struct store *store, double seconds) {
    if (!store)
        return;
    store_begin_shutdown(store);
    double deadline = store_real_time() + seconds;
    pthread_mutex_lock(&store->lock);
    while ((store->queue || store->publisher.queue) && wait_until(store, deadline))
        continue;
    store->stop = true;
    pthread_cond_broadcast(&store->changed);
    while (store->loads)
        pthread_cond_wait(&store->changed, &store->lock);
    pthread_mutex_unlock(&store->lock);
    pthread_join(store->writer, NULL);
    if (store->shared.valkey)
        pthread_join(store->publisher.thread, NULL);
    store_free(store);
}

void store_flush(struct store *store) {
    pthread_mutex_lock(&store->lock);
    while (store->queue || !store->tidied)
        pthread_cond_wait(&store->changed, &store->lock);
    pthread_mutex_unlock(&store->lock);
}

struct store_status store_status(struct store *store) {
    struct store_status status = {.capacity = store->folder.capacity, .daily_bytes = store->folder.daily_bytes};
    status.tiers[TIER_DISK] = (struct tier_status){store->has_disk, store->identified && store->folder_usable,
                                                   store->written_bytes, store->read_bytes, store->used_bytes};
    const struct shared *shared = &store->shared;
    if (shared->valkey) {
        const struct valkey_health *health = valkey_health(shared->valkey);
        status.tiers[TIER_SHARED] = (struct tier_status){true, health->reachable, shared->written_bytes,
                                                         shared->read_bytes, health->used_bytes};
    }
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        status.written_bytes += status.tiers[tier].written_bytes;
        status.read_bytes += status.tiers[tier].read_bytes;
    }
    return status;
}

void store_survey_queue(struct store *store, struct cache_key key, struct survey *survey) {
    pthread_mutex_lock(&store->lock);
    for (const struct put *put = store->queue; put; put = put->next)
        if (put->snapshot.length && tenant_equal(&put->tenant, key.tenant))
            survey_add_snapshot(survey, &put->snapshot,
                                tokens_common(put->tokens.ids, put->tokens.count, key.tokens, key.count));
    pthread_mutex_unlock(&store->lock);
}

struct survey store_survey(struct store *store, struct cache_key key, bool check_names) {
    struct survey survey = {.layout = &store->options.layout};
    store_survey_queue(store, key, &survey);
    if (!store->has_disk || !store->identified)
        return survey;
    pthread_mutex_lock(&store->reader_lock);
    if (index_refresh(&store->reader, false))
        survey_add_index(&survey, &store->reader, store->options.identity, key, check_names);
    pthread_mutex_unlock(&store->reader_lock);
    return survey;
}

struct store_match store_match_of(const struct survey *survey, int count) {
    struct piece *checkpoint;
    return (struct store_match){.resume = survey_resume(survey, count, 0, count, &checkpoint),
                                .rows = survey_cover(survey, RECORD_ROWS, 0, count, NULL)};
}

struct store_match store_find(struct store *store, struct cache_key key) {
    struct survey survey = store_survey(store, key, false);
    struct store_match match = store_match_of(&survey, key.count);
    survey_free(&survey);
    return match;
}

static size_t runs_bytes(const struct row_runs *runs, size_t row_bytes) {
    size_t bytes = 0;
    for (size_t i = 0; i < runs->count; i++) {
        assert(runs->items[i].rows->size >= (size_t)runs->items[i].count * row_bytes);
        bytes += runs->items[i].rows->size;
    }
    return bytes;
}

static struct put *put_new(const struct memory_layout *layout, struct cache_key key, struct snapshot *snapshot) {
    struct put *put = alloc_zeroed(1, sizeof *put);
    put->tenant = *key.tenant;
    tokens_append(&put->tokens, key.tokens, key.count);
    put->bytes = (size_t)key.count * sizeof(token_id) + runs_bytes(&snapshot->rows, layout->row_bytes) +
                 runs_bytes(&snapshot->window, layout->window_row_bytes) +
                 (snapshot->state ? snapshot->state->size : 0) + (snapshot->logits ? snapshot->logits->size : 0);
    put->snapshot = *snapshot;
    *snapshot = (struct snapshot){0};
    return put;
}

void store_put(struct store *store, struct cache_key key, struct snapshot *snapshot) {
    struct put *put = put_new(&store->options.layout, key, snapshot);
    pthread_mutex_lock(&store->lock);
    put->urgent = store->shutting_down;
    bool fits = store->queued_count < QUEUE_PUTS &&
                (store->queued_bytes + put->bytes <= QUEUE_BYTES || store->queued_bytes < QUEUE_BYTES / 8);
    bool taken = store->has_disk && key.count > 0 && (fits || put->urgent);
    if (taken) {
        struct put **link = &store->queue;
        while (*link && (!put->urgent || (*link)->urgent))
            link = &(*link)->next;
        put->next = *link;
        *link = put;
        store->queued_bytes += put->bytes;
        store->queued_count++;
        pthread_cond_broadcast(&store->changed);
    }
    pthread_mutex_unlock(&store->lock);
    if (!taken)
        put_free(put);
}

size_t store_backlog(struct store *store, void (*wake)(void *context), void *context) {
    pthread_mutex_lock(&store->lock);
    size_t bytes = store->queued_bytes;
    if (wake) {
        store->drained = wake;
        store->drained_context = context;
    }
    pthread_mutex_unlock(&store->lock);
    return bytes;
}

void store_begin_shutdown(struct store *store) {
    pthread_mutex_lock(&store->wake_lock);
    store->silent = true;
    pthread_mutex_unlock(&store->wake_lock);
    set_flag(store, &store->shutting_down);
}
