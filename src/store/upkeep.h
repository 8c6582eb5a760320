// What `reprise cache` does to a folder, which servers may be using meanwhile. A folder that is missing is an empty
// one.
#pragma once

#include "store/index.h"

struct verdict {
    int64_t intact, damaged; // records
    uint64_t bytes;          // of the intact ones
    bool index_damaged;
};

// Visits each model, the latest used first.
bool upkeep_list(const char *path, void (*visit)(void *context, const struct model_usage *usage), void *context,
                 struct error *error);

// Reads every record, and removes what is damaged or unknown.
bool upkeep_verify(const char *path, struct verdict *verdict, struct error *error);
bool upkeep_clear(const char *path, struct error *error);
