#include "base/arena_printf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"

const char *arena_printf(struct arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    size_t size = (size_t)MAX(length, 0) + 1;
    char *string = arena_alloc(arena, size);
    va_start(arguments, format);
    (void)vsnprintf(string, size, format, arguments);
    va_end(arguments);
    return string;
}
