// Fetches one state. Each load has a thread of its own, so that a small one never waits for a large one.
// The thread and the caller each own the load, and the last of them frees it.
#include <stdlib.h>

#include "base/memory.h"
#include "store/internal.h"

enum { LARGE_BYTES = 4 << 20 }; // worth a second thread, and long enough to time

static const double ASSUMED_SPEED = 500e6; // bytes per second, until measured: a SATA SSD
static const double NEW_SPEED_WEIGHT = 0.5;
static const double DOUBT = 1.1; // each refusal raises the estimate, so that one slow spell does not end all loading

struct store_load {
    struct store *store;
    struct store_request request; // its key points into this struct
    struct tenant tenant;
    struct tokens tokens;
    struct snapshot snapshot; // the thread's until `ready`, like the outcome
    struct store_outcome outcome;
    atomic_bool ready, ended;
    atomic_int owners;
};

// The pieces of one state.
struct plan {
    struct store_load *load;
    int length;
    struct slices slices; // the checkpoint if there is one, the rows, then the window
    atomic_size_t next;   // to fetch
};

static void plan_state(struct plan *plan, const struct survey *survey, int limit) {
    const struct store_request *request = &plan->load->request;
    struct piece *checkpoint;
    struct slices *slices = &plan->slices;
    plan->length = survey_resume(survey, request->key.count, request->first_row, limit, &checkpoint);
    slices->count = 0;
    if (checkpoint) {
        slices->items = alloc_grow(slices->items, &slices->capacity, 1, sizeof *slices->items);
        slices->items[slices->count++] = (struct slice){checkpoint, checkpoint->record.first, checkpoint->end};
    }
    survey_cover(survey, RECORD_ROWS, request->first_row, plan->length, slices);
    survey_window(survey, plan->length, slices);
}

static uint64_t bytes_to_fetch(const struct plan *plan) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->slices.count; i++)
        bytes += plan->slices.items[i].piece->present ? 0 : plan->slices.items[i].piece->record.bytes;
    return bytes;
}

static bool pays(const struct plan *plan, uint64_t bytes) {
    struct store *store = plan->load->store;
    const struct store_request *request = &plan->load->request;
    pthread_mutex_lock(&store->lock);
    double speed = store->read_speed ? store->read_speed : ASSUMED_SPEED;
    bool quicker =
        !request->token_seconds || (double)bytes / speed < (plan->length - request->resume) * request->token_seconds;
    if (!quicker && speed < ASSUMED_SPEED)
        store->read_speed *= DOUBT;
    pthread_mutex_unlock(&store->lock);
    return quicker;
}

static void note_speed(struct store *store, double speed) {
    pthread_mutex_lock(&store->lock);
    store->read_speed += (store->read_speed ? NEW_SPEED_WEIGHT : 1) * (speed - store->read_speed);
    pthread_mutex_unlock(&store->lock);
}

// No piece is in a plan twice, so threads that share one never meet. It goes on past a lost piece, so that all
// damage is found at once and one rewrite heals it.
static void *fetch_pieces(void *context) {
    struct plan *plan = context;
    struct store *store = plan->load->store;
    for (size_t i; (i = plan->next++) < plan->slices.count;) {
        struct piece *piece = plan->slices.items[i].piece;
        if (piece->present)
            continue;
        piece->present = folder_read(&store->folder, &piece->record, &piece->contents, &plan->load->ended);
        piece->lost = !piece->present;
        if (piece->present)
            store->read_bytes += piece->record.bytes + RECORD_OVERHEAD;
    }
    return NULL;
}

static bool fetch(struct plan *plan, uint64_t bytes) {
    double started = store_real_time();
    plan->next = 0;
    pthread_t helper;
    bool helped = bytes >= LARGE_BYTES && store_start_thread(&helper, fetch_pieces, plan);
    fetch_pieces(plan);
    if (helped)
        pthread_join(helper, NULL);
    for (size_t i = 0; i < plan->slices.count; i++)
        if (!plan->slices.items[i].piece->present)
            return false;
    double seconds = store_real_time() - started;
    if (bytes >= LARGE_BYTES && seconds > 0)
        note_speed(plan->load->store, (double)bytes / seconds);
    return true;
}

// NULL if memory is short.
static struct blob *rows_of(const struct survey *survey, struct slice slice) {
    struct text bytes = slice_bytes(survey, slice);
    struct blob *whole = slice.piece->contents.data;
    if (bytes.size == whole->size)
        return blob_retain(whole);
    struct blob *part = blob_new(bytes.size);
    if (part)
        memcpy(part->data, bytes.data, bytes.size);
    return part;
}

static struct snapshot assemble(const struct plan *plan, const struct survey *survey) {
    struct snapshot snapshot = {.length = plan->length};
    for (size_t i = 0; i < plan->slices.count; i++) {
        struct slice slice = plan->slices.items[i];
        enum record_kind kind = slice.piece->record.kind;
        if (record_is_checkpoint(kind)) {
            snapshot.state = blob_retain(slice.piece->contents.data);
            snapshot.logits = blob_retain(slice.piece->contents.logits);
            continue;
        }
        struct blob *rows = rows_of(survey, slice);
        if (!rows) {
            snapshot_free(&snapshot);
            break;
        }
        row_runs_add(kind == RECORD_ROWS ? &snapshot.rows : &snapshot.window, slice.first, slice.end - slice.first,
                     rows);
    }
    return snapshot;
}

static struct snapshot fetch_deepest(struct store_load *load) {
    struct survey survey = store_survey(load->store, load->request.key, true);
    struct plan plan = {.load = load};
    struct snapshot snapshot = {0};
    for (int limit = load->request.key.count; !load->ended;) {
        plan_state(&plan, &survey, limit);
        if (plan.length <= load->request.resume)
            break;
        uint64_t bytes = bytes_to_fetch(&plan);
        if (!pays(&plan, bytes)) {
            load->outcome.declined = true;
            limit = plan.length - (survey.layout->kind == MEMORY_DENSE ? MIN(plan.length, BLOCK_TOKENS) : 1);
        } else if (fetch(&plan, bytes)) {
            snapshot = assemble(&plan, &survey);
            load->outcome.tier = TIER_DISK;
            break;
        } else {
            load->outcome.failed = true;
        }
    }
    load->outcome.stored = store_match_of(&survey, load->request.key.count);
    free(plan.slices.items);
    survey_free(&survey);
    return snapshot;
}

static void release(struct store_load *load) {
    if (--load->owners)
        return;
    snapshot_free(&load->snapshot);
    tokens_free(&load->tokens);
    free(load);
}

static void count_load(struct store *store, int change) {
    pthread_mutex_lock(&store->lock);
    store->loads += change;
    pthread_cond_broadcast(&store->changed);
    pthread_mutex_unlock(&store->lock);
}

static void *run_load(void *context) {
    struct store_load *load = context;
    struct store *store = load->store;
    load->snapshot = fetch_deepest(load);
    store_put(store, load->request.key, &(struct snapshot){0}); // marks the records as used, and forgets lost ones
    pthread_mutex_lock(&store->wake_lock);
    load->ready = true;
    if (!load->ended && !store->silent && load->request.wake)
        load->request.wake(load->request.context);
    pthread_mutex_unlock(&store->wake_lock);
    release(load);
    count_load(store, -1);
    return NULL;
}

struct store_load *store_load_start(struct store *store, const struct store_request *request) {
    struct store_load *load = alloc_zeroed(1, sizeof *load);
    load->store = store;
    load->tenant = *request->key.tenant;
    tokens_append(&load->tokens, request->key.tokens, request->key.count);
    load->request = *request;
    load->request.key = (struct cache_key){&load->tenant, load->tokens.ids, load->tokens.count};
    load->owners = 2;
    count_load(store, 1);
    pthread_t thread;
    if (store_start_thread(&thread, run_load, load)) {
        pthread_detach(thread);
    } else {
        load->owners = 1;
        load->ready = true;
        count_load(store, -1);
    }
    return load;
}

bool store_load_ready(const struct store_load *load) {
    return load->ready;
}

struct store_outcome store_load_outcome(const struct store_load *load) {
    return load->outcome;
}

struct snapshot store_load_end(struct store *store, struct store_load *load) {
    struct snapshot snapshot = {0};
    pthread_mutex_lock(&store->wake_lock);
    load->ended = true;
    if (load->ready) {
        snapshot = load->snapshot;
        load->snapshot = (struct snapshot){0};
    }
    pthread_mutex_unlock(&store->wake_lock);
    release(load);
    return snapshot;
}
