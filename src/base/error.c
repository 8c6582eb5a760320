#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

bool fail(struct error *error, enum error_kind kind, const char *format, ...) {
    char message[sizeof error->message]; // apart, because an argument may be the old message
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    utf8_make_printable(message);
    memcpy(error->message, message, strlen(message) + 1);
    error->kind = kind;
    return false;
}

bool fail_within(struct error *error, const char *format, ...) {
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    return fail(error, error->kind, "%s: %s", context, error->message);
}
