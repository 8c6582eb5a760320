// A model, loaded as the flags say, for every command that runs one.
#pragma once

#include "cli/settings.h"

// All owned; NULL until loaded.
struct parts {
    struct model *model;
    struct chat *chat;
    struct engine *engine;
    struct projector *projector; // NULL too if there is none
    struct identity *identity;
};

// Sets up signals, the log and the backends, and logs the parser's `notices`. It must come before any thread starts.
// Afterwards the settings' `engine.stop` says whether a signal has come.
bool parts_prepare(struct settings *settings, struct buffer *notices, struct error *error);

// Downloads the model if need be, and loads it. The parts must be freed even if it fails.
bool parts_load(struct parts *parts, struct settings *settings, struct error *error);
void parts_free(struct parts *parts);

// --cache-ram in bytes. Its default depends on the free memory, so ask after loading.
size_t parts_cache_budget(int mib);
