// The process-wide side of libllama: its identity, its backends and its log.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Checks that libllama is the one built against, routes its log to ours and loads the backends of its own folder.
// It changes the environment, so call it before any thread starts. Later calls do nothing.
bool backend_start(struct error *error);

// The path of the engine's libllama-common, or NULL if it has none. It needs backend_start.
const char *backend_common_library(void);

// The engine's version and origin, as built against.
const char *backend_version(void);

// Appends a line for each device that --device accepts.
void backend_list_devices(struct buffer *out);

// libllama reports causes only to its log. Forget them before a call; after it fails, backend_fail() fills `error`
// with "WHAT: the first error logged since" and returns false. Both concern the calling thread.
void backend_forget_errors(void);
bool backend_fail(struct error *error, enum error_kind kind, const char *what);
