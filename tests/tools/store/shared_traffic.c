// usage: shared_traffic PORT
// Two stores without disks on one Valkey server, with made-up states in which every wrong byte shows.
#include "store/chunks.h"
#include "unit/store/store_fixture.h"

static int port;
static struct store *other;

static void start_both(struct memory_layout layout) {
    static uint8_t models;
    store_close(store, 0);
    store_close(other, 0);
    store = NULL;
    options = (struct store_options){.layout = layout,
                                     .identity = {++models},
                                     .shared = {.host = "127.0.0.1", .port = port, .secret = "sixteen or longer"}};
    reopen();
    other = store;
    store = NULL;
    reopen();
    while (!store_status(store).tiers[TIER_SHARED].reachable || !store_status(other).tiers[TIER_SHARED].reachable)
        usleep(1000);
}

// With checkpoints at `length` and, unless it is 0, at `lasting`. Rows are given only when they are asked for.
// Returns the bytes that it wrote.
static uint64_t share(struct tokens tokens, int length, int lasting, enum kit_parts parts) {
    uint64_t before = store_status(other).written_bytes;
    struct store_offer offer = {.key = kit_key(tokens, length), .count = lasting ? 2 : 1};
    offer.checkpoints[0].snapshot = kit_snapshot(&options.layout, offer.key, length, parts);
    if (lasting)
        offer.checkpoints[1].snapshot = kit_snapshot(&options.layout, kit_key(tokens, lasting), lasting, CHECKPOINT);
    offer.checkpoints[1].lasting = true;
    if (options.layout.kind == MEMORY_DENSE && parts != WITH_LOGITS)
        offer.count = 0;
    struct publication *publication = store_publish(other, &offer, NULL, NULL);
    for (struct publication_status status;
         (status = store_publication_status(other, publication)).state != PUBLISHED;) {
        assert_int_not_equal(status.state, UNPUBLISHED);
        if (status.state == PUBLICATION_LACKS_ROWS) {
            struct cache_key piece = kit_key(tokens, MIN(length, status.first_row + 700));
            struct snapshot rows = kit_snapshot(&options.layout, piece, status.first_row, ROWS_ONLY);
            store_supply_publication(other, publication, &rows);
        }
        usleep(100);
    }
    store_end_publication(other, publication);
    return store_status(other).written_bytes - before;
}

static int fetched(struct tokens tokens, int count, int first_row) {
    struct store_request request = {.key = kit_key(tokens, count), .first_row = first_row, .token_seconds = 1};
    struct snapshot snapshot = kit_load(store, request);
    int length = snapshot.length;
    assert_true(!length || kit_right(&options.layout, &snapshot, request.key, first_row));
    snapshot_free(&snapshot);
    return length;
}

static void random_traffic_is_always_right(void **state) {
    (void)state;
    uint64_t random = 1;
    for (size_t kind = 0; kind < COUNT_OF(KIT_LAYOUTS); kind++) {
        start_both(KIT_LAYOUTS[kind]);
        struct tokens tokens = {0};
        for (int step = 0; step < 40; step++) {
            random = kit_mix(random);
            if (random % 4 == 0)
                tokens.count = (int)((random >> 8) % (uint64_t)(tokens.count + 1));
            int added =
                random % 5 ? 1 + (int)(random >> 32) % 2 + (int)((random >> 40) % 300) : 256 - tokens.count % 256;
            kit_extend(&tokens, random, MAX(added, 1) + 1);
            int length = tokens.count - 1, first_row = (int)((random >> 20) % (uint64_t)length);
            assert_in_range(fetched(tokens, tokens.count, 0), 0, tokens.count);
            share(tokens, length, 0, random % 3 ? CHECKPOINT : WITH_LOGITS);
            assert_in_range(fetched(tokens, tokens.count, first_row), length, tokens.count);
            assert_int_equal(share(tokens, length, 0, CHECKPOINT), 0);
            tokens.count = length;
        }
        tokens_free(&tokens);
    }
}

static void records_span_chunks(void **state) {
    (void)state;
    for (size_t short_of_two = 0; short_of_two <= 400; short_of_two += 200) { // the logits are 200 bytes
        start_both((struct memory_layout){MEMORY_HYBRID, 9000, 0, 0, 2 * (size_t)CHUNK_BYTES + 96 - short_of_two});
        struct tokens tokens = kit_tokens(1, 600);
        share(tokens, 600, 0, WITH_LOGITS);
        assert_int_equal(fetched(tokens, 600, 0), 600);
        tokens_free(&tokens);
    }
}

static void superseded_checkpoints_are_let_go(void **state) {
    (void)state;
    start_both(KIT_LAYOUTS[MEMORY_HYBRID_WINDOW]);
    struct tokens tokens = kit_tokens(1, 1001);
    for (int length = 200; length <= 1000; length += 100)
        share(tokens, length, length == 200 ? 150 : 0, CHECKPOINT);
    const int kept[][2] = {{199, 150}, {899, 200}, {999, 900}, {1001, 1000}};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_int_equal(fetched(tokens, kept[i][0], 0), kept[i][1]);
    uint64_t window_and_state = 40 * 8 + 64 + 2 * CIPHER_OVERHEAD;
    assert_int_equal(share(tokens, 500, 0, CHECKPOINT), window_and_state);
    tokens_free(&tokens);
}

static void a_crowd_behind_one_preamble_loses_nothing(void **state) {
    (void)state;
    start_both(KIT_LAYOUTS[MEMORY_HYBRID]);
    enum { PREAMBLE = 300, CROWD = 200, LENGTH = 600 };
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < CROWD; i += round ? 40 : 1) {
            struct tokens tokens = kit_tokens(1, PREAMBLE);
            kit_extend(&tokens, 100 + (uint64_t)i, LENGTH - PREAMBLE);
            if (round || i % 40 == 39)
                assert_int_equal(fetched(tokens, LENGTH, 0), round ? LENGTH : PREAMBLE);
            if (!round)
                share(tokens, LENGTH, PREAMBLE, WITH_LOGITS);
            tokens_free(&tokens);
        }
    }
}

int main(int count, char **arguments) {
    port = count == 2 ? (int)strtol(arguments[1], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_traffic_is_always_right),
        cmocka_unit_test(records_span_chunks),
        cmocka_unit_test(superseded_checkpoints_are_let_go),
        cmocka_unit_test(a_crowd_behind_one_preamble_loses_nothing),
    };
    int failures = port ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    store_close(store, 0);
    store_close(other, 0);
    return failures;
}
