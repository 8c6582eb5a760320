#include "cli/cache_disk.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/arena_printf.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/cache_url.h"
#include "cli/size.h"

// Model swappers kill after 5 s and we promise 4, of which freeing a large model takes a part.
static const double WRITING_SECONDS = 3;

const char *cache_disk_folder(struct settings *settings, struct error *error) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (settings->cache_folder && *settings->cache_folder)
        return settings->cache_folder;
    if (cache && *cache)
        return arena_printf(&settings->arena, "%s/reprise", cache);
    if (home && *home)
        return arena_printf(&settings->arena, "%s/.cache/reprise", home);
    fail(error, ERROR_INVALID, "there is no cache folder; set HOME or --cache-dir");
    return NULL;
}

static bool read_shared(struct settings *settings, struct shared_options *options, struct error *error) {
    return !settings->cache_url || !*settings->cache_url ||
           cache_url_read(settings->cache_url, getenv("REPRISE_CACHE_SECRET"), &settings->arena, options, error);
}

struct identity *cache_disk_identity(struct settings *settings, struct error *error) {
    const char *slots = settings->served.slot_folder;
    struct stat status;
    if (slots && (stat(slots, &status) != 0 || !S_ISDIR(status.st_mode))) {
        fail(error, ERROR_INVALID, "--slot-save-path: %s is not a folder", slots);
        return NULL;
    }
    if (!read_shared(settings, &(struct shared_options){0}, error))
        return NULL;
    struct error unused;
    const char *folder = settings->cache_disk_mib ? cache_disk_folder(settings, &unused) : NULL;
    return identity_new(&settings->engine, folder ? arena_printf(&settings->arena, "%s/models.v1", folder) : NULL);
}

static bool identify(void *identity, uint8_t digest[IDENTITY_BYTES], struct error *error) {
    return identity_digest(identity, digest, error);
}

struct store *cache_disk_open(struct settings *settings, struct identity *identity, const struct engine *engine) {
    struct error error;
    const char *slash = strrchr(settings->engine.model_path, '/');
    struct store_options options = {
        .folder = settings->cache_disk_mib ? cache_disk_folder(settings, &error) : NULL,
        .model_name = slash ? slash + 1 : settings->engine.model_path,
        .layout = engine_shape(engine)->layout,
        .identify = identify,
        .identify_context = identity,
        .capacity = settings->cache_disk_mib == CACHE_MIB_AUTOMATIC ? 0 : (uint64_t)settings->cache_disk_mib << 20,
    };
    read_shared(settings, &options.shared, &error);
    struct store *store = options.folder ? store_open(&options, &error) : NULL;
    if (!store && settings->cache_disk_mib)
        log_line(LOG_WARNING, "the disk cache is off: %s", error.message);
    if (options.shared.host)
        log_line(LOG_INFO, "shared cache: prompts are published to %s:%d, encrypted", options.shared.host,
                 options.shared.port);
    if (!store) {
        options.folder = NULL;
        return options.shared.host ? store_open(&options, &error) : NULL;
    }
    struct store_status status = store_status(store);
    log_line(LOG_INFO,
             "disk cache: prompts are stored in %s, up to %s, for %d days unused, writing at most %s a day; "
             "--cache-disk-size 0 turns this off",
             options.folder, size_name(status.capacity).text, STORE_EXPIRY_DAYS, size_name(status.daily_bytes).text);
    return store;
}

void cache_disk_close(struct store *store, double stopping_since) {
    store_close(store, stopping_since + WRITING_SECONDS - clock_now());
}
