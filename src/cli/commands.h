// The one table of subcommands. Dispatch, --help, the man page and the completions all come from it.
#pragma once

#include "base/error.h"

#define MODEL_USAGE "-m FILE | -hf OWNER/REPO[:QUANT] [FLAGS]"

struct command {
    const char *name;
    const char *actions; // the words that may come next, separated by '|'; or NULL
    const char *usage;   // what follows the name and the action
    const char *help;
    // `arguments` follow the name and end with NULL.
    bool (*run)(char *const *arguments, struct error *error);
};

extern const struct command commands[]; // ends with a zeroed one
