#include "base/path.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

enum { OPEN_FOLDERS = 8 }; // at once; a deeper tree is only slower to walk

int path_make_folders(const char *path, mode_t mode) {
    char *folder = alloc_string(path);
    int failure = 0;
    for (char *slash = folder; !failure && *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        failure = mkdir(folder, mode) == 0 || errno == EEXIST ? 0 : errno;
    }
    free(folder);
    return failure;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

int path_remove_folder(const char *path) {
    return nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 ? 0 : errno;
}
