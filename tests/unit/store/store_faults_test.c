// Damage only ever shortens a hit, and the next put repairs it.
#include <fcntl.h>
#include <sys/file.h>

#include "store_fixture.h"

enum { LENGTH = 600, EARLIER = 200 };
enum damage { FLIP, CUT, GROW, REMOVE, SWAP, DAMAGES };

static void damage(const char *path, const char *other, enum damage how, uint64_t random) {
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    off_t at = (off_t)(random % (uint64_t)status.st_size);
    if (how == FLIP) {
        int descriptor = open(path, O_RDWR);
        uint8_t byte = 0;
        assert_int_equal(pread(descriptor, &byte, 1, at), 1);
        byte ^= 1 << (random >> 32) % 8;
        assert_int_equal(pwrite(descriptor, &byte, 1, at), 1);
        close(descriptor);
    } else if (how == CUT || how == GROW) {
        assert_int_equal(truncate(path, how == CUT ? at : status.st_size + 1 + at), 0);
    } else {
        assert_int_equal(unlink(path) || (how == SWAP && link(other, path)), 0);
    }
}

static void fill(struct tokens tokens) {
    put(tokens, EARLIER, CHECKPOINT);
    put(tokens, LENGTH, WITH_LOGITS);
}

static void each_damaged_record_is_noticed_and_replaced(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, LENGTH);
    start(MEMORY_HYBRID_WINDOW);
    fill(tokens);
    glob_t files = list_files("[0-9A-F]*");
    int outcomes[LENGTH + 1] = {0};
    for (size_t i = 0; i < files.gl_pathc; i++) {
        for (enum damage how = 0; how < DAMAGES; how++) {
            start(MEMORY_HYBRID_WINDOW);
            fill(tokens);
            damage(files.gl_pathv[i], files.gl_pathv[(i + 1) % files.gl_pathc], how, kit_mix(i));
            int late = loaded(tokens, LENGTH), early = loaded(tokens, EARLIER + 1);
            assert_true(late < LENGTH || early < EARLIER);
            outcomes[late]++;
            fill(tokens);
            assert_int_equal(loaded(tokens, LENGTH), LENGTH);
            assert_int_equal(loaded(tokens, EARLIER + 1), EARLIER);
        }
    }
    assert_true(outcomes[0] && outcomes[EARLIER] && outcomes[LENGTH]);
    globfree(&files);
    tokens_free(&tokens);
}

// An offset in the index that is likely to matter: SQLite fills each page from both ends.
static uint64_t busy_offset(uint64_t random) {
    uint64_t within = (random >> 8) % 120;
    return (random >> 32 << 32) + (random >> 16) % 16 * 4096 + (random & 1 ? within / 4 : 4095 - within);
}

static void a_damaged_index_gives_nothing_wrong_and_is_replaced(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, LENGTH);
    int shortened = 0;
    const char *rounds = getenv("INDEX_DAMAGE_ROUNDS");
    for (uint64_t round = 0; round < (rounds ? strtoull(rounds, NULL, 10) : 60); round++) {
        start(MEMORY_HYBRID_WINDOW);
        fill(tokens);
        glob_t files = list_files("index.db");
        damage(files.gl_pathv[0], NULL, round < SWAP ? (enum damage)round : FLIP, busy_offset(kit_mix(round + 5)));
        globfree(&files);
        if (round % 2)
            reopen();
        shortened += loaded(tokens, LENGTH) < LENGTH;
        store_flush(store);
        today += DAY; // the count of bytes written may have been hit
        reopen();
        fill(tokens);
        assert_int_equal(loaded(tokens, LENGTH), LENGTH);
    }
    assert_true(shortened >= 3);
    tokens_free(&tokens);
}

static void a_deleted_folder_comes_back_for_its_owner_only(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, LENGTH);
    start(MEMORY_HYBRID);
    fill(tokens);
    assert_int_equal(found(tokens, LENGTH), LENGTH);
    assert_int_equal(path_remove_folder(folder), 0);
    assert_int_equal(found(tokens, LENGTH), 0);
    fill(tokens);
    assert_int_equal(loaded(tokens, LENGTH), LENGTH);
    store_flush(store);
    const char *patterns[] = {"*", ".", ".."};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        glob_t files = list_files(patterns[i]);
        assert_true(files.gl_pathc > 0);
        for (size_t j = 0; j < files.gl_pathc; j++) {
            struct stat status;
            assert_true(stat(files.gl_pathv[j], &status) == 0 && (status.st_mode & 077) == 0);
        }
        globfree(&files);
    }
    tokens_free(&tokens);
}

static void a_stuck_server_stops_neither_reading_nor_closing(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, LENGTH);
    start(MEMORY_HYBRID);
    put(tokens, EARLIER, CHECKPOINT);
    glob_t files = list_files(".");
    int descriptor = open(files.gl_pathv[0], O_RDONLY);
    assert_int_equal(flock(descriptor, LOCK_EX), 0);
    queue(tokens, LENGTH, EARLIER, WITH_LOGITS);
    assert_int_equal(loaded(tokens, LENGTH), LENGTH);
    store_close(store, 0.05);
    store = NULL;
    close(descriptor);
    reopen();
    assert_int_equal(loaded(tokens, LENGTH), EARLIER);
    globfree(&files);
    tokens_free(&tokens);
}

static void loads_may_be_ended_at_any_moment(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, LENGTH);
    start(MEMORY_WINDOW);
    fill(tokens);
    for (unsigned wait = 0; wait < 2000; wait += 100) {
        struct store_load *load = store_load_start(store, &(struct store_request){.key = kit_key(tokens, LENGTH)});
        usleep(wait);
        struct snapshot snapshot = store_load_end(store, load);
        assert_true(!snapshot.length || kit_right(&options.layout, &snapshot, kit_key(tokens, LENGTH), 0));
        snapshot_free(&snapshot);
    }
    reopen();
    assert_int_equal(loaded(tokens, LENGTH), LENGTH);
    tokens_free(&tokens);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(each_damaged_record_is_noticed_and_replaced),
        STORE_TEST(a_damaged_index_gives_nothing_wrong_and_is_replaced),
        STORE_TEST(a_deleted_folder_comes_back_for_its_owner_only),
        STORE_TEST(a_stuck_server_stops_neither_reading_nor_closing),
        STORE_TEST(loads_may_be_ended_at_any_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
