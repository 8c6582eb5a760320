// One line for each call, to standard error and the log file. Safe from any thread once configured.
#pragma once

#include "base/error.h"

enum log_level { LOG_ERROR, LOG_WARNING, LOG_INFO, LOG_DEBUG };

// Call these two before any thread starts.
void log_set_level(enum log_level level);
bool log_open_file(const char *path, struct error *error);

bool log_enabled(enum log_level level);
void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

// On a terminal, a line that the next one of either kind overwrites. Elsewhere, nothing.
void log_progress(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_end_progress(void);
