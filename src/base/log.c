#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"

#define ERASE_LINE "\r\033[K"

enum {
    LINE_BYTES = 4096,
    PROGRESS_BYTES = 70, // a line that wraps cannot be erased
};

static enum log_level shown = LOG_INFO;
static FILE *file; // open until the process ends
static atomic_bool progress_shown;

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
    log_end_progress();
    (void)fprintf(stderr, "reprise: %s%s\n", labels[level], line);
    if (file) {
        (void)fprintf(file, "reprise: %s%s\n", labels[level], line);
        (void)fflush(file);
    }
}

void log_progress(const char *format, ...) {
    if (!log_enabled(LOG_INFO) || !isatty(STDERR_FILENO))
        return;
    char line[PROGRESS_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, ERASE_LINE "reprise: %s", line);
    progress_shown = true;
}

void log_end_progress(void) {
    if (atomic_exchange(&progress_shown, false))
        (void)fputs(ERASE_LINE, stderr);
}
