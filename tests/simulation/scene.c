#include "simulation/scene.h"

#include <sched.h>

#include "simulation/random.h"
#include "store/store.h"

enum { STORE_BYTES = 1 << 30, CLOSE_SECONDS = 60 };

struct server start(struct fake_settings settings, size_t budget, const char *folder) {
    struct server server = {.engine = fake_open(&settings)};
    if (folder) {
        struct store_options options = {
            .folder = folder,
            .layout = settings.shape.layout,
            .capacity = STORE_BYTES,
            .spare_bytes = 1,
        };
        uint64_t identity =
            mix(mix(settings.shape.layout.kind, settings.shape.unified), settings.shape.layout.row_bytes);
        memcpy(options.identity, &identity, sizeof identity);
        server.store = store_open(&options, &(struct error){0});
        assert_non_null(server.store);
    }
    struct scheduler_options options = {.cache_bytes = budget, .store = server.store};
    server.scheduler = scheduler_new(server.engine, &options);
    return server;
}

void stop(struct server server) {
    scheduler_free(server.scheduler);
    store_close(server.store, CLOSE_SECONDS);
    engine_close(server.engine);
}

void submit(struct server server, struct request *request, const struct piece *pieces) {
    for (; pieces->count; pieces++)
        append_text(&request->prompt, pieces->seed, pieces->count);
    request_send(request, server.scheduler, engine_shape(server.engine));
}

int await(struct server server, struct request *request) {
    while (!request->done)
        if (!scheduler_step(server.scheduler))
            sched_yield(); // to the store's threads
    assert_int_equal(request->end, JOB_STOPPED);
    assert_int_equal(request->wrong_logits, 0);
    int read = request->job.report.read_tokens;
    request_free(request);
    return read;
}

int ask(struct server server, const struct piece *pieces) {
    struct request request = {.reply_tokens = 5};
    submit(server, &request, pieces);
    return await(server, &request);
}

void idle(struct server server) {
    do {
        if (server.store)
            store_flush(server.store);
    } while (scheduler_step(server.scheduler));
}

struct scheduler_status status_of(struct server server) {
    struct scheduler_status status;
    scheduler_status(server.scheduler, &status);
    return status;
}

void on_every_kind(void **state) {
    const struct scenario *scenario = *state;
    for (int kind = 0; kind <= MEMORY_OPAQUE; kind++) {
        scenario->run(fake_settings_for((enum memory_kind)kind, true));
        scenario->run(fake_settings_for((enum memory_kind)kind, false));
    }
}
