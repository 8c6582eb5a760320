#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

enum { LINE_BYTES = 4096 };

static enum log_level shown = LOG_INFO;
static FILE *file; // open until the process ends

void log_set_level(enum log_level level) {
    shown = level;
}

bool log_open_file(const char *path, struct error *error) {
    file = fopen(path, "ae");
    return file || fail(error, ERROR_INVALID, "cannot write the log to %s: %s", path, strerror(errno));
}

bool log_enabled(enum log_level level) {
    return level <= shown;
}

void log_line(enum log_level level, const char *format, ...) {
    static const char *const labels[] = {"error: ", "warning: ", "", ""};
    if (!log_enabled(level))
        return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    utf8_make_printable(line);
    (void)fprintf(stderr, "reprise: %s%s\n", labels[level], line);
    if (file) {
        (void)fprintf(file, "reprise: %s%s\n", labels[level], line);
        (void)fflush(file);
    }
}
