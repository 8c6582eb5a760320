// Wires the parts together: it owns each of them, and knows the order in which they start and stop.
#include "cli/serve.h"

#include <stdio.h>

#include "base/arena_printf.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/cache_disk.h"
#include "cli/flags.h"
#include "cli/parts.h"
#include "cli/stop.h"
#include "cli/summary.h"
#include "engine/backend.h"

// All owned; NULL until started.
struct server {
    struct api *api;
    struct parts parts;
    struct store *store;
    struct scheduler *scheduler;
};

static const char *versions(struct arena *arena) {
    return arena_printf(arena, "reprise %s, engine %s", REPRISE_VERSION, backend_version());
}

static void open_for_requests(struct server *server, struct settings *settings, double started) {
    const struct parts *parts = &server->parts;
    identity_describe(parts->identity, parts->model, parts->engine);
    server->store = cache_disk_open(settings, parts->identity, parts->engine);
    struct scheduler_options options = {.cache_bytes = parts_cache_budget(settings->cache_mib), .store = server->store};
    server->scheduler = scheduler_new(parts->engine, &options);
    if (parts->projector) {
        const struct projector_facts *facts = projector_facts(parts->projector);
        scheduler_set_encoder(server->scheduler,
                              (struct encoder){projector_encode, parts->projector, facts->row_bytes, facts->causal});
    }
    scheduler_start(server->scheduler);
    struct api_backend *served = &settings->served;
    served->model = parts->model;
    served->shape = engine_shape(parts->engine);
    served->chat = parts->chat;
    served->projector = parts->projector;
    served->defaults.reads_images = parts->projector != NULL;
    served->scheduler = server->scheduler;
    served->identity = parts->identity;
    served->build_info = versions(&settings->arena);
    summary_log(served, options.cache_bytes);
    api_ready(server->api, served);
    log_line(LOG_INFO, "ready at %s after %.1f s", api_url(server->api), clock_now() - started);
}

static void shut_down(struct server *server) {
    double since = clock_now();
    if (server->scheduler)
        scheduler_stop(server->scheduler);
    if (server->api)
        api_stop(server->api);
    if (server->scheduler)
        scheduler_free(server->scheduler);
    cache_disk_close(server->store, since);
    parts_free(&server->parts);
}

static bool serve(struct settings *settings, struct buffer *notices, struct error *error) {
    double started = clock_now();
    if (!parts_prepare(settings, notices, error))
        return false;
    const atomic_bool *stop = settings->engine.stop;
    struct server server = {.api = api_start(&settings->http, error)};
    if (server.api && parts_load(&server.parts, settings, error) && !*stop) {
        open_for_requests(&server, settings, started);
        stop_wait();
    }
    shut_down(&server);
    return *stop;
}

static bool list_devices(struct buffer *out, struct error *error) {
    if (!backend_start(error))
        return false;
    buffer_append_string(out, "Available devices:\n");
    backend_list_devices(out);
    return true;
}

// What the flags ask for: something to print, or else the server.
static bool act(struct settings *settings, struct buffer *notices, struct buffer *out, struct error *error) {
    if (settings->help)
        flags_write_help(out);
    else if (settings->version)
        buffer_printf(out, "%s\n", versions(&settings->arena));
    else if (settings->bash_completion)
        flags_write_completion(out);
    else if (settings->list_cache)
        return hub_list_cached(out, error);
    else if (settings->list_devices)
        return list_devices(out, error);
    else
        return serve(settings, notices, error);
    return true;
}

bool serve_command(char *const *arguments, struct error *error) {
    struct settings settings = settings_defaults();
    struct buffer notices = {0}, out = {0};
    bool ok = flags_parse(arguments, &settings, &notices, error) && act(&settings, &notices, &out, error);
    fputs(buffer_text(&out).data, stdout);
    buffer_free(&out);
    buffer_free(&notices);
    settings_free(&settings);
    return ok;
}
