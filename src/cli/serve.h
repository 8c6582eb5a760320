// The default command: run the server until it is told to stop.
#pragma once

#include "base/error.h"

// `arguments` follow the program's name and end with NULL. Being stopped by a signal is a success.
bool serve_command(char *const *arguments, struct error *error);
