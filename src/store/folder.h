// The disk tier's folder: one file for each record, and their index, within the limits. Servers may share it.
//
// Every change happens under a lock on the folder. A record enters the index before its file is made and leaves it
// after, so the index never counts too little, wherever a process dies. The file is filled outside that lock, under a
// lock of its own, which tells an unfinished file from a cut one. One thread uses a `struct folder`.
#pragma once

#include "store/index.h"
#include "store/record_file.h"

struct folder {
    char *path, *index_path; // owned
    struct index index;
    int descriptor; // while it is locked
    uint64_t capacity, daily_bytes, spare_bytes;
    const atomic_bool *stop; // or NULL
    int64_t now;             // in microseconds; what was used at this very time is not evicted
    bool untidy;             // it may hold files that the index does not know
    int replacements;        // of a damaged index
    struct error error;      // why the latest call failed
};

// Touches no file, and sets no limits. `parent` is the folder that the user named.
void folder_init(struct folder *folder, const char *parent, const atomic_bool *stop);
void folder_free(struct folder *folder);

// Makes the folder if it is missing, and keeps others out of it.
bool folder_make(struct folder *folder);

// Fills in the limits that are 0, from the size of the disk.
void folder_choose_limits(struct folder *folder);

// Locking also replaces a folder or an index that is missing or damaged. Unlocking reports a failure of the index.
bool folder_lock(struct folder *folder);
bool folder_unlock(struct folder *folder);

// These need the lock.
void folder_tidy(struct folder *folder); // removes what is unknown, expired or beyond the limits
void folder_clear(struct folder *folder);
void folder_remove(struct folder *folder, const struct record *record);
bool folder_has_file(const struct folder *folder, const struct record *record); // whole, or being written

// Takes the lock itself. Sets the record's id, and adds to `written` unless another server has just stored it.
bool folder_add(struct folder *folder, const struct block *block, struct record *record, const char *model,
                const struct text *parts, size_t count, size_t logits_bytes, _Atomic uint64_t *written);

// Safe from any thread, without the lock. It deletes a file of the right size and the wrong contents.
bool folder_read(const struct folder *folder, const struct record *record, struct contents *contents,
                 const atomic_bool *stop);
