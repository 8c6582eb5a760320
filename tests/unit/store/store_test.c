// What the store keeps, finds and lets go of, when nothing goes wrong.
#include <pthread.h>

#include "store_fixture.h"

static void every_kind_resumes_after_a_restart(void **state) {
    (void)state;
    struct tokens tokens = kit_tokens(1, 1500);
    for (enum memory_kind kind = 0; kind < COUNT_OF(KIT_LAYOUTS); kind++) {
        start(kind);
        queue(tokens, 1024, 0, WITH_LOGITS);
        queue(tokens, 1300, 1024, CHECKPOINT);
        reopen();
        const int counts[] = {1000, 1024, 1025, 1300, 1500};
        const int dense[] = {999, 1024, 1024, 1299, 1300}, others[] = {0, 1024, 1024, 1024, 1300};
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            assert_int_equal(found(tokens, counts[i]), (kind == MEMORY_DENSE ? dense : others)[i]);
            assert_int_equal(loaded(tokens, counts[i]), (kind == MEMORY_DENSE ? dense : others)[i]);
        }
    }
    tokens_free(&tokens);
}

static void records_are_bound_to_identity_and_tenant(void **state) {
    (void)state;
    start(MEMORY_HYBRID);
    struct tokens tokens = kit_tokens(1, 600);
    put(tokens, 600, WITH_LOGITS);
    struct store_match foreign = store_find(store, (struct cache_key){&(struct tenant){{8}}, tokens.ids, 600});
    assert_int_equal(foreign.resume + foreign.rows, 0);
    options.identity[31] = 1;
    reopen();
    assert_int_equal(found(tokens, 600), 0);
    options.identity[31] = 0;
    reopen();
    assert_int_equal(found(tokens, 600), 600);
    tokens_free(&tokens);
}

static void only_new_rows_are_written(void **state) {
    (void)state;
    start(MEMORY_DENSE);
    struct tokens tokens = kit_tokens(1, 700), fork = kit_tokens(1, 300);
    tokens_append(&fork, &(token_id){KIT_VOCABULARY}, 1);
    kit_extend(&fork, 2, 99);
    assert_int_equal(put(tokens, 600, ROWS_ONLY), 600 * 24 + 3 * RECORD_OVERHEAD);
    assert_int_equal(put(tokens, 600, ROWS_ONLY), 0);
    assert_int_equal(put(tokens, 700, ROWS_ONLY), 100 * 24 + RECORD_OVERHEAD);
    assert_int_equal(loaded(fork, 400), 300);
    assert_int_equal(put(fork, 400, ROWS_ONLY), 100 * 24 + RECORD_OVERHEAD);
    assert_int_equal(loaded(fork, 400), 399);
    assert_int_equal(loaded(tokens, 700), 699);
    tokens_free(&tokens);
    tokens_free(&fork);
}

static void neighbouring_windows_share_rows(void **state) {
    (void)state;
    start(MEMORY_WINDOW);
    struct tokens tokens = kit_tokens(1, 700);
    put(tokens, 600, CHECKPOINT);
    assert_int_equal(put(tokens, 610, CHECKPOINT), 10 * (24 + 16) + 3 * RECORD_OVERHEAD);
    assert_int_equal(loaded(tokens, 605), 600);
    assert_int_equal(loaded(tokens, 700), 610);
    tokens_free(&tokens);
}

static void superseded_checkpoints_are_thinned_with_their_windows(void **state) {
    (void)state;
    enum { TURNS = 40, TURN = 512 };
    start(MEMORY_WINDOW);
    struct tokens tokens = kit_tokens(1, TURNS * TURN + 1);
    for (int turn = 1; turn <= TURNS; turn++)
        queue(tokens, turn * TURN, (turn - 1) * TURN, CHECKPOINT);
    store_flush(store);
    size_t kept = 0;
    for (int turn = 1; turn <= TURNS; turn++) {
        int resume = found(tokens, turn * TURN + 1);
        kept += resume == turn * TURN;
        assert_true(resume >= TURN && turn * TURN - resume <= (TURNS - turn) * TURN);
    }
    assert_in_range(kept, 4, 11);
    assert_int_equal(record_count(), 2 * TURNS + 3 * kept); // a window of 300 spans two blocks
    assert_int_equal(loaded(tokens, (TURNS - 1) * TURN + 1), (TURNS - 1) * TURN);
    tokens_free(&tokens);
}

static void a_load_brings_only_what_is_needed_and_pays(void **state) {
    (void)state;
    start(MEMORY_HYBRID);
    struct tokens tokens = kit_tokens(1, 2001);
    put(tokens, 2000, CHECKPOINT);
    struct store_request request = {.key = kit_key(tokens, 2001), .first_row = 1900, .token_seconds = 1e-3};
    struct snapshot snapshot = kit_load(store, request);
    assert_true(snapshot.length == 2000 && kit_right(&options.layout, &snapshot, request.key, 1900));
    assert_int_equal(store_status(store).read_bytes, (2000 - 1792) * 24 + 400 + 2 * RECORD_OVERHEAD);
    snapshot_free(&snapshot);
    request.token_seconds = 1e-12;
    assert_int_equal(kit_load(store, request).length, 0);
    request.token_seconds = 1e-3;
    request.resume = 2000;
    assert_int_equal(kit_load(store, request).length, 0);
    tokens_free(&tokens);
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

static bool identify_slowly(void *context, uint8_t identity[IDENTITY_BYTES], struct error *error) {
    (void)context, (void)error;
    pthread_mutex_lock(&gate);
    memset(identity, 9, IDENTITY_BYTES);
    pthread_mutex_unlock(&gate);
    return true;
}

static void count_wake(void *count) {
    ++*(atomic_int *)count;
}

static void the_queue_serves_and_shutdown_puts_overtake_it(void **state) {
    (void)state;
    options.layout = KIT_LAYOUTS[MEMORY_HYBRID];
    options.identify = identify_slowly;
    options.daily_bytes = 4 * 8192; // the later conversation alone
    pthread_mutex_lock(&gate);
    struct error error;
    store = store_open(&options, &error);
    struct tokens early = kit_tokens(1, 769), late = kit_tokens(2, 769);
    queue(early, 768, 0, CHECKPOINT);
    queue(late, 700, 0, ROWS_ONLY);
    assert_int_equal(loaded(early, 769), 768);
    atomic_int wakes = 0;
    assert_true(store_backlog(store, count_wake, &wakes) > (768 + 700) * 24);
    store_begin_shutdown(store);
    queue(late, 768, 700, CHECKPOINT);
    pthread_mutex_unlock(&gate);
    reopen();
    assert_int_equal(wakes, 0);
    assert_int_equal(loaded(late, 769), 768);
    assert_int_equal(loaded(early, 769), 0);
    store_backlog(store, count_wake, &wakes);
    put(late, 768, CHECKPOINT);
    reopen();
    assert_int_equal(wakes, 1);
    tokens_free(&early);
    tokens_free(&late);
}

static void the_cap_takes_the_stalest_conversation_of_any_model(void **state) {
    (void)state;
    options.capacity = 1 << 20;
    start(MEMORY_HYBRID);
    struct tokens favourite = kit_tokens(1, 3000), forgotten = kit_tokens(2, 3000), huge = kit_tokens(3, 50000);
    put(favourite, 3000, WITH_LOGITS);
    put(forgotten, 3000, WITH_LOGITS);
    for (int i = 0; i < 12; i++) {
        options.identity[0] = 2;
        reopen();
        struct tokens other = kit_tokens(10 + (uint64_t)i, 3000);
        put(other, 3000, WITH_LOGITS);
        assert_int_equal(found(other, 3000), 3000);
        assert_true(folder_bytes() <= options.capacity);
        tokens_free(&other);
        options.identity[0] = 1;
        reopen();
        assert_int_equal(loaded(favourite, 3000), 3000);
    }
    assert_int_equal(store_find(store, kit_key(forgotten, 3000)).rows, 0);
    assert_int_equal(put(huge, 50000, WITH_LOGITS), 0);
    assert_int_equal(found(favourite, 3000), 3000);
    options.capacity /= 2;
    reopen();
    assert_in_range(folder_bytes(), options.capacity / 3, options.capacity);
    tokens_free(&favourite);
    tokens_free(&forgotten);
    tokens_free(&huge);
}

static void unused_records_expire(void **state) {
    (void)state;
    start(MEMORY_WINDOW);
    struct tokens used = kit_tokens(1, 600), unused = kit_tokens(2, 600);
    put(used, 600, WITH_LOGITS);
    size_t records = record_count();
    put(unused, 600, WITH_LOGITS);
    today += 29 * DAY;
    reopen();
    assert_int_equal(found(unused, 600), 600);
    assert_int_equal(loaded(used, 600), 600);
    store_flush(store);
    today += 2 * DAY;
    reopen();
    assert_int_equal(loaded(used, 600), 600);
    assert_int_equal(record_count(), records);
    tokens_free(&used);
    tokens_free(&unused);
}

static void the_days_allowance_outlasts_a_restart(void **state) {
    (void)state;
    options.daily_bytes = 5 * 8192;
    start(MEMORY_DENSE);
    struct tokens tokens = kit_tokens(1, 2000);
    put(tokens, 2000, ROWS_ONLY);
    assert_int_equal(loaded(tokens, 2000), 5 * BLOCK_TOKENS);
    reopen();
    assert_int_equal(put(tokens, 2000, ROWS_ONLY), 0);
    today += DAY;
    put(tokens, 2000, ROWS_ONLY);
    assert_int_equal(loaded(tokens, 2000), 1999);
    tokens_free(&tokens);
}

static void the_disk_is_not_filled(void **state) {
    (void)state;
    options.spare_bytes = (uint64_t)1 << 60;
    start(MEMORY_DENSE);
    struct tokens tokens = kit_tokens(1, 100);
    assert_int_equal(put(tokens, 100, ROWS_ONLY), 0);
    tokens_free(&tokens);
}

// Conversations fork, grow and are evicted at random, in two stores on one folder.
static void random_traffic_is_always_right(void **state) {
    (void)state;
    options.capacity = 1 << 19;
    uint64_t random = 1;
    for (enum memory_kind kind = 0; kind < COUNT_OF(KIT_LAYOUTS); kind++) {
        start(kind);
        struct error error;
        struct store *stores[] = {store, store_open(&options, &error)};
        struct tokens pool[4] = {0};
        for (int step = 0; step < 60; step++) {
            random = kit_mix(random);
            store = stores[random >> 8 & 1];
            const struct tokens *parent = &pool[random >> 16 & 3];
            struct tokens next = {0};
            tokens_append(&next, parent->ids,
                          random >> 20 & 1 ? parent->count : (int)((random >> 32) % (uint64_t)(parent->count + 1)));
            next.count = MIN(next.count, 1500);
            kit_extend(&next, random, 1 + (int)(random >> 40) % 400);
            loaded(next, next.count);
            queue(next, next.count, 0, WITH_LOGITS);
            if (step % 4 == 0) {
                store_flush(stores[0]);
                store_flush(stores[1]);
                put(next, next.count, WITH_LOGITS);
                assert_true(folder_bytes() <= options.capacity);
                assert_int_equal(loaded(next, next.count), next.count);
            }
            tokens_free(&pool[random >> 24 & 3]);
            pool[random >> 24 & 3] = next;
        }
        store = stores[0];
        store_close(stores[1], 0);
        for (size_t i = 0; i < COUNT_OF(pool); i++)
            tokens_free(&pool[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(every_kind_resumes_after_a_restart),
        STORE_TEST(records_are_bound_to_identity_and_tenant),
        STORE_TEST(only_new_rows_are_written),
        STORE_TEST(neighbouring_windows_share_rows),
        STORE_TEST(superseded_checkpoints_are_thinned_with_their_windows),
        STORE_TEST(a_load_brings_only_what_is_needed_and_pays),
        STORE_TEST(the_queue_serves_and_shutdown_puts_overtake_it),
        STORE_TEST(the_cap_takes_the_stalest_conversation_of_any_model),
        STORE_TEST(unused_records_expire),
        STORE_TEST(the_days_allowance_outlasts_a_restart),
        STORE_TEST(the_disk_is_not_filled),
        STORE_TEST(random_traffic_is_always_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
