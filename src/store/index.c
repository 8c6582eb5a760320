// It uses a rollback journal and not a write-ahead log, whose mapped file would kill the process if it were cut.
// Nothing is synced: an index that a power cut has damaged is replaced.
#include "store/index.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "store/record_file.h"

enum {
    PAGE_BYTES = 4096, // of SQLite, and of the usual file systems
    ANCHOR_BYTES = 8,  // of a block's link; enough to look it up by, since names are checked
    LEAD_MAX = ANCHOR_BYTES + BLOCK_TOKENS * sizeof(token_id),
    RETRY_MICROSECONDS = 250, // about one commit
};

static const int64_t DAY_MICROSECONDS = 86400LL * 1000000;

// `uses` is apart from `records` because a long conversation updates hundreds of its rows at each turn.
static const char SCHEMA[] =
    "PRAGMA page_size = 4096; PRAGMA auto_vacuum = FULL; BEGIN;"
    "CREATE TABLE records(id INTEGER PRIMARY KEY AUTOINCREMENT, kind, first, end, name UNIQUE, bytes, footprint,"
    " model, lead, tokens);"
    "CREATE INDEX by_lead ON records(lead);"
    "CREATE TABLE uses(id INTEGER PRIMARY KEY, used, depth);"
    "CREATE INDEX by_use ON uses(used, depth DESC);"
    "CREATE TABLE needs(checkpoint INTEGER, part INTEGER, PRIMARY KEY(checkpoint, part)) WITHOUT ROWID;"
    "CREATE INDEX by_part ON needs(part);"
    "CREATE TABLE totals(footprint, day, written);"
    "INSERT INTO totals VALUES(0, 0, 0);"
    "CREATE TRIGGER removal AFTER DELETE ON records BEGIN"
    " UPDATE totals SET footprint = footprint - old.footprint;"
    " DELETE FROM uses WHERE id = old.id;"
    " DELETE FROM needs WHERE checkpoint = old.id OR part = old.id;"
    " END; COMMIT";

#define RECORD_COLUMNS "records.id, kind, first, end, name, bytes"
enum { AFTER_RECORD = 6 };

// The numbers to bind to ?1, ?2 and so on.
#define NUMBERS(...) (const int64_t[]){__VA_ARGS__}, (int)COUNT_OF(((const int64_t[]){__VA_ARGS__}))
#define NO_NUMBERS NULL, 0

static bool check(struct index *index, int code) {
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE || index->failure)
        return !index->failure;
    index->failure = sqlite3_errstr(code);
    index->damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR ||
                     code == SQLITE_CONSTRAINT || code == SQLITE_MISMATCH || code == SQLITE_TOOBIG ||
                     (code == SQLITE_READONLY && sqlite3_db_readonly(index->db, "main") == 0 &&
                      sqlite3_extended_errcode(index->db) == SQLITE_READONLY); // by a flag in its header
    return false;
}

void index_note_damage(struct index *index) {
    check(index, SQLITE_CORRUPT);
}

// NULL after a failure, which sqlite3_reset and our own calls accept. `sql` is a literal, known by its address.
static sqlite3_stmt *query(struct index *index, const char *sql, const int64_t *numbers, int count) {
    if (index->failure)
        return NULL;
    size_t at = 0;
    while (index->statements[at].sql && index->statements[at].sql != sql)
        at++;
    assert(at + 1 < INDEX_STATEMENTS);
    sqlite3_stmt **statement = &index->statements[at].prepared;
    if (!*statement && !check(index, sqlite3_prepare_v2(index->db, sql, -1, statement, NULL)))
        return NULL;
    index->statements[at].sql = sql;
    for (int i = 0; i < count; i++)
        sqlite3_bind_int64(*statement, i + 1, numbers[i]);
    return *statement;
}

static void bind_bytes(sqlite3_stmt *statement, int number, const void *data, size_t size) {
    if (statement)
        sqlite3_bind_blob(statement, number, data, (int)size, SQLITE_STATIC);
}

// Whether there is another row. If so, the caller steps on or resets the statement.
static bool step(struct index *index, sqlite3_stmt *statement) {
    int code = index->failure ? SQLITE_DONE : sqlite3_step(statement);
    check(index, code);
    if (code != SQLITE_ROW)
        sqlite3_reset(statement);
    return code == SQLITE_ROW;
}

// The first column of the first row, or 0.
static int64_t run(struct index *index, sqlite3_stmt *statement) {
    int64_t value = step(index, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return value;
}

static int wait_for_lock(void *context, int tries) {
    usleep(RETRY_MICROSECONDS);
    return tries < ((const struct index *)context)->patience_ms * 1000 / RETRY_MICROSECONDS;
}

void index_close(struct index *index) {
    for (size_t i = 0; i < INDEX_STATEMENTS; i++)
        sqlite3_finalize(index->statements[i].prepared);
    sqlite3_close(index->db);
    *index = (struct index){.path = index->path, .patience_ms = index->patience_ms};
}

bool index_refresh(struct index *index, bool create) {
    struct stat file;
    if (index->db && !index->failure && stat(index->path, &file) == 0 && file.st_ino == index->inode)
        return true;
    index_close(index);
    int made = create ? open(index->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (made >= 0) // SQLite would let others read it
        close(made);
    if (stat(index->path, &file) != 0 || (file.st_size == 0 && !create))
        return check(index, SQLITE_CANTOPEN);
    index->inode = file.st_ino;
    if (!check(index, sqlite3_open_v2(index->path, &index->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)))
        return false;
    sqlite3_busy_handler(index->db, wait_for_lock, index);
    check(index, sqlite3_exec(index->db, "PRAGMA synchronous = OFF; PRAGMA secure_delete = ON", NULL, NULL, NULL));
    if (create && !run(index, query(index, "SELECT count(*) FROM sqlite_master", NO_NUMBERS)) && !index->failure)
        check(index, sqlite3_exec(index->db, SCHEMA, NULL, NULL, NULL));
    return !index->failure;
}

void index_begin(struct index *index) {
    run(index, query(index, "BEGIN", NO_NUMBERS));
}

bool index_end(struct index *index) {
    run(index, query(index, "COMMIT", NO_NUMBERS));
    if (index->failure && index->db)
        sqlite3_exec(index->db, "ROLLBACK", NULL, NULL, NULL);
    return !index->failure;
}

// Reads RECORD_COLUMNS from the next row.
static bool step_record(struct index *index, sqlite3_stmt *statement, struct record *record) {
    if (!step(index, statement))
        return false;
    int kind = sqlite3_column_int(statement, 1);
    *record = (struct record){
        .id = sqlite3_column_int64(statement, 0),
        .kind = (enum record_kind)kind,
        .first = sqlite3_column_int(statement, 2),
        .end = sqlite3_column_int(statement, 3),
        .bytes = (uint64_t)sqlite3_column_int64(statement, 5),
    };
    const void *name = sqlite3_column_blob(statement, 4);
    if (kind < 0 || kind >= RECORD_KINDS || record->first < 0 || record->end <= record->first ||
        (record->end - 1) / BLOCK_TOKENS != record->first / BLOCK_TOKENS || record->bytes > INT64_MAX ||
        sqlite3_column_bytes(statement, 4) != NAME_BYTES) {
        index_note_damage(index);
        sqlite3_reset(statement);
        return false;
    }
    memcpy(record->name.bytes, name, NAME_BYTES);
    return true;
}

static bool one_record(struct index *index, sqlite3_stmt *statement, struct record *record) {
    bool found = step_record(index, statement, record);
    sqlite3_reset(statement);
    return found;
}

// A record's lead is its block's anchor and tokens, up to and including its own first. Returns the size.
static size_t make_lead(const struct block *block, int count, uint8_t lead[LEAD_MAX]) {
    memcpy(lead, block->link.bytes, ANCHOR_BYTES);
    memcpy(lead + ANCHOR_BYTES, block->tokens, (size_t)count * sizeof(token_id));
    return ANCHOR_BYTES + (size_t)count * sizeof(token_id);
}

// The leads that are prefixes of the block sort just below it, between those of other sequences. Each of those that is
// met shortens the probe, so the cost does not grow with the number of sequences that part inside the block.
void index_match(struct index *index, const struct block *block,
                 void (*visit)(void *context, const struct record *record, const token_id *tokens), void *context) {
    uint8_t probe[LEAD_MAX];
    for (size_t size = make_lead(block, block->count, probe), next; size > ANCHOR_BYTES; size = next) {
        sqlite3_stmt *statement = query(index,
                                        "SELECT " RECORD_COLUMNS ", lead, tokens FROM records"
                                        " WHERE lead > ?1 AND lead <= ?2 ORDER BY lead DESC",
                                        NO_NUMBERS);
        bind_bytes(statement, 1, probe, ANCHOR_BYTES);
        bind_bytes(statement, 2, probe, size);
        next = 0;
        for (struct record record; step_record(index, statement, &record);) {
            const uint8_t *lead = sqlite3_column_blob(statement, AFTER_RECORD);
            size_t lead_size = (size_t)sqlite3_column_bytes(statement, AFTER_RECORD);
            size_t common =
                text_common((struct text){(const char *)lead, lead_size}, (struct text){(const char *)probe, size});
            if (common < lead_size) {
                next = MIN(common, size - 1);
                break;
            }
            token_id tokens[BLOCK_TOKENS];
            const void *stored = sqlite3_column_blob(statement, AFTER_RECORD + 1);
            size_t stored_size = (size_t)sqlite3_column_bytes(statement, AFTER_RECORD + 1);
            if (record.first / BLOCK_TOKENS != block->first / BLOCK_TOKENS ||
                stored_size != (size_t)(record.end - block->first) * sizeof(token_id)) {
                index_note_damage(index);
                break;
            }
            memcpy(tokens, stored, stored_size);
            visit(context, &record, tokens);
        }
        sqlite3_reset(statement);
    }
}

bool index_by_name(struct index *index, const struct name *name, struct record *record) {
    sqlite3_stmt *statement = query(index, "SELECT " RECORD_COLUMNS " FROM records WHERE name = ?1", NO_NUMBERS);
    bind_bytes(statement, 1, name->bytes, NAME_BYTES);
    return one_record(index, statement, record);
}

bool index_after(struct index *index, int64_t id, struct record *record) {
    const char *sql = "SELECT " RECORD_COLUMNS " FROM records WHERE id > ?1 ORDER BY id LIMIT 1";
    return one_record(index, query(index, sql, NUMBERS(id)), record) && record->id > id;
}

bool index_stalest(struct index *index, int64_t spared, struct record *record, int64_t *used) {
    sqlite3_stmt *statement = query(index,
                                    "SELECT " RECORD_COLUMNS ", used FROM uses CROSS JOIN records USING(id)"
                                    " WHERE used <> ?1 ORDER BY used, depth DESC LIMIT 1",
                                    NUMBERS(spared));
    bool found = step_record(index, statement, record);
    *used = found ? sqlite3_column_int64(statement, AFTER_RECORD) : 0;
    sqlite3_reset(statement);
    return found;
}

bool index_sole_window(struct index *index, int64_t checkpoint, int64_t spared, struct record *record) {
    const char *sql = "SELECT " RECORD_COLUMNS " FROM needs AS own CROSS JOIN records ON records.id = part"
                      " CROSS JOIN uses USING(id) WHERE checkpoint = ?1 AND used <> ?2 AND NOT EXISTS"
                      " (SELECT 1 FROM needs WHERE part = own.part AND checkpoint <> ?1) LIMIT 1";
    return one_record(index, query(index, sql, NUMBERS(checkpoint, spared)), record);
}

uint64_t record_footprint(const struct record *record) {
    return (record->bytes + RECORD_OVERHEAD + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

void index_add(struct index *index, const struct block *block, struct record *record, const char *model, int64_t now) {
    int64_t footprint = (int64_t)record_footprint(record);
    uint8_t lead[LEAD_MAX];
    sqlite3_stmt *statement =
        query(index, "INSERT INTO records VALUES(NULL, ?1, ?2, ?3, ?6, ?4, ?5, CAST(?7 AS TEXT), ?8, ?9)",
              NUMBERS(record->kind, record->first, record->end, (int64_t)record->bytes, footprint));
    bind_bytes(statement, 6, record->name.bytes, NAME_BYTES);
    bind_bytes(statement, 7, model, strlen(model));
    bind_bytes(statement, 8, lead, make_lead(block, record->first + 1 - block->first, lead));
    bind_bytes(statement, 9, block->tokens, (size_t)(record->end - block->first) * sizeof(token_id));
    run(index, statement);
    record->id = run(index, query(index, "SELECT last_insert_rowid()", NO_NUMBERS));
    int64_t depth = (int64_t)record->first * RECORD_KINDS + record->kind;
    run(index, query(index, "INSERT INTO uses VALUES(?1, ?2, ?3)", NUMBERS(record->id, now, depth)));
    run(index,
        query(index, "UPDATE totals SET footprint = footprint + ?1, written = written * (day = ?2) + ?1, day = ?2",
              NUMBERS(footprint, now / DAY_MICROSECONDS)));
}

void index_remove(struct index *index, int64_t id) {
    run(index, query(index, "DELETE FROM records WHERE id = ?1", NUMBERS(id)));
    if (!index->failure && sqlite3_changes(index->db) == 0) // or eviction would pick it for ever
        index_note_damage(index);
}

void index_touch(struct index *index, int64_t id, int64_t now) {
    run(index, query(index, "UPDATE uses SET used = ?2 WHERE id = ?1", NUMBERS(id, now)));
}

void index_link(struct index *index, int64_t checkpoint, int64_t window) {
    const char *sql =
        "INSERT OR IGNORE INTO needs SELECT ?1, ?2 WHERE (SELECT count(*) FROM uses WHERE id IN (?1, ?2)) = 2";
    run(index, query(index, sql, NUMBERS(checkpoint, window)));
}

struct index_totals index_totals(struct index *index, int64_t now) {
    int64_t records = run(index, query(index, "SELECT footprint FROM totals", NO_NUMBERS));
    int64_t pages = run(index, query(index, "PRAGMA page_count", NO_NUMBERS));
    int64_t written =
        run(index, query(index, "SELECT written FROM totals WHERE day = ?1", NUMBERS(now / DAY_MICROSECONDS)));
    if (records < 0 || written < 0)
        index_note_damage(index);
    return (struct index_totals){(uint64_t)records + (uint64_t)pages * PAGE_BYTES, (uint64_t)written};
}

void index_recount(struct index *index) {
    int64_t footprint = run(index, query(index, "SELECT sum(footprint) FROM records", NO_NUMBERS));
    run(index, query(index, "UPDATE totals SET footprint = ?1 WHERE footprint IS NOT ?1", NUMBERS(footprint)));
}

void index_usage(struct index *index, void (*visit)(void *context, const struct model_usage *usage), void *context) {
    sqlite3_stmt *statement = query(index,
                                    "SELECT model, count(*), sum(kind >= ?1), sum((end - first) * (kind = ?2)),"
                                    " sum(footprint), max(used) FROM records JOIN uses USING(id)"
                                    " GROUP BY model ORDER BY 6 DESC",
                                    NUMBERS(RECORD_CHECKPOINT, RECORD_ROWS));
    while (step(index, statement)) {
        const char *model = (const char *)sqlite3_column_text(statement, 0);
        visit(context, &(struct model_usage){model ? model : "", sqlite3_column_int64(statement, 1),
                                             sqlite3_column_int64(statement, 2), sqlite3_column_int64(statement, 3),
                                             sqlite3_column_int64(statement, 4), sqlite3_column_int64(statement, 5)});
    }
}

void index_check(struct index *index) {
    if (run(index,
            query(index, "SELECT count(*) FROM pragma_integrity_check WHERE integrity_check <> 'ok'", NO_NUMBERS)))
        index_note_damage(index);
}
