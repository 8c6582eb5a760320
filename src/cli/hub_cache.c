// Links and references appear by rename, so another process never sees half of one.
#include "cli/hub_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena_printf.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"
#include "base/words.h"
#include "cli/hub.h"
#include "cli/text_file.h"

enum { LOCK_POLL_MICROSECONDS = 50000 }; // a blocking flock() would not notice a request to stop

const char *hub_find_place(const struct hub_place *places, size_t count, struct arena *arena) {
    const char *home = getenv("HOME");
    for (const struct hub_place *place = places; place < places + count; place++) {
        const char *start = getenv(place->variable);
        if (start && home && text_starts_with(text_of(start), TEXT("~/"))) // as huggingface_hub reads it
            start = arena_printf(arena, "%s%s", home, start + 1);
        if (start && *start)
            return arena_printf(arena, "%s%s", start, place->rest);
    }
    return NULL;
}

static const char *find_root(struct arena *arena, struct error *error) {
    static const struct hub_place places[] = {
        {"LLAMA_CACHE", ""},
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    const char *root = hub_find_place(places, COUNT_OF(places), arena);
    if (!root)
        fail(error, ERROR_INVALID, "there is no folder for downloads; set HOME or LLAMA_CACHE");
    return root;
}

bool hub_cache_open(struct hub_cache *cache, const char *repository, struct arena *arena, struct error *error) {
    const char *root = find_root(arena, error);
    if (!root)
        return false;
    int owner = (int)strcspn(repository, "/");
    const char *name = arena_printf(arena, "models--%.*s--%s", owner, repository, repository + owner + 1);
    *cache = (struct hub_cache){arena_printf(arena, "%s/%s", root, name),
                                arena_printf(arena, "%s/.locks/%s", root, name), arena};
    return true;
}

const char *hub_cache_blob(const struct hub_cache *cache, const struct hub_file *file) {
    return arena_printf(cache->arena, "%s/blobs/%s", cache->folder, file->id);
}

const char *hub_cache_snapshot(const struct hub_cache *cache, const char *commit, const struct hub_file *file) {
    return arena_printf(cache->arena, "%s/snapshots/%s/%s", cache->folder, commit, file->path);
}

// Sorted, without hidden ones. A folder that cannot be read has none.
static struct words names_in(const char *folder, struct arena *arena) {
    struct words names = {0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            words_add(&names, text_of(entries[i]->d_name), arena);
        free(entries[i]);
    }
    free((void *)entries);
    return names;
}

// The files of one snapshot whose blobs exist.
static struct hub_files list_snapshot(const struct hub_cache *cache, const char *commit) {
    struct hub_files files = {0};
    struct words folders = {0}; // to visit; each is empty or ends in '/'
    words_add(&folders, TEXT(""), cache->arena);
    for (int next = 0; next < folders.count; next++) {
        struct hub_file folder = {.path = folders.items[next]};
        struct words names = names_in(hub_cache_snapshot(cache, commit, &folder), cache->arena);
        for (int i = 0; i < names.count; i++) {
            struct hub_file file = {.path = arena_printf(cache->arena, "%s%s", folder.path, names.items[i])};
            const char *path = hub_cache_snapshot(cache, commit, &file);
            struct stat status;
            if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
                words_add(&folders, text_of(arena_printf(cache->arena, "%s/", file.path)), cache->arena);
            else if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
                hub_files_add(&files, file);
        }
    }
    return files;
}

// Or "" if none is recorded.
static const char *latest_commit(const struct hub_cache *cache) {
    struct error ignored;
    const char *text =
        text_file_read(arena_printf(cache->arena, "%s/refs/main", cache->folder), cache->arena, &ignored);
    return text ? arena_copy(cache->arena, text_trim(text_of(text))).data : "";
}

// The latest first. Older ones matter because a new commit's snapshot holds only what was asked for since.
static struct words list_commits(const struct hub_cache *cache) {
    struct words commits = names_in(arena_printf(cache->arena, "%s/snapshots", cache->folder), cache->arena);
    const char *latest = latest_commit(cache);
    for (int i = 0; i < commits.count; i++) {
        if (strcmp(commits.items[i], latest) == 0) {
            commits.items[i] = commits.items[0];
            commits.items[0] = latest;
        }
    }
    return commits;
}

const char *hub_cache_find(const struct hub_cache *cache, struct hub_wish wish, const char **projector) {
    struct words commits = list_commits(cache);
    const char *path = NULL;
    for (int i = 0; i < commits.count && !path; i++) {
        struct hub_files files = list_snapshot(cache, commits.items[i]), parts = {0};
        struct error ignored;
        if (hub_choose(&files, wish, &parts, &ignored))
            path = hub_cache_snapshot(cache, commits.items[i], &parts.items[0]);
        const struct hub_file *companion = path && projector ? hub_choose_projector(&files) : NULL;
        if (companion)
            *projector = hub_cache_snapshot(cache, commits.items[i], companion);
        hub_files_free(&parts);
        hub_files_free(&files);
    }
    return path;
}

static void list_repository(const char *repository, struct arena *arena, struct buffer *out) {
    struct hub_cache cache;
    struct error ignored;
    if (!hub_cache_open(&cache, repository, arena, &ignored))
        return;
    struct words commits = list_commits(&cache);
    for (int i = 0; i < commits.count; i++) {
        struct hub_files files = list_snapshot(&cache, commits.items[i]);
        for (size_t j = 0; j < files.count; j++) {
            const char *line = arena_printf(arena, "-hf %s -hff %s\n", repository, files.items[j].path);
            if (hub_is_model(files.items[j].path) && !strstr(buffer_text(out).data, line))
                buffer_append_string(out, line);
        }
        hub_files_free(&files);
    }
}

bool hub_list_cached(struct buffer *out, struct error *error) {
    struct arena arena = {0};
    const char *root = find_root(&arena, error);
    struct words names = root ? names_in(root, &arena) : (struct words){0};
    struct text prefix = TEXT("models--");
    for (int i = 0; i < names.count; i++) {
        if (!text_starts_with(text_of(names.items[i]), prefix))
            continue;
        const char *owner = names.items[i] + prefix.size, *gap = strstr(owner, "--");
        if (gap)
            list_repository(arena_printf(&arena, "%.*s/%s", (int)(gap - owner), owner, gap + 2), &arena, out);
    }
    arena_free(&arena);
    return root;
}

static bool cannot_write(const char *path, struct error *error) {
    return fail(error, ERROR_INTERNAL, "cannot write %s: %s", path, strerror(errno));
}

static bool make_parents(const char *path, struct error *error) {
    errno = path_make_folders(path, 0777);
    return !errno || cannot_write(path, error);
}

static bool wait_for_lock(int lock, const char *name, const atomic_bool *stop, struct error *error) {
    for (bool told = false; flock(lock, LOCK_EX | LOCK_NB) != 0; told = true) {
        if (errno != EWOULDBLOCK)
            return fail(error, ERROR_INTERNAL, "cannot lock the download of %s: %s", name, strerror(errno));
        if (*stop)
            return fail(error, ERROR_UNAVAILABLE, "stopped");
        if (!told)
            log_line(LOG_INFO, "waiting for another process that is downloading %s", name);
        usleep(LOCK_POLL_MICROSECONDS);
    }
    return true;
}

int hub_cache_lock(const struct hub_cache *cache, const struct hub_file *file, const atomic_bool *stop,
                   struct error *error) {
    const char *path = arena_printf(cache->arena, "%s/%s.lock", cache->locks, file->id);
    if (!make_parents(path, error) || !make_parents(hub_cache_blob(cache, file), error))
        return -1;
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        cannot_write(path, error);
        return -1;
    }
    if (wait_for_lock(lock, file->path, stop, error))
        return lock;
    close(lock);
    return -1;
}

// A free name from which to rename into place. It lies among the locks, where no reader of the cache looks.
static const char *scratch_name(const struct hub_cache *cache, struct error *error) {
    const char *path = arena_printf(cache->arena, "%s/%08lx%08lx.new", cache->locks, (unsigned long)getpid(),
                                    (unsigned long)(clock_now() * 1e6)); // containers share process ids
    return make_parents(path, error) ? path : NULL;
}

bool hub_cache_link(const struct hub_cache *cache, const char *commit, const struct hub_file *file,
                    struct error *error) {
    const char *target = arena_printf(cache->arena, "../../blobs/%s", file->id);
    for (const char *slash = file->path; (slash = strchr(slash + 1, '/'));)
        target = arena_printf(cache->arena, "../%s", target);
    const char *path = hub_cache_snapshot(cache, commit, file), *scratch = scratch_name(cache, error);
    return scratch && make_parents(path, error) &&
           ((symlink(target, scratch) == 0 && rename(scratch, path) == 0) || cannot_write(path, error));
}

bool hub_cache_set_latest(const struct hub_cache *cache, const char *commit, struct error *error) {
    if (strcmp(latest_commit(cache), commit) == 0)
        return true;
    const char *path = arena_printf(cache->arena, "%s/refs/main", cache->folder), *scratch = scratch_name(cache, error);
    if (!scratch || !make_parents(path, error))
        return false;
    FILE *file = fopen(scratch, "w");
    if (!file)
        return cannot_write(scratch, error);
    bool written = fputs(commit, file) >= 0;
    return (fclose(file) == 0 && written && rename(scratch, path) == 0) || cannot_write(path, error);
}
