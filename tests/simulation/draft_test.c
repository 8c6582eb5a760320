// Scripted drafts on the fake engine: the client checks every row of logits that it is given against a cold run.
#include "base/clock.h"
#include "base/memory.h"
#include "simulation/scene.h"

enum { LONGEST = 5, CLIENTS = 3, PROMPT_TOKENS = 40 };

static void finish(struct server server, struct request *request) {
    while (!request->done)
        scheduler_step(server.scheduler);
    assert_int_equal(request->end, JOB_STOPPED);
    assert_int_equal(request->wrong_logits, 0);
}

// Requests side by side, and then the next turn of each, which reads only the token that ended the reply.
static void converse(struct fake_settings settings, int reply_tokens, int *accepted) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request requests[CLIENTS] = {0};
    for (int i = 0; i < CLIENTS; i++) {
        requests[i].reply_tokens = reply_tokens + i;
        submit(server, &requests[i], PROMPT({(uint64_t)i + 1, PROMPT_TOKENS}));
    }
    for (int i = 0; i < CLIENTS; i++)
        finish(server, &requests[i]);
    for (struct request *request = requests; request < requests + CLIENTS; request++) {
        assert_int_equal(request->reply.count, request->reply_tokens);
        *accepted += request->job.report.accepted;
        struct request turn = {.reply_tokens = 3};
        tokens_append(&turn.prompt, request->prompt.ids, request->prompt.count);
        tokens_append(&turn.prompt, request->reply.ids, request->reply.count);
        request_send(&turn, server.scheduler, engine_shape(server.engine));
        assert_int_equal(await(server, &turn), 1);
        request_free(request);
    }
    stop(server);
}

static void a_draft_may_fail_or_the_reply_end_anywhere(struct fake_settings settings) {
    for (int kept_states = 0; kept_states <= LONGEST; kept_states += LONGEST) {
        fake_add_drafts(&settings, LONGEST, 0, kept_states);
        settings.shape.draft_limits.fixed = true;
        for (settings.wrong_at = 1; settings.wrong_at <= LONGEST + 1; settings.wrong_at++) {
            int accepted = 0;
            for (int reply_tokens = 1; reply_tokens <= 3 * LONGEST; reply_tokens++)
                converse(settings, reply_tokens, &accepted);
            assert_int_equal(accepted > 0, settings.wrong_at > 1);
        }
    }
}

// The fake clock's time for a long reply.
static double reply_seconds(struct fake_settings settings) {
    struct server server = start(settings, SIZE_MAX, NULL);
    struct request request = {.reply_tokens = 3000};
    submit(server, &request, PROMPT({1, PROMPT_TOKENS}));
    finish(server, &request);
    double seconds = clock_now() - request.first_token_at;
    request_free(&request);
    stop(server);
    return seconds;
}

static void length_follows_acceptance_and_cost(struct fake_settings settings) {
    settings.pass_seconds = 20 * settings.token_seconds;
    double plain = reply_seconds(settings);
    fake_add_drafts(&settings, 8, 16, 0);
    assert_true(reply_seconds(settings) < plain / 3);
    settings.wrong_at = 1;
    assert_true(reply_seconds(settings) < plain * 1.02);

    // Mostly right, but no cheaper to check than to generate.
    settings.wrong_at = 0;
    settings.wrong_one_in = 4;
    settings.token_seconds = 20 * settings.pass_seconds;
    double drafted = reply_seconds(settings);
    settings.shape.drafts = NULL;
    assert_true(drafted < reply_seconds(settings) * 1.02);
}

static void a_dear_mark_ends_drafts(void **state) {
    (void)state;
    struct fake_settings settings = fake_settings_for(MEMORY_RECURRENT, true);
    settings.pass_seconds = 20 * settings.token_seconds;
    settings.byte_seconds = 10 * settings.pass_seconds / (double)settings.shape.layout.state_bytes;
    double plain = reply_seconds(settings);
    fake_add_drafts(&settings, 8, 0, 0);
    settings.wrong_one_in = 3;
    assert_true(reply_seconds(settings) < plain * 1.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(a_draft_may_fail_or_the_reply_end_anywhere),
        SCENARIO(length_follows_acceptance_and_cost),
        cmocka_unit_test(a_dear_mark_ends_drafts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
