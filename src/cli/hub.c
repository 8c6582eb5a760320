// Asks the Hub for a repository's latest files, and brings the chosen ones into the cache.
// A blob gets its final name only once it is whole and its hash is right.
#include "cli/hub.h"

#include <curl/curl.h>
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena_printf.h"
#include "base/digest.h"
#include "base/log.h"
#include "cli/download.h"
#include "cli/hub_access.h"
#include "cli/hub_cache.h"
#include "cli/size.h"

enum {
    TRIES = 3,                   // in a row that get no further into a file
    RETRY_MICROSECONDS = 300000, // short enough not to delay a stop
    MOST_PAGES = 100,            // of 1,000 files each
};

struct hub {
    const struct hub_options *options;
    struct hub_access access;
    const char *repository, *commit;
    struct hub_wish wish;
    struct hub_cache cache;
    struct arena *arena; // borrowed; holds every string here
};

static bool read_name(struct hub *hub, struct error *error) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./";
    const char *typed = hub->options->repository;
    size_t length = strcspn(typed, ":");
    const char *name = hub->repository = arena_copy(hub->arena, (struct text){typed, length}).data;
    const char *slash = strchr(name, '/');
    // "--" separates the owner from the name in the cache.
    if (!slash || strchr(slash + 1, '/') || strspn(name, allowed) != length || !hub_path_is_safe(name) ||
        strstr(name, "--"))
        return fail(error, ERROR_INVALID, "this is not OWNER/REPO or OWNER/REPO:QUANT");
    const char *quant = typed[length] ? typed + length + 1 : "";
    hub->wish = (struct hub_wish){hub->options->file, *quant && strcmp(quant, "latest") != 0 ? quant : NULL};
    return true;
}

// A new value. `url` becomes the next page's address, or NULL.
static json_t *get_json(const struct hub *hub, const char **url, struct error *error) {
    struct buffer body = {0}, next = {0};
    json_t *value = NULL;
    if (download_page(&(struct download){*url, hub->access.token, hub->options->stop}, &body, &next, error)) {
        value = json_loadb(buffer_text(&body).data, body.size, 0, NULL);
        if (!value)
            fail(error, ERROR_INVALID, "the Hub's reply is not JSON; a proxy or a login page may be in the way");
    }
    // Only the query is taken: a mirror passes on the Hub's own address, and the token must not follow it there.
    const char *query = strchr(buffer_text(&next).data, '?');
    *url = query ? arena_printf(hub->arena, "%.*s%s", (int)strcspn(*url, "?"), *url, query) : NULL;
    buffer_free(&body);
    buffer_free(&next);
    return value;
}

// A copy, or "" if the member is not a string.
static const char *string_in(const struct hub *hub, const json_t *object, const char *key) {
    const char *string = json_string_value(json_object_get(object, key));
    return arena_copy(hub->arena, text_of(string ? string : "")).data;
}

static bool find_commit(struct hub *hub, struct error *error) {
    const char *url = arena_printf(hub->arena, "%sapi/models/%s/refs", hub->access.endpoint, hub->repository);
    json_t *references = get_json(hub, &url, error);
    if (!references)
        return false;
    const json_t *branches = json_object_get(references, "branches");
    for (size_t i = 0; i < json_array_size(branches); i++)
        if (strcmp(string_in(hub, json_array_get(branches, i), "name"), "main") == 0)
            hub->commit = string_in(hub, json_array_get(branches, i), "targetCommit");
    json_decref(references);
    return hub_is_hash(hub->commit, GIT_HASH_DIGITS) ||
           fail(error, ERROR_INVALID, "the Hub names no valid commit for the branch main");
}

static bool list_files(const struct hub *hub, struct hub_files *files, struct error *error) {
    const char *url = arena_printf(hub->arena, "%sapi/models/%s/tree/%s?recursive=true", hub->access.endpoint,
                                   hub->repository, hub->commit);
    for (int page = 0; url && page < MOST_PAGES; page++) {
        json_t *entries = get_json(hub, &url, error);
        if (!entries)
            return false;
        for (size_t i = 0; i < json_array_size(entries); i++) {
            const json_t *entry = json_array_get(entries, i), *large = json_object_get(entry, "lfs");
            if (strcmp(string_in(hub, entry, "type"), "directory") != 0)
                hub_files_add(files, (struct hub_file){string_in(hub, entry, "path"),
                                                       string_in(hub, json_is_object(large) ? large : entry, "oid"),
                                                       (uint64_t)json_integer_value(json_object_get(entry, "size"))});
        }
        json_decref(entries);
    }
    return !url || fail(error, ERROR_INVALID, "the list of files has more than %d pages", MOST_PAGES);
}

static const char *file_url(const struct hub *hub, const struct hub_file *file) {
    const char *url = arena_printf(hub->arena, "%s%s/resolve/%s", hub->access.endpoint, hub->repository, hub->commit);
    for (const char *rest = file->path; *rest; rest += *rest == '/') {
        size_t length = strcspn(rest, "/");
        char *escaped = curl_easy_escape(NULL, rest, (int)length);
        url = arena_printf(hub->arena, "%s/%s", url, escaped);
        curl_free(escaped);
        rest += length;
    }
    return url;
}

// 0 if there is no such file.
static uint64_t size_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

// The Hub lists a SHA-256 only for large files. A small one has had its size checked.
static bool verify(const struct hub *hub, const struct hub_file *file, const char *path, struct error *error) {
    char digest[SHA256_HEX_SIZE];
    if (!hub_is_hash(file->id, SHA256_DIGITS))
        return true;
    if (!sha256_of_file(path, hub->options->stop, digest, error))
        return false;
    if (strcmp(digest, file->id) == 0)
        return true;
    unlink(path);
    return fail(error, ERROR_UNAVAILABLE, "the download does not have the SHA-256 that the Hub lists");
}

static bool download_blob(const struct hub *hub, const struct hub_file *file, const char *blob, struct error *error) {
    const char *partial = arena_printf(hub->arena, "%s.incomplete", blob);
    struct download download = {file_url(hub, file), hub->access.token, hub->options->stop};
    log_line(LOG_INFO, "downloading %s (%s) from %s", file->path, size_name(file->size).text, hub->repository);
    uint64_t furthest = 0;
    int failures = 0;
    while (!download_file(&download, partial, file->size, error) || !verify(hub, file, partial, error)) {
        uint64_t reached = size_of(partial);
        failures = reached > furthest ? 0 : failures + 1;
        furthest = reached > furthest ? reached : furthest;
        if (error->kind != ERROR_UNAVAILABLE || failures == TRIES || *download.stop)
            return false;
        log_line(LOG_WARNING, "%s; trying again", error->message);
        usleep(RETRY_MICROSECONDS);
    }
    return rename(partial, blob) == 0 || fail(error, ERROR_INTERNAL, "cannot write %s: %s", blob, strerror(errno));
}

static bool fetch_file(const struct hub *hub, const struct hub_file *file, struct error *error) {
    if (!hub_path_is_safe(file->path))
        return fail(error, ERROR_INVALID, "the Hub lists a path that would leave the cache");
    if (file->id[0] == '*') // the Hub masks the hashes of a gated repository
        return fail(error, ERROR_INVALID, "it is gated; accept its terms, and give --hf-token or HF_TOKEN");
    if (!file->size || !(hub_is_hash(file->id, SHA256_DIGITS) || hub_is_hash(file->id, GIT_HASH_DIGITS)))
        return fail(error, ERROR_INVALID, "the Hub lists no valid size and hash for it");
    if (size_of(hub_cache_snapshot(&hub->cache, hub->commit, file)) == file->size)
        return true;
    int lock = hub_cache_lock(&hub->cache, file, hub->options->stop, error);
    if (lock < 0)
        return false;
    const char *blob = hub_cache_blob(&hub->cache, file);
    bool ok = (size_of(blob) == file->size || download_blob(hub, file, blob, error)) &&
              hub_cache_link(&hub->cache, hub->commit, file, error);
    close(lock);
    return ok;
}

static const char *fetch_latest(struct hub *hub, struct error *error) {
    struct hub_files files = {0}, parts = {0};
    bool ok = find_commit(hub, error) && list_files(hub, &files, error) && hub_choose(&files, hub->wish, &parts, error);
    const struct hub_file *projector = ok && hub->options->projector ? hub_choose_projector(&files) : NULL;
    if (projector)
        hub_files_add(&parts, *projector);
    for (size_t i = 0; ok && i < parts.count; i++)
        ok = fetch_file(hub, &parts.items[i], error) || fail_within(error, "%s", parts.items[i].path);
    ok = ok && hub_cache_set_latest(&hub->cache, hub->commit, error);
    const char *path = ok ? hub_cache_snapshot(&hub->cache, hub->commit, &parts.items[0]) : NULL;
    if (ok && projector)
        *hub->options->projector = hub_cache_snapshot(&hub->cache, hub->commit, projector);
    hub_files_free(&parts);
    hub_files_free(&files);
    return path;
}

static const char *fetch_or_find(struct hub *hub, struct error *error) {
    if (hub->access.offline) {
        const char *path = hub_cache_find(&hub->cache, hub->wish, hub->options->projector);
        if (!path)
            fail(error, ERROR_INVALID, "it is not in %s; start once without --offline or HF_HUB_OFFLINE",
                 hub->cache.folder);
        return path;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT); // safe beside other threads since libcurl 7.84
    const char *path = fetch_latest(hub, error);
    curl_global_cleanup();
    if (path || *hub->options->stop)
        return path;
    path = hub_cache_find(&hub->cache, hub->wish, hub->options->projector);
    if (path)
        log_line(LOG_WARNING, "using the downloaded copy of %s: %s", hub->repository, error->message);
    return path;
}

const char *hub_fetch(const struct hub_options *options, struct arena *arena, struct error *error) {
    struct hub hub = {.options = options, .arena = arena};
    bool ready = read_name(&hub, error) && hub_access_read(&hub.access, options, arena, error) &&
                 hub_cache_open(&hub.cache, hub.repository, arena, error);
    const char *path = ready ? fetch_or_find(&hub, error) : NULL;
    if (!path)
        fail_within(error, "-hf %s", options->repository);
    return path;
}
