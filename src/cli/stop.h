// SIGINT and SIGTERM as a request to stop, which long work polls and the idle main thread waits for.
#pragma once

#include <stdatomic.h>

#include "base/error.h"

// Installs the handlers, and returns the flag that they set. A second Ctrl-C ends the process at once.
const atomic_bool *stop_on_signals(struct error *error);
void stop_wait(void);
