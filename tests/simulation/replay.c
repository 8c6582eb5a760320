// Replays recorded agent sessions through the real scheduler, cache and store on the fake engine, and prints as JSON
// the tokens that they read, beside those of LRU caches and of an unlimited one. docs/benchmarks.md has the method.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "scheduler/scheduler.h"
#include "simulation/fake_engine.h"
#include "simulation/random.h"
#include "simulation/replay_lru.h"
#include "store/store.h"

// The sizes of Qwen3.6 35B-A3B with an F16 cache. Every count of bytes is divided by SCALE; tokens are not.
enum {
    SCALE = 64,
    ROW_BYTES = 20 << 10,
    STATE_BYTES = 63 << 20,
    CONTEXT = 1 << 18,
    CALL_TOKENS = 2048,
    OPENING_TOKENS = 3, // of a reply, which end the prompt and which a template may render otherwise the next time
    GRID_MIN = 512,
    GRID_MAX = 32768,
    LOAD_POLL_MICROSECONDS = 100,
};
static const double TOKEN_SECONDS = 1.0 / 2000, PASS_SECONDS = 1.0 / 100, COPY_BYTES_PER_SECOND = 5e9;

// What the requests so far have shown about the end of a block.
enum boundary { BOUNDARY_NONE, BOUNDARY_MESSAGE, BOUNDARY_TURN };

struct player {
    const struct trace *trace;
    struct scheduler *scheduler;
    uint8_t *boundaries; // owned; for each block
    int path[CONTEXT / TRACE_BLOCK];
    struct mark marks[CONTEXT / TRACE_BLOCK + 3];
    token_id tokens[CONTEXT]; // the prompt, then the reply
    int answered, end;
    bool done;
};

static struct job_step next(struct job *job, const float *logits) {
    (void)logits;
    struct player *player = job->owner;
    if (player->answered == player->end)
        return (struct job_step){.stop = true};
    return (struct job_step){.token = player->tokens[player->answered++]};
}

static void done(struct job *job, enum job_end end) {
    if (end != JOB_STOPPED)
        abort();
    ((struct player *)job->owner)->done = true;
}

static void spell(struct player *player, int last) {
    int blocks = trace_path(player->trace, last, player->path);
    token_id *token = player->tokens;
    for (int i = 0; i < blocks; i++) {
        uint64_t text = mix((uint64_t)player->path[i], 0);
        token_id word[sizeof text];
        for (size_t at = 0; at < COUNT_OF(word); at++)
            word[at] = (token_id)((text >> at * 8) % FAKE_VOCAB);
        for (const token_id *end = token + TRACE_BLOCK; token < end; token += COUNT_OF(word))
            memcpy(token, word, sizeof word);
    }
    player->end = blocks * TRACE_BLOCK;
}

static int by_position(const void *left, const void *right) {
    return ((const struct mark *)left)->position - ((const struct mark *)right)->position;
}

// A trace does not say where messages end, so only the ends of earlier prompts and replies are known to be boundaries.
static int mark_prompt(struct player *player, const struct trace_request *request, int tokens) {
    struct mark *marks = player->marks;
    int count = 0;
    int turn = -1;
    for (int i = 0; i + 1 < tokens / TRACE_BLOCK; i++) {
        if (player->boundaries[player->path[i]] == BOUNDARY_TURN)
            turn = count;
        if (player->boundaries[player->path[i]])
            marks[count++] = (struct mark){(i + 1) * TRACE_BLOCK, MARK_MESSAGE};
    }
    if (request->from_user && count > 0) {
        turn = count - 1;
        player->boundaries[player->path[marks[turn].position / TRACE_BLOCK - 1]] = BOUNDARY_TURN;
    }
    if (turn >= 0)
        marks[turn].kind = MARK_TURN;
    int stable = tokens - OPENING_TOKENS;
    const int preambles[] = {request->tool_tokens, request->tool_tokens + request->system_tokens};
    // A block that goes on past a preamble differs from its start, although the real text would not.
    for (size_t i = 0; i < COUNT_OF(preambles); i++)
        if (TRACE_BLOCK <= preambles[i] && preambles[i] < stable)
            marks[count++] = (struct mark){preambles[i] / TRACE_BLOCK * TRACE_BLOCK, MARK_PREAMBLE};
    marks[count++] = (struct mark){stable, MARK_STABLE};
    qsort(marks, (size_t)count, sizeof *marks, by_position);
    return count;
}

// Returns the tokens read.
static int play(struct player *player, const struct trace_request *request) {
    static const struct job_listener listener = {.next = next, .done = done};
    spell(player, request->reply);
    player->answered = trace_tokens(player->trace, request->prompt);
    player->done = false;
    struct job job = {
        .prompt = player->tokens,
        .prompt_count = player->answered,
        .marks = player->marks,
        .mark_count = mark_prompt(player, request, player->answered),
        .use_cache = true,
        .listener = &listener,
        .owner = player,
    };
    scheduler_prepare(player->scheduler, &job);
    scheduler_submit(player->scheduler, &job);
    while (!player->done)
        if (!scheduler_step(player->scheduler))
            usleep(LOAD_POLL_MICROSECONDS);
    player->boundaries[request->prompt] = MAX(player->boundaries[request->prompt], BOUNDARY_MESSAGE);
    player->boundaries[request->reply] = MAX(player->boundaries[request->reply], BOUNDARY_MESSAGE);
    return job.report.read_tokens;
}

// One request at a time, each no sooner than its time, and with the disk's queue written in between.
static long tokens_read(const struct trace *trace, const struct fake_settings *settings, size_t ram,
                        struct store *store) {
    struct engine *engine = fake_open(settings);
    struct player *player = alloc_zeroed(1, sizeof *player);
    player->trace = trace;
    player->boundaries = alloc_zeroed(trace->block_count, sizeof *player->boundaries);
    player->scheduler = scheduler_new(engine, &(struct scheduler_options){.cache_bytes = ram, .store = store});
    long read = 0;
    for (size_t i = 0; i < trace->request_count; i++) {
        fake_sleep(MAX(0, trace->requests[i].time - clock_now()));
        read += play(player, &trace->requests[i]);
        do
            store_flush(store);
        while (scheduler_step(player->scheduler));
    }
    scheduler_free(player->scheduler);
    free(player->boundaries);
    free(player);
    engine_close(engine);
    return read;
}

static void print_best_lru(const char *name, const struct trace *trace, const struct engine_shape *shape,
                           struct lru_settings settings) {
    long least = LONG_MAX;
    int best_grid = 0;
    for (settings.grid = GRID_MIN; settings.grid <= GRID_MAX; settings.grid *= 2) {
        for (int renews = 0; renews <= 1; renews++) {
            settings.renews_path = renews;
            long read = lru_tokens_read(trace, shape, settings);
            best_grid = read < least ? settings.grid : best_grid;
            least = MIN(least, read);
        }
    }
    printf(", \"%s\": %ld, \"%s_grid\": %d", name, least, name, best_grid);
}

static struct fake_settings real_model(void) {
    struct fake_settings settings = fake_settings_for(MEMORY_HYBRID, true);
    settings.shape.layout.row_bytes = ROW_BYTES / SCALE;
    settings.shape.layout.state_bytes = STATE_BYTES / SCALE;
    settings.shape.context = CONTEXT;
    settings.shape.call_tokens = CALL_TOKENS;
    settings.token_seconds = TOKEN_SECONDS;
    settings.pass_seconds = PASS_SECONDS;
    settings.byte_seconds = SCALE / COPY_BYTES_PER_SECOND;
    return settings;
}

static size_t scaled_bytes(const char *gibibytes) {
    return (size_t)(strtod(gibibytes, NULL) * (1 << 30) / SCALE);
}

static bool compare(const struct trace *trace, const char *folder, size_t ram, size_t disk, struct error *error) {
    struct fake_settings model = real_model();
    // The other caches may write as much as they like, so this one may too.
    struct store_options options = {.folder = folder,
                                    .layout = model.shape.layout,
                                    .capacity = disk,
                                    .daily_bytes = UINT64_MAX,
                                    .wall_clock = clock_now};
    struct store *store = store_open(&options, error);
    if (!store)
        return false;
    long sent = 0;
    for (size_t i = 0; i < trace->request_count; i++)
        sent += trace_tokens(trace, trace->requests[i].prompt);
    long read = tokens_read(trace, &model, ram, store);
    printf("{\"requests\": %zu, \"too_long\": %d, \"sent\": %ld, \"unlimited\": %ld, \"reprise\": %ld",
           trace->request_count, trace->too_long, sent, unlimited_tokens_read(trace), read);
    printf(", \"written_bytes\": %.0f", (double)store_status(store).written_bytes * SCALE);
    store_close(store, 0);
    print_best_lru("lru", trace, &model.shape, (struct lru_settings){.budget = ram + disk});
    print_best_lru("lru_ends", trace, &model.shape, (struct lru_settings){.budget = ram + disk, .keeps_ends = true});
    puts("}");
    return true;
}

int main(int count, char **words) {
    enum { FOLDER = 1, RAM, DISK, INTERVAL, SESSIONS };
    if (count <= SESSIONS) {
        fputs("usage: replay EMPTY_FOLDER RAM_GIB DISK_GIB SECONDS_BETWEEN_SESSIONS SESSION.json...\n", stderr);
        return 2;
    }
    struct trace trace = {0};
    struct error error;
    bool ok = true;
    for (int i = SESSIONS; ok && i < count; i++)
        ok = trace_add_session(&trace, words[i], (i - SESSIONS) * strtod(words[INTERVAL], NULL), CONTEXT, &error);
    trace_sort(&trace);
    ok = ok && compare(&trace, words[FOLDER], scaled_bytes(words[RAM]), scaled_bytes(words[DISK]), &error);
    trace_free(&trace);
    if (!ok)
        fprintf(stderr, "replay: %s\n", error.message);
    return !ok;
}
