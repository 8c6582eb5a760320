// The shared cache as the command line and the environment name it.
#pragma once

#include "base/arena.h"
#include "store/store.h"

// Reads --cache-url, and checks REPRISE_CACHE_SECRET, which may be NULL. The options' strings are the arena's, or the
// secret. No message repeats any part of either.
bool cache_url_read(const char *url, const char *secret, struct arena *arena, struct shared_options *options,
                    struct error *error);
