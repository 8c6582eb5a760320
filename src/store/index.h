// The SQLite index of a folder's records. It is only a guide: what it says is checked against names and checksums.
// One thread uses a connection at a time. After a failure, calls do nothing until index_refresh.
#pragma once

#include <sys/types.h>

#include "store/record.h"

enum { INDEX_STATEMENTS = 32 }; // more than index.c has

// With only `path` and `patience_ms` set, it is a closed connection.
struct index {
    const char *path; // borrowed
    int patience_ms;  // with another connection's lock
    struct sqlite3 *db;
    ino_t inode;
    struct {
        const char *sql;
        struct sqlite3_stmt *prepared;
    } statements[INDEX_STATEMENTS];
    const char *failure; // or NULL
    bool damaged;        // the failure will not pass
};

struct index_totals {
    uint64_t bytes;         // that records and the index take on the disk
    uint64_t written_today; // for the `day` that was asked about
};

struct model_usage {
    const char *model;
    int64_t records, checkpoints, rows, bytes, used;
};

// Connects to the file that is at the path now. With `create`, a missing or empty file becomes an empty index.
bool index_refresh(struct index *index, bool create);
void index_close(struct index *index);
void index_note_damage(struct index *index);

// index_end commits, or rolls back after a failure.
void index_begin(struct index *index);
bool index_end(struct index *index);

// Visits the records whose first token belongs to this very sequence. `tokens` are as record_name wants them.
void index_match(struct index *index, const struct block *block,
                 void (*visit)(void *context, const struct record *record, const token_id *tokens), void *context);

// These return false if there is no such record.
bool index_by_name(struct index *index, const struct name *name, struct record *record);
bool index_after(struct index *index, int64_t id, struct record *record);

// The next to evict, of those not used at `spared`. Nothing comes before a record that needs it.
bool index_stalest(struct index *index, int64_t spared, struct record *record, int64_t *used);

// A window record that only this checkpoint needs, and that was not used at `spared`.
bool index_sole_window(struct index *index, int64_t checkpoint, int64_t spared, struct record *record);

// Sets the record's id. Times are microseconds since 1970.
void index_add(struct index *index, const struct block *block, struct record *record, const char *model, int64_t now);
void index_remove(struct index *index, int64_t id);
void index_touch(struct index *index, int64_t id, int64_t now);
void index_link(struct index *index, int64_t checkpoint, int64_t window);

struct index_totals index_totals(struct index *index, int64_t now);
void index_recount(struct index *index);

// Both read the whole index.
void index_usage(struct index *index, void (*visit)(void *context, const struct model_usage *usage), void *context);
void index_check(struct index *index);

// What a record takes on the disk, in whole pages.
uint64_t record_footprint(const struct record *record);
