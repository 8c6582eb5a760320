#include "cli/commands.h"

#include <stddef.h>

#include "cli/cache_disk.h"
#include "cli/generate.h"
#include "cli/serve.h"

#define MODEL_USAGE "-m FILE | -hf OWNER/REPO[:QUANT] [FLAGS]"

const struct command commands[] = {
    {"serve", NULL, MODEL_USAGE, "Serve a model. This is the default, so the word may be left out.", serve_command},
    {"cache", "list|verify|clear", "[--cache-dir FOLDER]", "Show, check or empty the disk cache.", cache_command},
    {"generate", GENERATED_KINDS, "", "Print the man page, or a shell's completion script.", generate_command},
    {0},
};
