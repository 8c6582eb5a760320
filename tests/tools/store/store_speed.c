// usage: store_speed FOLDER TOKENS ROW_BYTES STATE_BYTES
// Times the store alone on one hybrid conversation, beside a plain read of its files. All is in the page cache.
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <math.h>

#include "base/clock.h"
#include "store_kit.h"

enum { ROUNDS = 7 }; // the best counts

static void read_plainly(const char *folder) {
    static char chunk[1 << 20];
    char pattern[PATH_MAX];
    snprintf(pattern, sizeof pattern, "%s/prompts.v1/[0-9A-F]*", folder);
    glob_t files = {0};
    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        int descriptor = open(files.gl_pathv[i], O_RDONLY);
        while (read(descriptor, chunk, sizeof chunk) > 0)
            continue;
        close(descriptor);
    }
    globfree(&files);
}

// Updates `best` with the time since `*since`, and moves that on.
static void lap(double *best, double *since) {
    double now = clock_now();
    *best = fmin(*best, now - *since);
    *since = now;
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    struct store_options options = {
        .folder = argv[1],
        .layout = {MEMORY_HYBRID, .row_bytes = strtoul(argv[3], NULL, 10), .state_bytes = strtoul(argv[4], NULL, 10)}};
    struct error error;
    struct store *store = alloc_required(store_open(&options, &error));
    struct tokens tokens = kit_tokens(1, (int)strtol(argv[2], NULL, 10));
    struct cache_key key = kit_key(tokens, tokens.count);
    struct snapshot snapshot = kit_snapshot(&options.layout, key, 0, WITH_LOGITS);
    double write = INFINITY, find = INFINITY, load = INFINITY, plain = INFINITY, since = clock_now();
    store_put(store, key, &snapshot);
    store_flush(store);
    lap(&write, &since);
    bool right = true;
    for (int round = 0; round < ROUNDS; round++) {
        since = clock_now();
        right &= store_find(store, key).resume == key.count;
        lap(&find, &since);
        read_plainly(options.folder);
        lap(&plain, &since);
        snapshot = kit_load(store, (struct store_request){.key = key});
        lap(&load, &since);
        right &= snapshot.length == key.count;
        snapshot_free(&snapshot);
        store_flush(store);
    }
    printf("%.0f MB: write %.1f ms, find %.2f ms, load %.1f ms, plain read %.1f ms (loading at %.2f of its speed)\n",
           (double)store_status(store).written_bytes / 1e6, write * 1e3, find * 1e3, load * 1e3, plain * 1e3,
           plain / load);
    store_close(store, 0);
    tokens_free(&tokens);
    return !right;
}
