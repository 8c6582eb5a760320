// What the scheduler and the cache promise, one situation at a time, on every memory kind of the fake engine.
#include "base/clock.h"
#include "base/memory.h"
#include "simulation/scene.h"

static void a_repeat_reads_nothing(struct fake_settings settings) {
    for (size_t budget = 0; budget <= 1 << 20; budget += 1 << 20) {
        struct server server = start(settings, budget, NULL);
        assert_int_equal(ask(server, PROMPT({1, 700})), 700);
        assert_int_equal(ask(server, PROMPT({1, 700})), 0);
        assert_int_equal(ask(server, PROMPT({1, 700}, {2, 30})), 30);
        stop(server);
    }
}

static void a_conversation_outlives_its_slot(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    for (uint64_t seed = 1; seed <= 10; seed++)
        ask(server, PROMPT({seed, 600}));
    for (uint64_t seed = 1; seed <= 10; seed++)
        assert_int_equal(ask(server, PROMPT({seed, 600}, {99, 20})), 20);
    stop(server);
}

static void no_budget_keeps_only_live_conversations(struct fake_settings settings) {
    settings.shape.slots = 1;
    struct server server = start(settings, 0, NULL);
    for (int length = 100; length <= 1000; length += 100)
        assert_int_equal(ask(server, PROMPT({1, length})), 100);
    assert_in_range(status_of(server).checkpoints, 1, 4);
    ask(server, PROMPT({2, 100}));
    assert_int_equal(ask(server, PROMPT({1, 1000})), 1000);
    stop(server);
}

static void concurrent_requests_read_a_prefix_once(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request requests[6] = {0};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i].reply_tokens = 20;
        submit(server, &requests[i], PROMPT({1, 900}, {10 + i / 2, 40})); // pairs with the same prompt
    }
    int read = 0;
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        read += await(server, &requests[i]);
    assert_int_equal(read, 900 + 3 * 40);
    stop(server);
}

static void a_cancelled_read_is_kept(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request request = {.reply_tokens = 1};
    submit(server, &request, PROMPT({1, 2000}));
    while (request.job.report.read_tokens < 500)
        scheduler_step(server.scheduler);
    int read = request.job.report.read_tokens;
    scheduler_cancel(server.scheduler, &request.job);
    scheduler_step(server.scheduler);
    assert_true(request.done && request.end == JOB_CANCELLED);
    request_free(&request);
    assert_int_equal(ask(server, PROMPT({1, 2000})), 2000 - read);
    stop(server);
}

static void replies_that_outgrow_the_context_take_turns(struct fake_settings settings) {
    settings.shape.context = 1024;
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request requests[4] = {0};
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        requests[i].reply_tokens = 700;
        submit(server, &requests[i], PROMPT({i + 1, 200}));
    }
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        await(server, &requests[i]);
    assert_int_equal(fake_counts(server.engine).no_room > 0, engine_pools_cells(&settings.shape));
    assert_int_equal(fake_counts(server.engine).decoded_tokens, 4 * (200 + 699)); // a swap recomputes nothing
    stop(server);
}

static void a_short_request_passes_a_long_read(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request slow = {.reply_tokens = 1};
    submit(server, &slow, PROMPT({1, 3500}));
    scheduler_step(server.scheduler);
    ask(server, PROMPT({2, 20}));
    assert_in_range(slow.job.report.read_tokens, 1, 1000);
    await(server, &slow);
    stop(server);
}

static void one_off_requests_leave_a_conversation_alone(struct fake_settings settings) {
    settings.shape.slots = 1;
    struct server server = start(settings, 100 << 10, NULL);
    ask(server, PROMPT({1, 1000}));
    for (int length = 1100; length <= 1500; length += 100) {
        assert_in_range(ask(server, PROMPT({1, length})), 100, 200); // its last turn alone may be worth less
        for (uint64_t side = 0; side < 8; side++)
            ask(server, PROMPT({(uint64_t)length + side, 900}));
        assert_in_range(status_of(server).cache_bytes, 1, 100 << 10);
    }
    stop(server);
}

static void an_uncached_request_leaves_no_trace(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request request = {.reply_tokens = 5, .no_cache = true};
    submit(server, &request, PROMPT({1, 300}));
    await(server, &request);
    assert_int_equal(status_of(server).cache_bytes, 0);
    assert_int_equal(ask(server, PROMPT({1, 300})), 300);
    stop(server);
}

static void a_short_request_does_not_pay_for_an_idle_neighbour(struct fake_settings settings) {
    settings.shape.foreign_rows_cost = true;
    struct server server = start(settings, SIZE_MAX, NULL);
    ask(server, PROMPT({1, 3000}));
    ask(server, PROMPT({2, 50}));
    for (int slot = 0; slot < settings.shape.slots; slot++)
        assert_in_range(engine_length(server.engine, slot), 0, 60);
    assert_in_range(ask(server, PROMPT({1, 3000}, {3, 10})), 1, 10);
    stop(server);
}

static void an_edit_resumes_at_its_message(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request request = {.reply_tokens = 5, .mark_count = 2, .marks = {{333, MARK_PREAMBLE}, {777, MARK_MESSAGE}}};
    submit(server, &request, PROMPT({1, 333}, {2, 444}, {3, 300}));
    await(server, &request);
    assert_int_equal(ask(server, PROMPT({1, 333}, {2, 444}, {4, 50})), 50);
    assert_int_equal(ask(server, PROMPT({1, 333}, {5, 50})), 50);
    stop(server);
}

static void a_first_fork_near_the_end_of_a_document_loses_little(struct fake_settings settings) {
    settings.shape.call_tokens = 512;
    struct server server = start(settings, SIZE_MAX, NULL);
    ask(server, PROMPT({1, 1500}, {2, 20}));
    assert_in_range(ask(server, PROMPT({1, 1500}, {3, 20})), 20, 48);
    assert_int_equal(ask(server, PROMPT({1, 1500}, {4, 20})), 20);
    stop(server);
}

// One turn of a template that ends its prompt in text which the next request lacks. `next` is the guess at that one.
static int take_turn(struct server server, int length, const struct piece *next) {
    struct request request = {.reply_tokens = 5, .mark_count = 1, .marks = {{length, MARK_STABLE}}};
    submit(server, &request, PROMPT({1, length}, {77, 3}));
    while (!request.done)
        scheduler_step(server.scheduler);
    struct tokens guess = {0};
    for (; next->count; next++)
        append_text(&guess, next->seed, next->count);
    scheduler_warm(server.scheduler, &request.job, &guess);
    tokens_free(&guess);
    return await(server, &request);
}

static void a_warmed_turn_reads_only_its_new_message(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    take_turn(server, 500, PROMPT({1, 800}));
    idle(server);
    assert_int_equal(status_of(server).warmed_tokens, 300);
    assert_int_equal(status_of(server).read_tokens, 503);
    assert_int_equal(ask(server, PROMPT({1, 500}, {77, 3})), 0); // asking again is still free
    assert_int_equal(ask(server, PROMPT({1, 820})), 20);
    stop(server);
}

static void a_request_cuts_warming_short_and_keeps_its_work(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    take_turn(server, 500, PROMPT({1, 3000}));
    for (int step = 0; step < 3; step++)
        scheduler_step(server.scheduler);
    int warmed = (int)status_of(server).warmed_tokens;
    assert_in_range(warmed, 3 * 16, 3 * 50); // a batch takes 50 ms at most
    ask(server, PROMPT({2, 40}));
    assert_int_equal(status_of(server).warmed_tokens, warmed);
    idle(server);
    assert_int_equal(status_of(server).warmed_tokens, 2500);
    stop(server);
}

static void warming_stops_for_wrong_guesses_until_one_is_right(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    for (int length = 500; length < 1000; length += 100) {
        take_turn(server, length, PROMPT({1, length}, {78, 50}));
        idle(server);
    }
    assert_int_equal(status_of(server).warmed_tokens, 2 * 50);
    for (int length = 1000; length <= 1100; length += 100) {
        take_turn(server, length, PROMPT({1, length + 60}));
        idle(server);
    }
    assert_int_equal(status_of(server).warmed_tokens, 2 * 50 + 60);
    stop(server);
}

static void neighbouring_window_checkpoints_share_rows(void **state) {
    (void)state;
    struct fake_settings settings = fake_settings_for(MEMORY_WINDOW, true);
    settings.shape.layout.window_rows = 1000;
    settings.shape.layout.window_row_bytes = 4096;
    struct server server = start(settings, SIZE_MAX, NULL);
    for (int length = 1000; length <= 1500; length += 50)
        ask(server, PROMPT({1, length}));
    struct scheduler_status status = status_of(server);
    assert_in_range(status.checkpoints, 20, 100);
    assert_in_range(status.cache_bytes, 1500 * 4096, 1700 * 4096); // apart, each would have 1,000 rows
    stop(server);
}

static void checkpoints_add_at_most_three_percent_to_a_cold_prompt(void **state) {
    (void)state;
    // 2,000 tokens a second, 30 ms for a pass, and 40 ms to copy a checkpoint.
    struct fake_settings settings = fake_settings_for(MEMORY_HYBRID, true);
    settings.shape.context = 1 << 17;
    settings.shape.call_tokens = 2048;
    settings.token_seconds = 5e-4;
    settings.pass_seconds = 0.03;
    settings.shape.layout.state_bytes = 1 << 20;
    settings.byte_seconds = 0.04 / (1 << 20);
    double seconds[2];
    for (int cached = 0; cached < 2; cached++) {
        struct server server = start(settings, SIZE_MAX, NULL);
        struct request request = {.reply_tokens = 1, .no_cache = !cached, .mark_count = REQUEST_MARKS_MAX};
        for (int i = 0; i < REQUEST_MARKS_MAX; i++)
            request.marks[i] = (struct mark){1500 * (i + 1), i ? MARK_MESSAGE : MARK_PREAMBLE};
        double start_time = clock_now();
        submit(server, &request, PROMPT({1, 50000}));
        while (!request.done)
            scheduler_step(server.scheduler);
        seconds[cached] = request.first_token_at - start_time;
        assert_in_range(status_of(server).checkpoints, cached ? 8 : 0, cached ? 50 : 0);
        request_free(&request);
        stop(server);
    }
    print_message("checkpoints add %.1f%%\n", 100 * (seconds[1] / seconds[0] - 1));
    assert_in_range((int)(1000 * seconds[1] / seconds[0]), 1000, 1030);
}

// The time of twenty turns of an agent, each with 1,500 tokens of tool output and a reply of 300.
static double agent_seconds(struct fake_settings settings, bool marked) {
    enum { START = 20000, TURN = 1500 };
    struct server server = start(settings, SIZE_MAX, NULL);
    ask(server, PROMPT({1, START}));
    double start_time = clock_now();
    for (int length = START + TURN; length <= START + 20 * TURN; length += TURN) {
        struct request request = {.reply_tokens = 300, .mark_count = marked ? 3 : 0};
        request.marks[0] = (struct mark){length - TURN + 100, MARK_MESSAGE};
        request.marks[1] = (struct mark){length - 500, MARK_MESSAGE};
        request.marks[2] = (struct mark){length - 4, MARK_STABLE};
        submit(server, &request, PROMPT({1, length}));
        await(server, &request);
    }
    double seconds = clock_now() - start_time;
    stop(server);
    return seconds;
}

static void checkpoints_add_at_most_five_percent_to_an_agents_turn(void **state) {
    (void)state;
    // Qwen3.6 27B with its sizes divided by 1,024: it reads 2,000 tokens a second, generates 50, and copies at 4 GB/s.
    struct fake_settings settings = fake_settings_for(MEMORY_HYBRID, true);
    settings.shape.context = 1 << 16;
    settings.shape.call_tokens = 2048;
    settings.shape.layout.row_bytes = 64;
    settings.shape.layout.state_bytes = 150 << 10;
    settings.token_seconds = 5e-4;
    settings.pass_seconds = 0.02;
    settings.byte_seconds = 0;
    double without_copies_or_splits = agent_seconds(settings, false);
    settings.byte_seconds = 1024 / 4e9;
    double ratio = agent_seconds(settings, true) / without_copies_or_splits;
    print_message("checkpoints add %.1f%%\n", 100 * (ratio - 1));
    assert_in_range((int)(1000 * ratio), 1001, 1050);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(a_repeat_reads_nothing),
        SCENARIO(a_conversation_outlives_its_slot),
        SCENARIO(no_budget_keeps_only_live_conversations),
        SCENARIO(concurrent_requests_read_a_prefix_once),
        SCENARIO(a_cancelled_read_is_kept),
        SCENARIO(replies_that_outgrow_the_context_take_turns),
        SCENARIO(a_short_request_passes_a_long_read),
        SCENARIO(one_off_requests_leave_a_conversation_alone),
        SCENARIO(an_uncached_request_leaves_no_trace),
        SCENARIO(a_short_request_does_not_pay_for_an_idle_neighbour),
        SCENARIO(an_edit_resumes_at_its_message),
        SCENARIO(a_first_fork_near_the_end_of_a_document_loses_little),
        SCENARIO(a_warmed_turn_reads_only_its_new_message),
        SCENARIO(a_request_cuts_warming_short_and_keeps_its_work),
        SCENARIO(warming_stops_for_wrong_guesses_until_one_is_right),
        cmocka_unit_test(checkpoints_add_at_most_five_percent_to_an_agents_turn),
        cmocka_unit_test(neighbouring_window_checkpoints_share_rows),
        cmocka_unit_test(checkpoints_add_at_most_three_percent_to_a_cold_prompt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
