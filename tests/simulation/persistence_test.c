// What reaches the disk tier and when, with the real scheduler, cache and store on the fake engine.
// A second server on the same folder, while the first still runs, sees what a SIGKILL would have left.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/path.h"
#include "scheduler/internal.h"
#include "simulation/scene.h"
#include "store/store.h"

static char folder[] = "/tmp/reprise-persistence-XXXXXX";

// Each scenario writes its own text, so they can share the folder.
static uint64_t new_text(void) {
    static uint64_t last = 1000;
    return ++last;
}

// Reading is made slow enough that the store always prefers to load.
static struct server start_on_disk(struct fake_settings settings, size_t budget) {
    settings.token_seconds = 0.01;
    return start(settings, budget, folder);
}

static int read_by_another_server(struct fake_settings settings, const struct piece *pieces) {
    struct server other = start_on_disk(settings, SIZE_MAX);
    int read = ask(other, pieces);
    stop(other);
    return read;
}

static void a_first_request_is_stored_at_once(struct fake_settings settings) {
    for (int roomy = 0; roomy < 2; roomy++) {
        uint64_t text = new_text();
        struct server server = start_on_disk(settings, roomy ? SIZE_MAX : 0);
        ask(server, PROMPT({text, 900}));
        idle(server);
        assert_int_equal(read_by_another_server(settings, PROMPT({text, 900})), 0);
        stop(server);
    }
}

static void a_kill_loses_at_most_thirty_seconds(struct fake_settings settings) {
    uint64_t text = new_text();
    settings.shape.context = 8192;
    struct server server = start_on_disk(settings, SIZE_MAX);
    for (int length = 1000; length <= 7000; length += 200)
        ask(server, PROMPT({text, length}));
    idle(server);
    assert_in_range(read_by_another_server(settings, PROMPT({text, 7000})), 0, 3000);

    // Also in the middle of one long prompt, give or take a batch.
    text = new_text();
    struct request request = {.reply_tokens = 1};
    submit(server, &request, PROMPT({text, 8000}));
    while (request.job.report.read_tokens < 7000)
        scheduler_step(server.scheduler);
    store_flush(server.store);
    assert_in_range(read_by_another_server(settings, PROMPT({text, 7100})), 0, 3000 + 2 * 128);
    await(server, &request);
    stop(server);
}

static void a_shutdown_stores_every_latest_turn(struct fake_settings settings) {
    uint64_t texts[6];
    struct server server = start_on_disk(settings, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        texts[i] = new_text();
        for (int length = 500; length <= 700; length += 100)
            ask(server, PROMPT({texts[i], length}));
    }
    stop(server);
    server = start_on_disk(settings, SIZE_MAX);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(ask(server, PROMPT({texts[i], 750})), 50);
    stop(server);
}

static void an_evicted_conversation_comes_back_from_disk(struct fake_settings settings) {
    uint64_t text = new_text();
    settings.shape.slots = 1;
    struct server server = start_on_disk(settings, settings.shape.layout.row_bytes ? 120 << 10 : 40 << 10);
    for (int length = 700; length <= 2000; length += 650)
        ask(server, PROMPT({text, length}));
    fake_sleep(7 * 24 * 3600);
    for (int other = 0; other < 20; other++) {
        ask(server, PROMPT({new_text(), 1500}));
        idle(server);
    }
    uint64_t read_before = store_status(server.store).read_bytes;
    assert_in_range(ask(server, PROMPT({text, 2050})), 50, 50 + 128); // its last batch alone is not worth a write
    assert_true(store_status(server.store).read_bytes > read_before);
    stop(server);
}

// Qwen3.6 35B-A3B, 27B and Gemma 4 31B, with every size divided by this so that the test is quick.
enum { SCALE = 256 };

static void a_long_conversation_is_written_about_once(void **state) {
    (void)state;
    static const struct memory_layout layouts[] = {
        {MEMORY_HYBRID, (20 << 10) / SCALE, 0, 0, (63 << 20) / SCALE},
        {MEMORY_HYBRID, (64 << 10) / SCALE, 0, 0, (150 << 20) / SCALE},
        {MEMORY_WINDOW, (80 << 10) / SCALE, (800 << 10) / SCALE, 1023, 0},
    };
    enum { TURNS = 100, TURN_TOKENS = 1500, REASONING_TOKENS = 300 };
    for (const struct memory_layout *layout = layouts; layout < layouts + COUNT_OF(layouts); layout++) {
        struct fake_settings settings = fake_settings_for(layout->kind, true);
        settings.shape.layout = *layout;
        settings.shape.context = 1 << 18;
        settings.shape.call_tokens = 512;
        settings.token_seconds = 1e-3;
        settings.pass_seconds = 0.02;
        settings.byte_seconds = SCALE / 4e9;
        uint64_t text = new_text();
        struct server server = start(settings, (size_t)32 * (1 << 30) / SCALE, folder);
        for (int length = TURN_TOKENS; length <= TURNS * TURN_TOKENS; length += TURN_TOKENS) {
            // The template drops each reply, so its rows are written for nothing.
            struct request request = {
                .reply_tokens = REASONING_TOKENS, .mark_count = 1, .marks = {{length, MARK_STABLE}}};
            submit(server, &request, PROMPT({text, length}, {7, 3}));
            assert_in_range(await(server, &request), TURN_TOKENS - 3, TURN_TOKENS + 3);
            idle(server);
            fake_sleep(20);
        }
        scheduler_stop(server.scheduler);
        store_flush(server.store);
        uint64_t checkpoint = layout->state_bytes + (uint64_t)layout->window_rows * layout->window_row_bytes;
        uint64_t final_state = (uint64_t)TURNS * TURN_TOKENS * layout->row_bytes + checkpoint;
        uint64_t written = store_status(server.store).written_bytes;
        print_message("wrote %.2f times the final state, and %.0f%% of the bound\n",
                      (double)written / (double)final_state,
                      100.0 * (double)written / (double)(2 * final_state + 10 * checkpoint));
        assert_in_range(written, final_state, 2 * final_state + 10 * checkpoint);
        stop(server);
    }
}

// Each client sends its prompt again as soon as it has an answer, so there are always more to load than may be.
// The third needs no load at first, and loses its state to the second while those behind it start theirs.
static void a_request_that_waits_to_load_keeps_its_place(void **state) {
    (void)state;
    struct fake_settings settings = fake_settings_for(MEMORY_HYBRID, true);
    enum { CLIENTS = 6, ANSWERS = 5 * CLIENTS };
    struct request requests[CLIENTS] = {0};
    uint64_t texts[CLIENTS];
    int sent_at[CLIENTS] = {0};
    settings.shape.slots = 1;
    struct server server = start_on_disk(settings, 0);
    for (int i = 0; i < CLIENTS; i++) {
        ask(server, PROMPT({texts[i] = new_text(), 300}));
        idle(server);
    }
    uint64_t opening[CLIENTS] = {texts[2], new_text(), texts[2], texts[3], texts[4], texts[5]};
    ask(server, PROMPT({texts[2], 300}));
    for (int answers = 0, running = 0; answers < ANSWERS || running;) {
        for (int i = 0; i < CLIENTS; i++) {
            if (requests[i].done) {
                await(server, &requests[i]);
                assert_in_range(answers++ - sent_at[i], 0, 2 * CLIENTS);
                running--;
            }
            if (!requests[i].prompt.count && answers < ANSWERS) {
                requests[i].reply_tokens = 5;
                submit(server, &requests[i], PROMPT({answers ? texts[i] : opening[i], 300}));
                sent_at[i] = answers;
                running++;
            }
        }
        scheduler_step(server.scheduler);
        for (const struct task *task = server.scheduler->waiting; task; task = task->next)
            while (task->load && !store_load_ready(task->load))
                sched_yield();
    }
    stop(server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(a_first_request_is_stored_at_once),
        SCENARIO(a_kill_loses_at_most_thirty_seconds),
        SCENARIO(a_shutdown_stores_every_latest_turn),
        SCENARIO(an_evicted_conversation_comes_back_from_disk),
        cmocka_unit_test(a_request_that_waits_to_load_keeps_its_place),
        cmocka_unit_test(a_long_conversation_is_written_about_once),
    };
    if (!mkdtemp(folder))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return path_remove_folder(folder) != 0 || failures != 0;
}
