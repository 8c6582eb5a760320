// SHA-256 of files.
#pragma once

#include <stdatomic.h>

#include "base/error.h"

enum { SHA256_HEX_SIZE = 65 }; // 64 lower-case digits and a NUL

// Gives up with ERROR_UNAVAILABLE once `stop`, which may be NULL, is true.
bool sha256_of_file(const char *path, const atomic_bool *stop, char hex[SHA256_HEX_SIZE], struct error *error);
