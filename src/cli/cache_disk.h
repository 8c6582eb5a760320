// The disk cache and the shared one, as the command line sets them up.
#pragma once

#include "cli/settings.h"
#include "store/store.h"

// --cache-dir, or else the user's cache folder. NULL if there is none.
const char *cache_disk_folder(struct settings *settings, struct error *error);

// Checks --slot-save-path and --cache-url, and prepares the identity of the model that is about to be loaded.
struct identity *cache_disk_identity(struct settings *settings, struct error *error);

// Logs where prompts are stored. NULL if both are off; a disk cache that cannot be opened is, after a warning.
struct store *cache_disk_open(struct settings *settings, struct identity *identity, const struct engine *engine);

// Lets the store write until the process has been stopping for as long as it may. Accepts NULL.
void cache_disk_close(struct store *store, double stopping_since);
