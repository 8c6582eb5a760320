#include "engine/identity_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

enum {
    CHUNK_BYTES = 256 << 10, // still in the processor's cache when it is summed
    SETTLED_SECONDS = 2,     // the coarsest file times; a write within one tick of the last would leave no trace
};

static const int64_t NANOSECONDS = 1000000000;

struct memo {
    struct file_stamp stamp;
    uint8_t digest[FILE_DIGEST_BYTES];
    uint64_t checksum; // of the rest
};

static struct file_stamp stamp_of(const struct stat *status) {
    return (struct file_stamp){(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                               status->st_mtim.tv_sec * NANOSECONDS + status->st_mtim.tv_nsec,
                               status->st_ctim.tv_sec * NANOSECONDS + status->st_ctim.tv_nsec};
}

static bool stamp_equal(struct file_stamp a, struct file_stamp b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

static struct file_stamp present_stamp(const struct held_file *file) {
    struct stat status = {0};
    fstat(file->descriptor, &status);
    return stamp_of(&status);
}

struct held_file held_file_open(const char *path) {
    struct held_file file = {alloc_string(path), open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), {0}};
    if (file.descriptor >= 0)
        file.stamp = present_stamp(&file);
    return file;
}

void held_file_close(struct held_file *file) {
    if (file->descriptor >= 0)
        close(file->descriptor);
    free(file->path);
}

bool held_file_is_current(const struct held_file *file) {
    struct stat status;
    return stat(file->path, &status) == 0 && stamp_equal(stamp_of(&status), file->stamp);
}

static uint64_t checksum_of(const struct memo *memo) {
    return XXH3_64bits(memo, offsetof(struct memo, checksum));
}

static bool recall(const char *path, struct memo *memo) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct memo found;
    bool valid = read(descriptor, &found, sizeof found) == sizeof found && found.checksum == checksum_of(&found) &&
                 stamp_equal(found.stamp, memo->stamp);
    close(descriptor);
    if (valid)
        *memo = found;
    return valid;
}

static void remember(const char *path, struct memo *memo) {
    memo->checksum = checksum_of(memo);
    path_make_folders(path, 0700);
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return;
    if (write(descriptor, memo, sizeof *memo) != sizeof *memo)
        unlink(path);
    close(descriptor);
}

// XXH3 and not SHA-256, which would take minutes over a large model. A model's file is trusted in any case.
static bool sum(const struct held_file *file, const atomic_bool *stop, uint8_t digest[FILE_DIGEST_BYTES],
                struct error *error) {
    log_line(LOG_DEBUG, "hashing %s", file->path);
    XXH3_state_t *state = alloc_required(XXH3_createState());
    XXH3_128bits_reset(state);
    char *chunk = alloc_zeroed(CHUNK_BYTES, 1);
    ssize_t size = 0;
    for (off_t at = 0; !(stop && *stop) && (size = pread(file->descriptor, chunk, CHUNK_BYTES, at)) > 0; at += size)
        XXH3_128bits_update(state, chunk, (size_t)size);
    bool whole = stop && *stop ? fail(error, ERROR_UNAVAILABLE, "stopped")
                               : size == 0 || fail(error, ERROR_INTERNAL, "%s: %s", file->path, strerror(errno));
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state));
    memcpy(digest, canonical.digest, FILE_DIGEST_BYTES);
    free(chunk);
    XXH3_freeState(state);
    return whole;
}

bool held_file_digest(const struct held_file *file, const char *memo_folder, const atomic_bool *stop,
                      uint8_t digest[FILE_DIGEST_BYTES], struct error *error) {
    char path[PATH_MAX] = "";
    if (memo_folder)
        snprintf(path, sizeof path, "%s/%" PRIx64 "-%" PRIx64, memo_folder, file->stamp.device, file->stamp.inode);
    struct memo memo = {.stamp = file->stamp};
    if (!memo_folder || !recall(path, &memo)) {
        bool settled = time(NULL) - file->stamp.changed / NANOSECONDS > SETTLED_SECONDS;
        if (!sum(file, stop, memo.digest, error))
            return false;
        struct file_stamp after = present_stamp(file);
        if (after.size != file->stamp.size || after.modified != file->stamp.modified)
            return fail(error, ERROR_INTERNAL, "%s has changed since it was loaded", file->path);
        if (memo_folder && settled && stamp_equal(after, file->stamp))
            remember(path, &memo);
    }
    memcpy(digest, memo.digest, FILE_DIGEST_BYTES);
    return true;
}
