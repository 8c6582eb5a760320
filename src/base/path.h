#pragma once

#include <sys/types.h>

// Makes each missing folder that `path` names before a slash. Returns 0, or the errno of the one that failed.
int path_make_folders(const char *path, mode_t mode);

// Removes the folder and all that is in it, following no link. Returns 0, or the errno of the first failure.
int path_remove_folder(const char *path);
