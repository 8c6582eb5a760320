// What is still to be had once RAM or the disk is full, with the real scheduler, cache and store on the fake engine.
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "simulation/scene.h"
#include "store/store.h"

enum { TOOLS = 600, PREAMBLE = 1200, TURN = 1000 };

static char folder[] = "/tmp/reprise-retention-XXXXXX";

// One slot, and reading so slow that the store always prefers to load, and gets a checkpoint every three turns.
static struct server start_with(struct fake_settings settings, size_t ram, uint64_t disk) {
    settings.shape.slots = 1;
    settings.shape.context = 1 << 15;
    settings.token_seconds = 0.01;
    struct store_options options = {
        .folder = folder, .layout = settings.shape.layout, .capacity = disk, .spare_bytes = 1};
    struct server server = {.engine = fake_open(&settings), .store = store_open(&options, &(struct error){0})};
    assert_non_null(server.store);
    server.scheduler =
        scheduler_new(server.engine, &(struct scheduler_options){.cache_bytes = ram, .store = server.store});
    return server;
}

// A request with tools, a system prompt and `length` tokens of `history`. Returns the tokens read.
static int converse(struct server server, uint64_t history, int length) {
    struct request request = {
        .reply_tokens = 1, .mark_count = 2, .marks = {{TOOLS, MARK_PREAMBLE}, {PREAMBLE, MARK_PREAMBLE}}};
    submit(server, &request, PROMPT({1, PREAMBLE}, {history, length}));
    int read = await(server, &request);
    idle(server);
    return read;
}

static void a_preamble_that_ram_refuses_goes_to_the_disk(struct fake_settings settings) {
    struct server server = start_with(settings, 1, 1 << 30);
    converse(server, 2, 100);
    assert_int_equal(status_of(server).checkpoints, 0);
    assert_int_equal(converse(server, 3, 100), 100);
    stop(server);
    assert_int_equal(path_remove_folder(folder), 0);
}

static void a_preamble_is_not_thinned_out_of_a_long_conversation(struct fake_settings settings) {
    struct server server = start_with(settings, 0, 1 << 30);
    for (int turn = 0; turn <= 12; turn++)
        converse(server, 2, 100 + turn * TURN);
    assert_int_equal(converse(server, 3, 100), 100);
    stop(server);
    assert_int_equal(path_remove_folder(folder), 0);
}

static void a_displaced_conversation_keeps_the_checkpoint_before_its_short_turns(void **state) {
    (void)state;
    struct fake_settings settings = fake_settings_for(MEMORY_HYBRID, true);
    settings.shape.layout.row_bytes = 512;
    settings.shape.layout.state_bytes = 256 << 10;
    struct server server = start_with(settings, 320 << 10, 1 << 30); // one checkpoint fits, and few rows
    ask(server, PROMPT({2, 1000}));
    ask(server, PROMPT({2, 1900}));
    int read = ask(server, PROMPT({2, 1932}));
    assert_in_range(read, 32, 200);
    idle(server);
    ask(server, PROMPT({3, 1}));
    idle(server);
    assert_in_range(ask(server, PROMPT({2, 1940})), 8, read + 8);
    stop(server);
    assert_int_equal(path_remove_folder(folder), 0);
}

static int stored_resume(struct server server, const struct piece *pieces, int *rows) {
    struct tokens tokens = {0};
    for (; pieces->count; pieces++)
        append_text(&tokens, pieces->seed, pieces->count);
    static const struct tenant anyone;
    struct store_match match = store_find(server.store, (struct cache_key){&anyone, tokens.ids, tokens.count});
    tokens_free(&tokens);
    *rows = match.rows;
    return match.resume;
}

static void a_full_disk_keeps_checkpoints_for_the_rows_that_it_keeps(void **state) {
    (void)state;
    enum { HISTORY = 12 * TURN };
    static const enum memory_kind kinds[] = {MEMORY_HYBRID, MEMORY_WINDOW, MEMORY_HYBRID_WINDOW};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct fake_settings settings = fake_settings_for(kinds[i], true);
        settings.shape.layout.row_bytes = 128;
        struct server server = start_with(settings, 0, 3 << 20);
        for (int length = TURN; length <= HISTORY; length += TURN)
            converse(server, 2, length);
        int rows = PREAMBLE + HISTORY;
        int shortened = 0;
        for (uint64_t other = 10; rows > PREAMBLE; other++) {
            ask(server, PROMPT({other, TURN}));
            idle(server);
            int resume = stored_resume(server, PROMPT({1, PREAMBLE}, {2, HISTORY + 1}), &rows);
            if (rows > PREAMBLE) // at worst, the gap that thinning leaves
                assert_in_range(resume, MAX(PREAMBLE, rows - HISTORY / 2), rows);
            shortened += rows < HISTORY;
        }
        assert_in_range(shortened, 5, 20);
        stop(server);
        assert_int_equal(path_remove_folder(folder), 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(a_preamble_that_ram_refuses_goes_to_the_disk),
        SCENARIO(a_preamble_is_not_thinned_out_of_a_long_conversation),
        cmocka_unit_test(a_displaced_conversation_keeps_the_checkpoint_before_its_short_turns),
        cmocka_unit_test(a_full_disk_keeps_checkpoints_for_the_rows_that_it_keeps),
    };
    return !mkdtemp(folder) || cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
