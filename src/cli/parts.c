#include "cli/parts.h"

#include <string.h>

#include "base/log.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/thread.h"
#include "chat/reply.h"
#include "cli/cache_disk.h"
#include "cli/stop.h"
#include "engine/backend.h"

static bool start_log(const struct settings *settings, struct error *error) {
    int level = settings->quiet ? LOG_ERROR : settings->verbose ? LOG_DEBUG : MAX(settings->verbosity, 1) - 1;
    log_set_level((enum log_level)MIN(level, LOG_DEBUG));
    return !settings->log_file || log_open_file(settings->log_file, error);
}

static void log_notices(struct buffer *notices) {
    char *rest = notices->data;
    for (char *line; (line = strsep(&rest, "\n")) && *line;)
        log_line(LOG_WARNING, "ignoring %s", line);
}

bool parts_prepare(struct settings *settings, struct buffer *notices, struct error *error) {
    const atomic_bool *stop = stop_on_signals(error);
    if (!stop || !start_log(settings, error) || !settings_complete(settings, error) || !backend_start(error))
        return false;
    log_notices(notices);
    settings->engine.stop = settings->hub.stop = stop;
    return true;
}

// Half, because the engine's compute buffers, requests in flight and other programs have yet to take theirs.
size_t parts_cache_budget(int mib) {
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

// One that only came with the model need not work: it may be for audio, or newer than the engine.
static bool open_projector(struct parts *parts, const struct engine_options *options, bool named, struct error *error) {
    if (!options->images.projector_path)
        return true;
    parts->projector = projector_open(parts->model, parts->engine, options, error);
    if (!parts->projector && !named)
        log_line(LOG_WARNING, "images are not read: %s", error->message);
    return parts->projector || !named;
}

struct opening {
    struct parts *parts;
    const struct engine_options *options;
    struct error *error;
};

static void *open_engine(void *context) {
    const struct opening *opening = context;
    opening->parts->engine = engine_open(opening->parts->model, opening->options, opening->error);
    return NULL;
}

// Opening runs the model, and OpenMP keeps a team of threads for each thread that has, until that one ends. With a
// second team there are more threads than cores, and OpenMP then sleeps at every step of a graph instead of spinning.
static bool open_engine_apart(struct parts *parts, const struct engine_options *options, struct error *error) {
    pthread_t thread;
    struct opening opening = {parts, options, error};
    if (!thread_start(&thread, open_engine, &opening))
        return fail(error, ERROR_INTERNAL, "a thread could not be started");
    pthread_join(thread, NULL);
    return parts->engine != NULL;
}

bool parts_load(struct parts *parts, struct settings *settings, struct error *error) {
    const char **projector = &settings->engine.images.projector_path;
    *projector = settings->no_projector ? NULL : *projector;
    bool named_projector = *projector != NULL;
    if (settings->hub.repository) {
        struct hub_options hub = settings->hub;
        hub.projector = named_projector || settings->no_projector ? NULL : projector;
        settings->engine.model_path = hub_fetch(&hub, &settings->arena, error);
        if (!settings->engine.model_path)
            return false;
        if (!settings->served.aliases.count)
            settings->served.aliases = (struct string_list){&settings->hub.repository, 1};
    }
    if (!settings_fetch_draft(settings, error))
        return false;
    parts->identity = cache_disk_identity(settings, error);
    parts->model = parts->identity ? model_load(&settings->engine, error) : NULL;
    if (!parts->model || !settings_adopt_model(settings, parts->model, error) ||
        !check_constraint(&settings->served.defaults, model_vocab(parts->model), error))
        return false;
    parts->chat = chat_new(model_vocab(parts->model), &settings->chat, error);
    if (!parts->chat)
        return false;
    return open_engine_apart(parts, &settings->engine, error) &&
           open_projector(parts, &settings->engine, named_projector, error);
}

void parts_free(struct parts *parts) {
    identity_free(parts->identity);
    projector_close(parts->projector);
    if (parts->engine)
        engine_close(parts->engine);
    if (parts->chat)
        chat_free(parts->chat);
    model_free(parts->model);
}
