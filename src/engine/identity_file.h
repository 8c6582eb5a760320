// The digest of one file of a model, and its memo.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/error.h"

enum { FILE_DIGEST_BYTES = 16 };

// No write leaves all of these as they were.
struct file_stamp {
    int64_t device, inode, size;
    int64_t modified, changed; // nanoseconds
};

struct held_file {
    char *path;     // owned
    int descriptor; // owned; negative if it could not be opened
    struct file_stamp stamp;
};

struct held_file held_file_open(const char *path);
void held_file_close(struct held_file *file);

// Whether its path still leads to it, and it is as it was when opened.
bool held_file_is_current(const struct held_file *file);

bool held_file_digest(const struct held_file *file, const char *memo_folder, const atomic_bool *stop,
                      uint8_t digest[FILE_DIGEST_BYTES], struct error *error);
