#include "store/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/path.h"

// A folder of our own inside the user's, because whatever else lies in it is deleted.
#define SUBFOLDER "prompts.v1"
#define INDEX_FILE "index.db"
#define JOURNAL_FILE INDEX_FILE "-journal"

enum {
    LOCK_RETRY_MICROSECONDS = 1000,
    LOCK_TRIES = 30000,        // half a minute: the holder is stopped or hung
    INDEX_PATIENCE_MS = 500,   // readers hold the index for milliseconds
    JOURNAL_BYTES = 128 << 10, // kept free for a transaction, with a share of the capacity that covers long ones
    JOURNAL_SHARE = 256,
    FREE_SPACE_SHARE = 4, // the default capacity leaves three quarters to other uses
    SPARE_SHARE = 20,     // file systems slow down in their last twentieth
};

static const uint64_t GIB = 1 << 30;
static const uint64_t DEFAULT_CAPACITY_MAX = 100 * GIB; // twenty of the longest conversations
static const uint64_t DEFAULT_DAILY_BYTES = 100 * GIB;  // a third of what a 1 TB SSD is warranted for
static const uint64_t SPARE_MAX = 8 * GIB;
static const int64_t EXPIRY_MICROSECONDS = STORE_EXPIRY_DAYS * 86400LL * 1000000;

static char *joined(const char *parent, const char *name) {
    struct buffer path = {0};
    buffer_printf(&path, "%s/%s", parent, name);
    return path.data;
}

void folder_init(struct folder *folder, const char *parent, const atomic_bool *stop) {
    *folder = (struct folder){.path = joined(parent, SUBFOLDER), .descriptor = -1, .stop = stop, .untidy = true};
    folder->index_path = joined(folder->path, INDEX_FILE);
    folder->index = (struct index){.path = folder->index_path, .patience_ms = INDEX_PATIENCE_MS};
}

void folder_free(struct folder *folder) {
    index_close(&folder->index);
    free(folder->index_path);
    free(folder->path);
}

static bool stopped(const struct folder *folder) {
    return folder->stop && *folder->stop;
}

static bool fail_by_errno(struct folder *folder) {
    return fail(&folder->error, ERROR_INTERNAL, "%s: %s", folder->path, strerror(errno));
}

static bool refuse(struct folder *folder, const char *reason) {
    return fail(&folder->error, ERROR_UNAVAILABLE, "%s: %s", folder->path, reason);
}

bool folder_make(struct folder *folder) {
    struct stat status;
    errno = path_make_folders(folder->index_path, 0700);
    if (errno || lstat(folder->path, &status) != 0)
        return fail_by_errno(folder);
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return refuse(folder, "it is not a folder that this user owns");
    return !(status.st_mode & 077) || chmod(folder->path, status.st_mode & 0700) == 0 || fail_by_errno(folder);
}

void folder_choose_limits(struct folder *folder) {
    struct statvfs disk = {0};
    statvfs(folder->path, &disk);
    if (!folder->capacity) {
        index_refresh(&folder->index, false);
        uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize + index_totals(&folder->index, 0).bytes;
        folder->capacity = MIN(available / FREE_SPACE_SHARE, DEFAULT_CAPACITY_MAX) >> 20 << 20;
        index_close(&folder->index);
    }
    if (!folder->daily_bytes)
        folder->daily_bytes = DEFAULT_DAILY_BYTES;
    if (!folder->spare_bytes)
        folder->spare_bytes = MIN((uint64_t)disk.f_blocks * disk.f_frsize / SPARE_SHARE, SPARE_MAX);
}

struct file_path {
    char text[PATH_MAX];
};

static struct file_path path_of(const struct folder *folder, const struct record *record) {
    char hex[2 * NAME_BYTES + 1];
    OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, record->name.bytes, NAME_BYTES, '\0');
    struct file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder->path, hex);
    return path;
}

static bool is_known(struct folder *folder, const char *file) {
    struct name name;
    struct record record;
    size_t digits = strspn(file, "0123456789ABCDEF");
    if (digits != 2 * sizeof name.bytes || file[digits])
        return strcmp(file, INDEX_FILE) == 0 || strcmp(file, JOURNAL_FILE) == 0;
    OPENSSL_hexstr2buf_ex(name.bytes, NAME_BYTES, NULL, file, '\0');
    return index_by_name(&folder->index, &name, &record) || folder->index.failure;
}

static void remove_unknown_files(struct folder *folder) {
    DIR *listing = opendir(folder->path);
    if (!listing)
        return;
    index_begin(&folder->index);
    for (struct dirent *entry; !stopped(folder) && (entry = readdir(listing));)
        if (!is_known(folder, entry->d_name))
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
    index_recount(&folder->index);
    folder->untidy = !index_end(&folder->index) || stopped(folder);
}

void folder_clear(struct folder *folder) {
    index_close(&folder->index);
    unlinkat(folder->descriptor, JOURNAL_FILE, 0);
    unlinkat(folder->descriptor, INDEX_FILE, 0);
    if (index_refresh(&folder->index, true))
        remove_unknown_files(folder);
}

static void replace_if_damaged(struct folder *folder) {
    if (!folder->index.damaged)
        return;
    log_line(LOG_WARNING, "the index of the disk cache in %s is damaged, so the cache starts afresh", folder->path);
    folder->replacements++;
    folder_clear(folder);
}

bool folder_unlock(struct folder *folder) {
    bool sound = !folder->index.failure || refuse(folder, folder->index.failure);
    replace_if_damaged(folder);
    close(folder->descriptor);
    folder->descriptor = -1;
    return sound;
}

bool folder_lock(struct folder *folder) {
    if (!folder_make(folder))
        return false;
    int descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return fail_by_errno(folder);
    for (int tries = 0; flock(descriptor, LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || stopped(folder) || tries == LOCK_TRIES) {
            fail_by_errno(folder);
            close(descriptor);
            return false;
        }
        usleep(LOCK_RETRY_MICROSECONDS);
    }
    folder->descriptor = descriptor;
    ino_t known = folder->index.inode;
    struct stat status;
    folder->untidy |= stat(folder->index_path, &status) != 0 || status.st_size == 0 || status.st_ino != known;
    if (folder->untidy)
        index_close(&folder->index);
    if (index_refresh(&folder->index, true) && folder->untidy)
        remove_unknown_files(folder);
    replace_if_damaged(folder);
    return !folder->index.failure || folder_unlock(folder);
}

static void remove_one(struct folder *folder, const struct record *record) {
    if (unlink(path_of(folder, record).text) != 0)
        folder->untidy = true; // the index may have its name wrong
    index_remove(&folder->index, record->id);
}

void folder_remove(struct folder *folder, const struct record *record) {
    struct record current;
    if (!index_by_name(&folder->index, &record->name, &current)) // another server was quicker
        return;
    index_begin(&folder->index);
    for (struct record window; index_sole_window(&folder->index, current.id, folder->now, &window);)
        remove_one(folder, &window);
    remove_one(folder, &current);
    index_end(&folder->index);
}

// Evicts the stalest record if it was last used before `time`.
static bool evict(struct folder *folder, int64_t time) {
    struct record record, named;
    int64_t used;
    if (stopped(folder) || !index_stalest(&folder->index, folder->now, &record, &used) || used >= time)
        return false;
    if (!index_by_name(&folder->index, &record.name, &named))
        index_note_damage(&folder->index);
    folder_remove(folder, &record);
    return !folder->index.failure;
}

static bool make_room(struct folder *folder, uint64_t bytes) {
    bytes += JOURNAL_BYTES;
    do {
        struct stat listing;
        struct statvfs disk;
        if (fstat(folder->descriptor, &listing) != 0 || fstatvfs(folder->descriptor, &disk) != 0)
            return fail_by_errno(folder);
        uint64_t used = index_totals(&folder->index, folder->now).bytes + (uint64_t)listing.st_size;
        uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
        if (available + used < folder->spare_bytes + bytes) // giving up all that we have would not help
            return refuse(folder, "the disk is nearly full");
        if (used + bytes <= folder->capacity - folder->capacity / JOURNAL_SHARE &&
            available >= folder->spare_bytes + bytes)
            return true;
    } while (evict(folder, INT64_MAX));
    return refuse(folder, "there is no room for the conversation");
}

void folder_tidy(struct folder *folder) {
    while (evict(folder, folder->now - EXPIRY_MICROSECONDS))
        continue;
    while (index_totals(&folder->index, folder->now).bytes + JOURNAL_BYTES > folder->capacity &&
           evict(folder, INT64_MAX))
        continue;
}

static bool has_size_of(const struct stat *file, const struct record *record) {
    return S_ISREG(file->st_mode) && (uint64_t)file->st_size == record->bytes + RECORD_OVERHEAD;
}

static int open_to_read(const char *path) {
    return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

bool folder_has_file(const struct folder *folder, const struct record *record) {
    struct file_path path = path_of(folder, record);
    struct stat status;
    if (lstat(path.text, &status) == 0 && has_size_of(&status, record))
        return true;
    int descriptor = open_to_read(path.text);
    if (descriptor < 0)
        return false;
    bool present = flock(descriptor, LOCK_SH | LOCK_NB) != 0 ||
                   (fstat(descriptor, &status) == 0 && has_size_of(&status, record)); // it was finished meanwhile
    close(descriptor);
    return present;
}

// Enters the record in the index, and returns its empty file, locked.
static FILE *reserve(struct folder *folder, const struct block *block, struct record *record, const char *model) {
    uint64_t footprint = record_footprint(record);
    if (index_totals(&folder->index, folder->now).written_today + footprint > folder->daily_bytes) {
        refuse(folder, "the limit on a day's writing has been reached");
        return NULL;
    }
    if (!make_room(folder, footprint))
        return NULL;
    index_begin(&folder->index);
    index_add(&folder->index, block, record, model, folder->now);
    if (!index_end(&folder->index))
        return NULL;
    struct file_path path = path_of(folder, record);
    unlink(path.text);
    int descriptor = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0) {
        fail_by_errno(folder);
        index_remove(&folder->index, record->id);
        return NULL;
    }
    flock(descriptor, LOCK_EX | LOCK_NB);
    return alloc_required(fdopen(descriptor, "wb"));
}

static void cross_off(void *wanted, const struct record *record, const token_id *tokens) {
    (void)tokens;
    if (record->id == *(int64_t *)wanted)
        *(int64_t *)wanted = 0;
}

// A record that the index knows by name but not by its tokens could neither be loaded nor ever be written again.
static void check_findable(struct folder *folder, const struct block *block, const struct record *record) {
    int64_t wanted = record->id;
    index_match(&folder->index, block, cross_off, &wanted);
    if (wanted)
        index_note_damage(&folder->index);
}

bool folder_add(struct folder *folder, const struct block *block, struct record *record, const char *model,
                const struct text *parts, size_t count, size_t logits_bytes, _Atomic uint64_t *written) {
    if (!folder_lock(folder))
        return false;
    if (index_by_name(&folder->index, &record->name, record)) {
        check_findable(folder, block, record);
        return folder_unlock(folder);
    }
    FILE *file = reserve(folder, block, record, model);
    folder_unlock(folder);
    if (!file)
        return false;
    bool whole = record_write(file, record, parts, count, logits_bytes, folder->stop) || fail_by_errno(folder);
    fclose(file);
    if (whole) {
        *written += record->bytes + RECORD_OVERHEAD;
    } else if (folder_lock(folder)) {
        folder_remove(folder, record);
        folder_unlock(folder);
    }
    return whole;
}

bool folder_read(const struct folder *folder, const struct record *record, struct contents *contents,
                 const atomic_bool *stop) {
    struct file_path path = path_of(folder, record);
    int descriptor = open_to_read(path.text);
    if (descriptor < 0)
        return false;
#ifdef POSIX_FADV_WILLNEED // so that the disk reads on while we sum
    posix_fadvise(descriptor, 0, 0, POSIX_FADV_WILLNEED);
#endif
    FILE *file = alloc_required(fdopen(descriptor, "rb"));
    setvbuf(file, NULL, _IONBF, 0);
    struct stat status;
    bool whole = fstat(descriptor, &status) == 0 && has_size_of(&status, record);
    errno = 0;
    bool intact = whole && record_read(file, record, contents, stop);
    if (whole && !intact && errno != ENOMEM && !(stop && *stop)) {
        log_line(LOG_WARNING, "removing the damaged cache file %s", path.text);
        unlink(path.text);
    }
    fclose(file);
    return intact;
}
