#include "store/upkeep.h"

#include <errno.h>
#include <unistd.h>

#include "store/folder.h"

static bool is_missing(const char *path) {
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static bool finish(struct folder *folder, bool succeeded, struct error *error) {
    if (!succeeded)
        *error = folder->error;
    folder_free(folder);
    return succeeded;
}

bool upkeep_list(const char *path, void (*visit)(void *context, const struct model_usage *usage), void *context,
                 struct error *error) {
    struct folder folder;
    folder_init(&folder, path, NULL);
    if (!is_missing(folder.index_path) && index_refresh(&folder.index, false))
        index_usage(&folder.index, visit, context);
    const char *failure = folder.index.failure;
    return finish(&folder, !failure || fail(&folder.error, ERROR_INTERNAL, "%s: %s", folder.index_path, failure),
                  error);
}

static bool verify_record(struct folder *folder, const struct record *record, struct verdict *verdict) {
    struct contents contents;
    if (folder_read(folder, record, &contents, NULL)) {
        contents_release(&contents);
        verdict->intact++;
        verdict->bytes += record_footprint(record);
        return true;
    }
    if (!folder_lock(folder))
        return false;
    struct record current; // a server may have evicted it, or may still be writing it
    if (index_by_name(&folder->index, &record->name, &current) && !folder_has_file(folder, &current)) {
        folder_remove(folder, &current);
        verdict->damaged++;
    }
    return folder_unlock(folder);
}

bool upkeep_verify(const char *path, struct verdict *verdict, struct error *error) {
    *verdict = (struct verdict){0};
    struct folder folder;
    folder_init(&folder, path, NULL);
    if (is_missing(folder.path))
        return finish(&folder, true, error);
    if (index_refresh(&folder.index, false))
        index_check(&folder.index);
    verdict->index_damaged = folder.index.damaged;
    bool going = folder_lock(&folder);
    if (going && verdict->index_damaged)
        folder_clear(&folder);
    going = going && folder_unlock(&folder);
    for (struct record record = {0}; going && index_after(&folder.index, record.id, &record);)
        going = verify_record(&folder, &record, verdict);
    if (going && folder.index.failure)
        going = fail(&folder.error, ERROR_INTERNAL, "%s: %s", folder.index_path, folder.index.failure);
    return finish(&folder, going, error);
}

bool upkeep_clear(const char *path, struct error *error) {
    struct folder folder;
    folder_init(&folder, path, NULL);
    if (is_missing(folder.path))
        return finish(&folder, true, error);
    bool locked = folder_lock(&folder);
    if (locked)
        folder_clear(&folder);
    return finish(&folder, locked && folder_unlock(&folder), error);
}
