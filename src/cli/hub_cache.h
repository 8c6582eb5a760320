// One repository's folder in the Hub's cache layout:
//   models--OWNER--REPO/blobs/ID                whole and verified; blobs/ID.incomplete while it is downloaded
//   models--OWNER--REPO/snapshots/COMMIT/PATH   a relative link to a blob
//   models--OWNER--REPO/refs/main               the latest commit
//   .locks/models--OWNER--REPO/ID.lock          held with flock() by whoever downloads that blob
// Every string that is returned lies in the arena.
#pragma once

#include <stdatomic.h>

#include "cli/hub_files.h"

struct hub_cache {
    const char *folder, *locks;
    struct arena *arena; // borrowed
};

// Creates nothing. `repository` is a checked OWNER/REPO.
bool hub_cache_open(struct hub_cache *cache, const char *repository, struct arena *arena, struct error *error);

// The first part of a model that is there whole, from the latest commit if it has one; or NULL.
// `projector` may be NULL. It is set if that commit has one.
const char *hub_cache_find(const struct hub_cache *cache, struct hub_wish wish, const char **projector);

const char *hub_cache_blob(const struct hub_cache *cache, const struct hub_file *file);
const char *hub_cache_snapshot(const struct hub_cache *cache, const char *commit, const struct hub_file *file);

// Waits for the right to write the file's blob, and makes its folder. Returns a descriptor to close, or -1.
int hub_cache_lock(const struct hub_cache *cache, const struct hub_file *file, const atomic_bool *stop,
                   struct error *error);
bool hub_cache_link(const struct hub_cache *cache, const char *commit, const struct hub_file *file,
                    struct error *error);
bool hub_cache_set_latest(const struct hub_cache *cache, const char *commit, struct error *error);

// A path that starts with the value of an environment variable.
struct hub_place {
    const char *variable, *rest;
};

// The first whose variable is set, in `arena`; or NULL.
const char *hub_find_place(const struct hub_place *places, size_t count, struct arena *arena);
