// `reprise generate`: the man page and the shells' completions, from the tables of commands and flags.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define GENERATED_KINDS "man|bash|zsh|fish"

bool generate_command(char *const *arguments, struct error *error);

void flags_write_manual(struct buffer *out);
