#pragma once

#include <sys/types.h>

// Makes each missing folder that `path` names before a slash. Returns 0, or the errno of the one that failed.
int path_make_folders(const char *path, mode_t mode);
