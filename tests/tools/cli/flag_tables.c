// Prints the generated part of docs/flags.md.
#include <stdio.h>

#include "cli/flags.h"

int main(void) {
    struct buffer tables = {0};
    flags_write_markdown(&tables);
    fputs(tables.data, stdout);
    buffer_free(&tables);
    return 0;
}
