// Random forks, edits, cancels, faults, restarts and concurrent requests against the real scheduler, cache and store.
// usage: simulate REQUESTS [FIRST_SEED]      Each seed is one server, with its own model, budgets and faults.
// Seeds from 1000000 on have a disk, in TMPDIR.
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "scheduler/internal.h"
#include "simulation/client.h"
#include "simulation/faulty_disk.h"
#include "simulation/random.h"
#include "simulation/turns.h"
#include "store_kit.h"

enum {
    REQUESTS_PER_SEED = 250,
    CLIENTS = 7,
    HISTORIES = 12,
    TENANTS = 2,
    CONTEXT = 1024,
    FIRST_DISK_SEED = 1000000,    // files make a request a hundred times slower
    STEPS_WITHOUT_AN_END = 20000, // every running reply would have filled the context several times over
};

struct world {
    uint64_t seed;
    uint64_t random;
    struct fake_settings settings;
    size_t budget;
    uint64_t capacity; // of the store, or 0 for none
    char folder[PATH_MAX];
    bool disk_full;
    struct store *store;         // owned, or NULL
    struct engine *engine;       // owned
    struct scheduler *scheduler; // owned
    struct request requests[CLIENTS];
    struct tokens histories[HISTORIES]; // earlier prompts, some with their replies
    bool tenant_seen[TENANTS + 1];
};

struct totals {
    long requests, prompt_tokens, cached_tokens, cancelled, failed, restores, no_room, warmed_tokens, drafted, accepted,
        marks_used, restarts, loads, failed_loads;
};

static void require(const struct world *world, bool holds, const char *fault) {
    if (holds)
        return;
    disk_limit_files(UINT64_MAX);
    printf("seed %" PRIu64 ", %s memory: %s\n", world->seed, memory_kind_name(world->settings.shape.layout.kind),
           fault);
    (void)fflush(stdout);
    _Exit(1);
}

static void start_server(struct world *world) {
    world->engine = fake_open(&world->settings);
    struct store_options disk = {
        .folder = world->folder, .layout = world->settings.shape.layout, .capacity = world->capacity, .spare_bytes = 1};
    world->store = world->capacity ? store_open(&disk, &(struct error){0}) : NULL;
    require(world, world->store || !world->capacity, "the store did not open");
    world->scheduler = scheduler_new(world->engine, &(struct scheduler_options){world->budget, world->store});
}

static void stop_server(struct world *world, struct totals *totals) {
    totals->restores += fake_counts(world->engine).restores;
    totals->marks_used += fake_counts(world->engine).marks_used;
    totals->no_room += fake_counts(world->engine).no_room;
    totals->warmed_tokens += (long)world->scheduler->status.warmed_tokens;
    scheduler_free(world->scheduler);
    turns_give(&world->random);
    turns_give(&world->random); // a load leaves work for the writer
    turns_suspend();
    store_close(world->store, 60);
    engine_close(world->engine);
    disk_limit_files(UINT64_MAX);
    world->disk_full = false;
}

static void open_world(struct world *world, uint64_t seed) {
    static const size_t budgets[] = {0, 1, 8 << 10, 40 << 10, 40 << 10, 150 << 10, 150 << 10, SIZE_MAX};
    *world = (struct world){.seed = seed, .random = mix(seed, seed)};
    uint64_t *random = &world->random;
    fake_sleep(-clock_now()); // or rounding would depend on the seeds before this one
    world->settings = fake_settings_for((enum memory_kind)(seed % (MEMORY_OPAQUE + 1)), !one_in(random, 3));
    struct engine_shape *shape = &world->settings.shape;
    shape->context = CONTEXT;
    shape->slots = 1 + random_below(random, 5);
    shape->call_tokens = one_in(random, 10) ? 3 : 32 << random_below(random, 4);
    shape->foreign_rows_cost = shape->unified && one_in(random, 2);
    world->settings.pass_seconds = one_in(random, 2) ? 1e-3 : 3e-2;
    world->settings.fail_one_in = one_in(random, 3) ? 60 : 0;
    world->settings.seed = seed;
    if (one_in(random, 2)) {
        int model_tokens = random_below(random, 9);
        int suffix_tokens = random_below(random, 20);
        fake_add_drafts(&world->settings, model_tokens, suffix_tokens, random_below(random, 4));
        shape->draft_limits.fixed = one_in(random, 2);
        world->settings.wrong_one_in = random_below(random, 8);
    }
    world->budget = budgets[random_below(random, COUNT_OF(budgets))];
    if (seed >= FIRST_DISK_SEED) {
        world->capacity = one_in(random, 2) ? 1 << 20 : 64 << 20;
        const char *parent = getenv("TMPDIR");
        snprintf(world->folder, sizeof world->folder, "%s/reprise-simulation-XXXXXX", parent ? parent : "/tmp");
        require(world, mkdtemp(world->folder), "there is no temporary folder");
    }
    start_server(world);
}

static void compose_prompt(struct world *world, struct tokens *prompt) {
    uint64_t *random = &world->random;
    const struct tokens *history = &world->histories[random_below(random, HISTORIES)];
    int kept = history->count;
    switch (random_below(random, 8)) {
    case 0: // a new conversation
        kept = 0;
        break;
    case 1: // an edit anywhere
    case 2:
        kept = random_below(random, kept + 1);
        break;
    case 3: // an edit right at the end, where the checkpoints are
    case 4:
        kept -= random_below(random, MIN(kept, 3) + 1);
        break;
    default:
        break;
    }
    tokens_append(prompt, history->ids, kept > CONTEXT - 100 ? kept / 3 : kept);
    int added = one_in(random, 4) ? 0 : 1 + random_below(random, one_in(random, 6) ? 400 : 40);
    append_text(prompt, mix(*random, 1), prompt->count ? added : MAX(1, added));
    prompt->count = MIN(prompt->count, CONTEXT - 1);
}

static void send_request(struct world *world, struct request *request) {
    uint64_t *random = &world->random;
    compose_prompt(world, &request->prompt);
    for (int at = 0;
         request->mark_count < REQUEST_MARKS_MAX && (at += 1 + random_below(random, 200)) < request->prompt.count;)
        request->marks[request->mark_count++] =
            (struct mark){at, (enum mark_kind)random_below(random, MARK_STABLE + 1)};
    request->reply_tokens = 1 + random_below(random, one_in(random, 25) ? 500 : 8);
    request->no_cache = one_in(random, 20);
    request->variety = (uint64_t)random_below(random, 2);
    request->tenant = (uint8_t)(one_in(random, 8) ? 1 : 0);
    // Once in a life, a stranger sends a known prompt.
    if (one_in(random, 100) && !world->tenant_seen[TENANTS])
        request->tenant = TENANTS;
    world->tenant_seen[request->tenant] = true;
    request_send(request, world->scheduler, engine_shape(world->engine));
}

static void check_request(struct world *world, struct request *request, struct totals *totals) {
    const struct job_report *report = &request->job.report;
    require(world, request->wrong_logits == 0, "logits differ from a cold run's");
    bool stopped = report->error.kind == ERROR_UNAVAILABLE;
    require(world, request->end != JOB_FAILED || world->settings.fail_one_in || stopped,
            "a request failed without a fault");
    require(world, request->end != JOB_CANCELLED || request->job.cancelled, "a request was cancelled unasked");
    require(world, !(request->no_cache || request->tenant == TENANTS) || report->cached_tokens == 0,
            "a request hit a cache that is not its own");
    if (request->end == JOB_STOPPED)
        require(world, request->reply.count == request->reply_tokens, "a reply has the wrong length");
    if (request->end == JOB_CONTEXT_FULL)
        require(world, request->prompt.count + request->reply.count == CONTEXT, "a reply ended before the context");
    if (request->reply.count)
        require(world, report->cached_tokens + report->read_tokens == request->prompt.count,
                "the counts do not add up");
    require(world, report->accepted <= MIN(report->drafted, request->reply.count), "too many tokens were accepted");
    totals->drafted += report->drafted;
    totals->accepted += report->accepted;
    totals->loads += report->tier == TIER_DISK;
    totals->failed_loads += report->store_failed && world->store;
    totals->requests++;
    totals->prompt_tokens += request->prompt.count;
    totals->cached_tokens += report->cached_tokens;
    totals->cancelled += request->end == JOB_CANCELLED;
    totals->failed += request->end == JOB_FAILED;
}

static void remember(struct world *world, const struct request *request) {
    struct tokens *history = &world->histories[random_below(&world->random, HISTORIES)];
    history->count = 0;
    tokens_append(history, request->prompt.ids, request->prompt.count);
    if (one_in(&world->random, 2))
        tokens_append(history, request->reply.ids, request->reply.count);
}

// A guess at the next prompt: some of this one, and more. It is remembered, so that it may come true.
static void guess(struct world *world, const struct request *request) {
    struct tokens *history = &world->histories[random_below(&world->random, HISTORIES)];
    history->count = 0;
    int dropped = random_below(&world->random, 20);
    tokens_append(history, request->prompt.ids, MAX(0, request->prompt.count - dropped));
    append_text(history, mix(world->random, 2), random_below(&world->random, 100));
    scheduler_warm(world->scheduler, &request->job, history);
}

static void check_cache(struct world *world) {
    const char *fault = cache_check_integrity(world->scheduler->cache);
    require(world, !fault, fault);
}

// At times the disk lags behind, so that requests meet queued records and unfinished loads.
static void run_store(struct world *world) {
    if (!one_in(&world->random, 3))
        turns_give(&world->random);
    require(world, store_status(world->store).tiers[TIER_DISK].used_bytes <= world->capacity,
            "the disk is over its budget");
}

// A restart on a full disk leaves what a kill would.
static void make_trouble(struct world *world, struct totals *totals) {
    uint64_t *random = &world->random;
    if (one_in(random, 300)) {
        world->disk_full = !world->disk_full && one_in(random, 2);
        disk_limit_files(world->disk_full ? (uint64_t)random_below(random, 8192) : UINT64_MAX);
    }
    if (!world->disk_full && one_in(random, 40))
        disk_spoil_record(world->folder, random);
    if (!one_in(random, 400))
        return;
    if (one_in(random, 2))
        disk_limit_files(0);
    stop_server(world, totals);
    start_server(world);
    totals->restarts++;
}

static void live(struct world *world, struct totals *totals) {
    int clients = 1 + random_below(&world->random, CLIENTS);
    int sent = 0;
    for (int ended = 0, quiet_steps = 0; ended < REQUESTS_PER_SEED; quiet_steps++) {
        for (struct request *request = world->requests; request < world->requests + clients; request++) {
            if (request->done) {
                check_request(world, request, totals);
                remember(world, request);
                if (request->tenant != TENANTS && one_in(&world->random, 4))
                    guess(world, request);
                request_free(request);
                ended++;
                quiet_steps = 0;
                if (one_in(&world->random, 8))
                    check_cache(world);
            } else if (request->prompt.count && one_in(&world->random, 300)) {
                scheduler_cancel(world->scheduler, &request->job);
            } else if (!request->prompt.count && sent < REQUESTS_PER_SEED && one_in(&world->random, 2)) {
                send_request(world, request);
                sent++;
                if (one_in(&world->random, 4)) // others may send the same prompt while it is being read
                    remember(world, request);
            }
        }
        if (!scheduler_step(world->scheduler))
            fake_sleep(random_below(&world->random, 30));
        if (world->store) {
            run_store(world);
            make_trouble(world, totals);
        }
        require(world, quiet_steps < STEPS_WITHOUT_AN_END, "a request is stuck");
    }
    check_cache(world);
}

static void close_world(struct world *world, struct totals *totals) {
    stop_server(world, totals);
    if (world->capacity)
        path_remove_folder(world->folder);
    for (int i = 0; i < HISTORIES; i++)
        tokens_free(&world->histories[i]);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        (void)fputs("usage: simulate REQUESTS [FIRST_SEED]\n", stderr);
        return 2;
    }
    log_set_level(LOG_ERROR);
    static struct world world;
    struct totals totals = {0};
    long requests = strtol(argv[1], NULL, 10);
    for (uint64_t seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1; totals.requests < requests; seed++) {
        open_world(&world, seed);
        live(&world, &totals);
        close_world(&world, &totals);
    }
    printf("{\"requests\": %ld, \"prompt_tokens\": %ld, \"cached_tokens\": %ld, \"cancelled\": %ld, \"failed\": %ld, "
           "\"restores\": %ld, \"no_room\": %ld, \"warmed_tokens\": %ld, \"drafted\": %ld, \"accepted\": %ld, "
           "\"marks_used\": %ld, \"restarts\": %ld, \"loads\": %ld, \"failed_loads\": %ld}\n",
           totals.requests, totals.prompt_tokens, totals.cached_tokens, totals.cancelled, totals.failed,
           totals.restores, totals.no_room, totals.warmed_tokens, totals.drafted, totals.accepted, totals.marks_used,
           totals.restarts, totals.loads, totals.failed_loads);
    return 0;
}
