// Fetches one state. Each load has a thread of its own, so that a small one never waits for a large one.
// The thread and the caller each own the load, and the last of them frees it.
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "store/internal.h"

enum { LARGE_BYTES = 4 << 20 }; // worth a second thread, and long enough to time

static const double ASSUMED_SPEED = 500e6; // bytes per second, until measured: a SATA SSD, or a fast network
static const double NEW_SPEED_WEIGHT = 0.5;

// Each refusal raises the estimate, so that one slow spell does not end all loading. A fetch from the shared tier is
// given up once it falls behind, so trying costs less there.
static const double DOUBT[TIER_COUNT] = {[TIER_DISK] = 1.1, [TIER_SHARED] = 1.5};

// What the shared tier is given is the time that reading would take, as far as that is known.
static const double ASSUMED_TOKEN_SECONDS = 0.002;
static const double PATIENCE_SECONDS_MIN = 0.05; // a busy machine may not even run a thread sooner
static const double TRIAL_SHARE = 0.25;          // of its time, after which a fetch must be on course
static const double ROUND_TRIPS = 3;             // two to look, and one to fetch

struct store_load {
    struct store *store;
    struct store_request request; // its key points into this struct
    struct tenant tenant;
    struct tokens tokens;
    struct snapshot snapshot; // the thread's until `ready`, like the outcome
    struct store_outcome outcome;
    atomic_bool ready, ended;
    atomic_int owners;
    double started_at;
};

// The pieces of one state.
struct plan {
    struct store_load *load;
    int length;
    struct slices slices;       // the checkpoint if there is one, the rows, then the window
    atomic_size_t next;         // to fetch from the disk
    uint64_t bytes[TIER_COUNT]; // still to be fetched
    bool declined;              // there was a deeper state, but computing it was expected to be quicker

    struct catalog catalog; // open if it has a session
    int fallback;           // what can be skipped without the shared tier
    double deadline;        // for the shared tier
    double fetching_since;  // from it; or 0
    uint64_t read_before;   // from it, by then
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
    memset(plan->bytes, 0, sizeof plan->bytes);
    for (const struct slice *slice = slices->items; slice && slice < slices->items + slices->count; slice++)
        plan->bytes[slice->piece->tier] += slice->piece->present ? 0 : slice->piece->record.bytes;
}

// The seconds of reading that the shared tier spares with a state of `length` tokens.
static double gain_of(const struct plan *plan, int length) {
    double token_seconds = plan->load->request.token_seconds;
    return (length - plan->fallback) * (token_seconds ? token_seconds : ASSUMED_TOKEN_SECONDS);
}

static double deadline_after(const struct plan *plan, double seconds) {
    return plan->load->started_at + MAX(PATIENCE_SECONDS_MIN, seconds);
}

// By all loads, which share the link.
static uint64_t bytes_arrived(const struct plan *plan) {
    return plan->load->store->shared.read_bytes - plan->read_before;
}

static bool is_patient(void *context) {
    const struct plan *plan = context;
    double now = clock_now();
    double share = plan->fetching_since ? (now - plan->fetching_since) / (plan->deadline - plan->fetching_since) : 0;
    bool behind = share > TRIAL_SHARE && now > deadline_after(plan, 0) &&
                  (double)(bytes_arrived(plan) + CHUNK_BYTES) < share * (double)plan->bytes[TIER_SHARED];
    return !plan->load->ended && now < plan->deadline && !behind;
}

static bool pays(const struct plan *plan) {
    struct store *store = plan->load->store;
    const struct store_request *request = &plan->load->request;
    enum tier furthest = plan->bytes[TIER_SHARED] ? TIER_SHARED : TIER_DISK;
    double seconds = 0, gain = gain_of(plan, plan->length);
    pthread_mutex_lock(&store->lock);
    double *speeds = store->read_speeds;
    for (enum tier tier = TIER_DISK; tier <= furthest; tier++) {
        uint64_t ahead = tier == TIER_SHARED ? store->shared.fetching_bytes : 0;
        seconds += (double)(plan->bytes[tier] + ahead) / (speeds[tier] ? speeds[tier] : ASSUMED_SPEED);
    }
    bool quicker = furthest == TIER_SHARED
                       ? seconds < gain && clock_now() + seconds < deadline_after(plan, gain)
                       : !request->token_seconds || seconds < (plan->length - request->resume) * request->token_seconds;
    if (!quicker && speeds[furthest] < ASSUMED_SPEED && (furthest == TIER_DISK || !plan->declined))
        speeds[furthest] *= DOUBT[furthest];
    pthread_mutex_unlock(&store->lock);
    return quicker;
}

static void note_speed(struct store *store, enum tier tier, uint64_t bytes, double seconds) {
    if (seconds <= 0)
        return;
    pthread_mutex_lock(&store->lock);
    double *speed = &store->read_speeds[tier];
    *speed += (*speed ? NEW_SPEED_WEIGHT : 1) * ((double)bytes / seconds - *speed);
    pthread_mutex_unlock(&store->lock);
}

// No piece is in a plan twice, so threads that share one never meet. It goes on past a lost piece, so that all
// damage is found at once and one rewrite heals it.
static void *fetch_pieces(void *context) {
    struct plan *plan = context;
    struct store *store = plan->load->store;
    for (size_t i; (i = plan->next++) < plan->slices.count;) {
        struct piece *piece = plan->slices.items[i].piece;
        if (piece->tier != TIER_DISK || piece->present)
            continue;
        piece->present = folder_read(&store->folder, &piece->record, &piece->contents, &plan->load->ended);
        piece->lost = !piece->present;
        if (piece->present)
            store->read_bytes += piece->record.bytes + RECORD_OVERHEAD;
    }
    return NULL;
}

static bool has_all_within(const struct plan *plan, enum tier tier) {
    for (size_t i = 0; i < plan->slices.count; i++)
        if (plan->slices.items[i].piece->tier <= tier && !plan->slices.items[i].piece->present)
            return false;
    return true;
}

static bool fetch_from_disk(struct plan *plan) {
    double started = store_real_time();
    bool large = plan->bytes[TIER_DISK] >= LARGE_BYTES;
    plan->next = 0;
    pthread_t helper;
    bool helped = large && store_start_thread(&helper, fetch_pieces, plan);
    fetch_pieces(plan);
    if (helped)
        pthread_join(helper, NULL);
    bool whole = has_all_within(plan, TIER_DISK);
    if (whole && large)
        note_speed(plan->load->store, TIER_DISK, plan->bytes[TIER_DISK], store_real_time() - started);
    if (!whole)
        plan->fallback = plan->load->request.resume;
    return whole;
}

static bool fetch_from_shared(struct plan *plan, struct survey *survey) {
    uint64_t bytes = plan->bytes[TIER_SHARED];
    if (!bytes)
        return true;
    struct store *store = plan->load->store;
    double started = plan->fetching_since = clock_now();
    plan->read_before = store->shared.read_bytes;
    plan->deadline = deadline_after(plan, gain_of(plan, plan->length));
    store->shared.fetching_bytes += bytes;
    catalog_fetch(&plan->catalog, &plan->slices, survey);
    store->shared.fetching_bytes -= bytes;
    plan->fetching_since = 0;
    bool whole = has_all_within(plan, TIER_SHARED);
    bool too_slow = plan->catalog.session->error.kind == ERROR_TOO_LONG && !plan->load->ended;
    if (too_slow || (whole && bytes >= LARGE_BYTES))
        note_speed(store, TIER_SHARED, MAX(bytes_arrived(plan), CHUNK_BYTES / 8), clock_now() - started);
    return whole;
}

// Adds what the shared tier has beyond the nearer ones, unless asking would take longer than it could spare.
static void consult_shared(struct plan *plan, struct survey *survey) {
    struct store_load *load = plan->load;
    struct store *store = load->store;
    const struct store_request *request = &load->request;
    if (!store->shared.valkey || !store->identified)
        return;
    struct piece *checkpoint;
    int count = request->key.count;
    plan->fallback = MAX(request->resume, survey_resume(survey, count, request->first_row, count, &checkpoint));
    if (plan->fallback == count)
        return;
    plan->deadline = deadline_after(plan, gain_of(plan, count) / 2); // there may be nothing to find
    const struct valkey_health *health = valkey_health(store->shared.valkey);
    if (health->reachable && load->started_at + ROUND_TRIPS * health->latency > plan->deadline)
        return;
    int first = layout_window_first(survey->layout, request->resume);
    first = survey->layout->row_bytes ? MIN(first, request->first_row) : first;
    load->outcome.failed = !catalog_open(&plan->catalog, &store->shared, (struct patience){is_patient, plan}) ||
                           !catalog_survey(&plan->catalog, store->options.identity, request->key, first, survey);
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

static enum tier furthest_tier(const struct plan *plan) {
    enum tier tier = plan->load->store->has_disk ? TIER_DISK : TIER_RAM; // the disk's queue counts as the disk
    for (size_t i = 0; i < plan->slices.count; i++)
        tier = MAX(tier, plan->slices.items[i].piece->tier);
    return tier;
}

static void fetch_deepest(struct plan *plan, struct survey *survey) {
    struct store_load *load = plan->load;
    for (int limit = load->request.key.count; !load->ended;) {
        plan_state(plan, survey, limit);
        if (plan->length <= load->request.resume)
            return;
        if (!pays(plan)) {
            plan->declined = true;
            limit = plan->length - (survey->layout->kind == MEMORY_DENSE ? MIN(plan->length, BLOCK_TOKENS) : 1);
            limit = plan->length > plan->fallback ? MAX(limit, plan->fallback) : limit;
        } else if (load->request.only_looks) {
            load->outcome.wanted = plan->length;
            return;
        } else if (fetch_from_disk(plan) && fetch_from_shared(plan, survey)) {
            load->snapshot = assemble(plan, survey);
            load->outcome.tier = furthest_tier(plan);
            return;
        } else {
            load->outcome.failed = true;
        }
    }
}

static void perform(struct store_load *load) {
    const struct store_request *request = &load->request;
    struct survey survey = store_survey(load->store, request->key, true);
    struct plan plan = {.load = load};
    bool on_disk = store_match_of(&survey, request->key.count).resume > request->resume;
    consult_shared(&plan, &survey);
    fetch_deepest(&plan, &survey);
    if (plan.catalog.session)
        catalog_close(&plan.catalog);
    for (size_t i = 0; i < survey.count; i++)
        survey.pieces[i].lost |= survey.pieces[i].tier == TIER_SHARED;
    load->outcome.stored = store_match_of(&survey, request->key.count);
    if (on_disk || load->snapshot.length || !load->store->shared.valkey)
        store_put(load->store, request->key, &(struct snapshot){0}); // marks the records as used, and forgets lost ones
    free(plan.slices.items);
    survey_free(&survey);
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
    perform(load);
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
    load->started_at = clock_now();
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
