// Picks the command, and turns its failure into one line and an exit status.
#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/serve.h"

static bool run(char *const *arguments, struct error *error) {
    const char *first = arguments[0];
    if (!first || first[0] == '-') // a llama-server command line names no command
        return serve_command(arguments, error);
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(first, command->name) == 0)
            return command->run(arguments + 1, error);
    return fail(error, ERROR_INVALID, "unknown command '%s'; name a model with -m or -hf, or see --help", first);
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); // a log or a slot file that meets the limit on file sizes is then only a failed write
    struct error error = {0};
    if (run(argv + (argc > 0), &error))
        return 0;
    log_line(LOG_ERROR, "%s", error.message);
    return 1;
}
