#include "cli/commands.h"

#include <stddef.h>

#include "cli/bench.h"
#include "cli/cache_command.h"
#include "cli/generate.h"
#include "cli/serve.h"
#include "cli/verify.h"

const struct command commands[] = {
    {"serve", NULL, MODEL_USAGE, "Serve a model. This is the default, so the word may be left out.", serve_command},
    {"verify", NULL, MODEL_USAGE, "Prove that the cache restores this model rightly on this machine.", verify_command},
    {"bench", NULL, MODEL_USAGE, "Time the first token of this model with and without the cache.", bench_command},
    {"cache", "list|verify|clear", "[--cache-dir FOLDER]", "Show, check or empty the disk cache.", cache_command},
    {"generate", GENERATED_KINDS, "", "Print the man page, or a shell's completion script.", generate_command},
    {0},
};
