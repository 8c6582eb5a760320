#include "simulation/faulty_disk.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "simulation/random.h"

void disk_limit_files(uint64_t bytes) {
    struct rlimit limit;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void spoil_contents(const char *path, uint64_t *random) {
    int file = open(path, O_RDWR);
    off_t at = random_below(random, MAX(1, (int)lseek(file, 0, SEEK_END)));
    uint8_t byte;
    bool flips = one_in(random, 2) && pread(file, &byte, 1, at) == 1;
    if (flips ? pwrite(file, &(uint8_t){byte ^ 4}, 1, at) != 1 : ftruncate(file, at) != 0)
        abort();
    close(file);
}

void disk_spoil_record(const char *folder, uint64_t *random) {
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/*/[0-9A-F][0-9A-F][0-9A-F]*", folder);
    glob_t records;
    if (glob(pattern, 0, NULL, &records) != 0)
        return;
    const char *path = records.gl_pathv[random_below(random, (int)records.gl_pathc)];
    const char *other = records.gl_pathv[random_below(random, (int)records.gl_pathc)];
    if (one_in(random, 2))
        spoil_contents(path, random);
    else if (one_in(random, 2) ? unlink(path) != 0 : rename(other, path) != 0)
        abort();
    globfree(&records);
}
