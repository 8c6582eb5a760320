// Wires the parts together: it owns each of them, and knows the order in which they start and stop.
#include "cli/serve.h"

#include <stdio.h>
#include <string.h>

#include "base/arena_printf.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "chat/reply.h"
#include "cli/cache_disk.h"
#include "cli/flags.h"
#include "cli/stop.h"
#include "cli/summary.h"
#include "engine/backend.h"

// All owned; NULL until started.
struct parts {
    struct api *api;
    struct model *model;
    struct chat *chat;
    struct engine *engine;
    struct identity *identity;
    struct store *store;
    struct scheduler *scheduler;
};

static const char *versions(struct arena *arena) {
    return arena_printf(arena, "reprise %s, engine %s", REPRISE_VERSION, backend_version());
}

static bool start_log(const struct settings *settings, struct error *error) {
    int level = settings->quiet ? LOG_ERROR : settings->verbose ? LOG_DEBUG : MAX(settings->verbosity, 1) - 1;
    log_set_level((enum log_level)MIN(level, LOG_DEBUG));
    return !settings->log_file || log_open_file(settings->log_file, error);
}

// Half, because the engine's compute buffers, requests in flight and other programs have yet to take theirs.
static size_t cache_budget(int mib) {
    return mib == CACHE_MIB_AUTOMATIC   ? (size_t)(machine_free_memory() / 2) >> 20 << 20
           : mib == CACHE_MIB_UNLIMITED ? SIZE_MAX
                                        : (size_t)mib << 20;
}

// A bad --grammar or --json-schema must stop the start, not fail every request.
static bool check_constraint(const struct api_defaults *defaults, const struct vocab *vocab, struct error *error) {
    if (!defaults->grammar && !defaults->schema)
        return true;
    struct sampler *sampler = sampler_new(vocab, &defaults->sampling, &(struct tokens){0}, error);
    if (!sampler)
        return false;
    struct reply_options options = {
        .vocab = vocab, .sampler = sampler, .grammar = defaults->grammar, .schema = defaults->schema};
    struct reply *reply = reply_new(&options, error);
    if (reply)
        reply_free(reply);
    sampler_free(sampler);
    return reply || fail_within(error, "%s", defaults->schema ? "--json-schema" : "--grammar");
}

static bool load(struct parts *parts, struct settings *settings, struct error *error) {
    if (settings->hub.repository) {
        settings->engine.model_path = hub_fetch(&settings->hub, &settings->arena, error);
        if (!settings->engine.model_path)
            return false;
        if (!settings->served.aliases.count)
            settings->served.aliases = (struct string_list){&settings->hub.repository, 1};
    }
    parts->identity = cache_disk_identity(settings, error);
    parts->model = parts->identity ? model_load(&settings->engine, error) : NULL;
    if (!parts->model || !settings_adopt_model(settings, parts->model, error) ||
        !check_constraint(&settings->served.defaults, model_vocab(parts->model), error))
        return false;
    parts->chat = chat_new(model_vocab(parts->model), &settings->chat, error);
    if (!parts->chat)
        return false;
    parts->engine = engine_open(parts->model, &settings->engine, error);
    return parts->engine;
}

static void open_for_requests(struct parts *parts, struct settings *settings, double started) {
    identity_describe(parts->identity, parts->model, parts->engine);
    parts->store = cache_disk_open(settings, parts->identity, parts->engine);
    struct scheduler_options options = {.cache_bytes = cache_budget(settings->cache_mib), .store = parts->store};
    parts->scheduler = scheduler_new(parts->engine, &options);
    scheduler_start(parts->scheduler);
    struct api_backend *served = &settings->served;
    served->model = parts->model;
    served->shape = engine_shape(parts->engine);
    served->chat = parts->chat;
    served->scheduler = parts->scheduler;
    served->identity = parts->identity;
    served->build_info = versions(&settings->arena);
    summary_log(served, options.cache_bytes);
    api_ready(parts->api, served);
    log_line(LOG_INFO, "ready at %s after %.1f s", api_url(parts->api), clock_now() - started);
}

static void shut_down(struct parts *parts) {
    double since = clock_now();
    if (parts->scheduler)
        scheduler_stop(parts->scheduler);
    if (parts->api)
        api_stop(parts->api);
    if (parts->scheduler)
        scheduler_free(parts->scheduler);
    cache_disk_close(parts->store, since);
    identity_free(parts->identity);
    if (parts->engine)
        engine_close(parts->engine);
    if (parts->chat)
        chat_free(parts->chat);
    model_free(parts->model);
}

static void log_notices(struct buffer *notices) {
    char *rest = notices->data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        log_line(LOG_WARNING, "ignoring %s", line);
}

static bool serve(struct settings *settings, struct buffer *notices, struct error *error) {
    double started = clock_now();
    const atomic_bool *stop = stop_on_signals(error);
    if (!stop || !start_log(settings, error) || !settings_complete(settings, error) || !backend_start(error))
        return false;
    log_notices(notices);
    settings->engine.stop = settings->hub.stop = stop;
    struct parts parts = {.api = api_start(&settings->http, error)};
    if (parts.api && load(&parts, settings, error) && !*stop) {
        open_for_requests(&parts, settings, started);
        stop_wait();
    }
    shut_down(&parts);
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
