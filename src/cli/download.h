// HTTP downloads on libcurl. The token goes only to the host, port and scheme of the address asked for, never to one
// that it redirects to.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

struct download {
    const char *url;
    const char *token; // or NULL
    const atomic_bool *stop;
};

// Both fail with ERROR_UNAVAILABLE if trying again may help.

// Appends a small reply to `body`, and the address of the next page, if it names one, to `next`.
bool download_page(const struct download *download, struct buffer *body, struct buffer *next, struct error *error);

// Makes the file at `path` `size` bytes long, keeping what it holds if the server can resume. Shows progress.
bool download_file(const struct download *download, const char *path, uint64_t size, struct error *error);
