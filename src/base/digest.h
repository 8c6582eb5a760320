// SHA-256 of files, and digests in hexadecimal.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum { SHA256_HEX_SIZE = 65 }; // 64 lower-case digits and a NUL

// Writes two lower-case digits for each of the first `size` bytes, at least one, and then a NUL.
void digest_to_hex(const uint8_t *digest, size_t size, char *hex);

// Gives up with ERROR_UNAVAILABLE once `stop`, which may be NULL, is true.
bool sha256_of_file(const char *path, const atomic_bool *stop, char hex[SHA256_HEX_SIZE], struct error *error);
