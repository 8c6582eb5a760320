// What the user asked of the engine. Strings are borrowed for the life of the process.
#pragma once

#include <stdbool.h>

struct engine_options {
    const char *model_path;
    bool own_kernels;  // on a CPU, run our kernels in place of the engine's
    bool whole_states; // cache whole states, as for a memory layout that we do not know
};
