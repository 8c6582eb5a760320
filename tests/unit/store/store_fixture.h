// One store on a fresh folder for each test, with a wall clock that the test moves.
#pragma once

#include "base/log.h"
#include "store_kit.h"

// After ours, because cmocka makes `fail` a macro.
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

enum { DAY = 86400, CLOSING_SECONDS = 60 };

static char folder[PATH_MAX];
static struct store_options options;
static struct store *store;
static _Atomic long today;

static inline double test_clock(void) {
    return (double)today++;
}

static inline void reopen(void) {
    store_close(store, CLOSING_SECONDS);
    struct error error;
    store = store_open(&options, &error);
    assert_non_null(store);
    store_flush(store);
}

static inline void start(enum memory_kind kind) {
    store_close(store, 0);
    store = NULL;
    path_remove_folder(folder);
    options.layout = KIT_LAYOUTS[kind];
    reopen();
}

static inline int set_up(void **state) {
    (void)state;
    log_set_level(LOG_ERROR);
    strcpy(folder, "/tmp/reprise-store-XXXXXX");
    options = (struct store_options){.folder = folder, .identity = {1}, .wall_clock = test_clock, .spare_bytes = 1};
    today = 1000L * DAY;
    return !mkdtemp(folder);
}

static inline int tear_down(void **state) {
    (void)state;
    store_close(store, 0);
    store = NULL;
    path_remove_folder(folder);
    return 0;
}

#define STORE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static inline void queue(struct tokens tokens, int length, int first_row, enum kit_parts parts) {
    struct snapshot snapshot = kit_snapshot(&options.layout, kit_key(tokens, length), first_row, parts);
    store_put(store, kit_key(tokens, length), &snapshot);
}

// Returns the bytes that it wrote.
static inline uint64_t put(struct tokens tokens, int length, enum kit_parts parts) {
    uint64_t before = store_status(store).written_bytes;
    queue(tokens, length, 0, parts);
    store_flush(store);
    return store_status(store).written_bytes - before;
}

static inline int found(struct tokens tokens, int count) {
    return store_find(store, kit_key(tokens, count)).resume;
}

// The length of the state that was loaded, which is checked.
static inline int loaded(struct tokens tokens, int count) {
    struct snapshot snapshot = kit_load(store, (struct store_request){.key = kit_key(tokens, count)});
    int length = snapshot.length;
    assert_true(!length || kit_right(&options.layout, &snapshot, kit_key(tokens, count), 0));
    snapshot_free(&snapshot);
    return length;
}

static inline glob_t list_files(const char *pattern) {
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/prompts.v1/%s", folder, pattern);
    glob_t files = {0};
    glob(path, 0, NULL, &files);
    return files;
}

static inline size_t record_count(void) {
    glob_t files = list_files("[0-9A-F]*");
    size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

static inline uint64_t folder_bytes(void) {
    glob_t files = list_files("*");
    uint64_t bytes = 0;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct stat status;
        bytes += stat(files.gl_pathv[i], &status) == 0 ? (uint64_t)status.st_size : 0;
    }
    globfree(&files);
    return bytes;
}
