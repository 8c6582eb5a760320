// Which Hub is asked, if any, and as whom: from the flags, and from what huggingface_hub reads too.
#pragma once

#include "cli/hub.h"

// Strings are in the arena.
struct hub_access {
    const char *endpoint; // ends in '/'
    const char *token;    // or NULL
    bool offline;
};

bool hub_access_read(struct hub_access *access, const struct hub_options *options, struct arena *arena,
                     struct error *error);
