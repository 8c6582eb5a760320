// Why a call failed. A function that can fail takes a `struct error *` last and returns false or NULL after filling it.
#pragma once

#include <stdbool.h>

enum error_kind {
    ERROR_NONE,
    ERROR_INVALID,     // the input is wrong; the message names the field, flag or file
    ERROR_UNSUPPORTED, // the input needs a feature that is off or missing
    ERROR_TOO_LONG,    // the prompt does not fit the context
    ERROR_UNAVAILABLE, // the server is loading or stopping
    ERROR_INTERNAL,    // our fault or the engine's
};

struct error {
    enum error_kind kind;
    char message[1024]; // one line of valid UTF-8
};

// Both return false, so that a caller can write `return fail(...)`.
bool fail(struct error *error, enum error_kind kind, const char *format, ...) __attribute__((format(printf, 3, 4)));

// Puts "CONTEXT: " before the message that is already there.
bool fail_within(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
