#include "base/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"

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
