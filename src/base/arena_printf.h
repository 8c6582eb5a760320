// Formatted strings that an arena owns.
#pragma once

#include "base/arena.h"

const char *arena_printf(struct arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
