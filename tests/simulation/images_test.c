// Images on the fake engine, where a cell is hashed like any token and the encoder does as a test tells it.
#include <sched.h>

#include "base/memory.h"
#include "simulation/scene.h"

enum {
    IMAGES = 4,
    CELLS = 700,
    TEXT_TOKENS = 40,
    SMALL_ROW = 4,
    HUGE_ROW = 200 << 10
}; // one huge image is claimed at a time

struct projector {
    size_t row_bytes;
    atomic_int started, allowed; // encodings; one waits until it is allowed
    atomic_bool broken;
};

struct stage {
    struct server server;
    struct projector projector;
    struct image items[IMAGES]; // their names differ only at the end, so their first cells are alike
    struct images images;
    int tile;
};

static struct blob *encode(struct projector *projector, struct tile tile, struct error *error) {
    (void)tile;
    for (int number = ++projector->started; number > projector->allowed;)
        sched_yield();
    if (!projector->broken)
        return blob_new(CELLS * projector->row_bytes);
    fail(error, ERROR_INVALID, "broken");
    return NULL;
}

static void open_stage(struct stage *stage, struct fake_settings settings, size_t row_bytes) {
    *stage = (struct stage){.server = start(settings, SIZE_MAX, NULL), .projector = {row_bytes, .allowed = INT32_MAX}};
    scheduler_set_encoder(stage->server.scheduler, (struct encoder){encode, &stage->projector, row_bytes, true});
    stage->images = (struct images){stage->items, IMAGES, IMAGES};
    for (int i = 0; i < IMAGES; i++) {
        stage->items[i] = (struct image){.tiles = &stage->tile, .tile_count = 1};
        cells_append(&stage->items[i].tokens, (uint8_t[CELLS_NAME_BYTES]){[20] = (uint8_t)i}, CELLS, 0);
    }
}

static void close_stage(struct stage *stage) {
    stop(stage->server);
    for (int i = 0; i < IMAGES; i++)
        tokens_free(&stage->items[i].tokens);
}

// In a script, a digit is an image and a letter is a text.
static void send_script(struct stage *stage, struct request *request, const char *script) {
    *request = (struct request){.reply_tokens = 3};
    for (; *script; script++) {
        if (*script > '9')
            append_text(&request->prompt, (uint64_t)*script, TEXT_TOKENS);
        else
            tokens_append(&request->prompt, stage->items[*script - '0'].tokens.ids, CELLS);
    }
    request_send(request, stage->server.scheduler, engine_shape(stage->server.engine));
    request->job.images = &stage->images;
}

static int play(struct stage *stage, const char *script) {
    struct request request;
    send_script(stage, &request, script);
    return await(stage->server, &request);
}

static void step_until_done(struct stage *stage, const struct request *request) {
    while (!request->done)
        if (!scheduler_step(stage->server.scheduler))
            sched_yield();
}

static void images_that_start_alike_are_read_whole(struct fake_settings settings) {
    struct stage stage;
    open_stage(&stage, settings, SMALL_ROW);
    play(&stage, "a0b");
    assert_true(play(&stage, "a1b") >= CELLS + TEXT_TOKENS);
    assert_int_equal(play(&stage, "a2b"), CELLS + TEXT_TOKENS);
    play(&stage, "c210");
    assert_int_equal(stage.projector.started, 3);
    close_stage(&stage);
}

static void a_request_cancelled_inside_an_image_leaves_no_state_there(struct fake_settings settings) {
    struct stage stage;
    open_stage(&stage, settings, SMALL_ROW);
    struct request request;
    send_script(&stage, &request, "a0b");
    while (request.job.report.read_tokens <= TEXT_TOKENS)
        scheduler_step(stage.server.scheduler);
    assert_true(request.job.report.read_tokens < TEXT_TOKENS + CELLS);
    scheduler_cancel(stage.server.scheduler, &request.job);
    step_until_done(&stage, &request);
    request_free(&request);
    assert_true(play(&stage, "a0b") >= CELLS + TEXT_TOKENS);
    assert_int_equal(stage.projector.started, 1);
    close_stage(&stage);
}

static void others_pass_a_request_that_waits_for_the_encoder(struct fake_settings settings) {
    struct stage stage;
    settings.shape.slots = 1;
    open_stage(&stage, settings, SMALL_ROW);
    play(&stage, "a0b");
    stage.projector.allowed = 1;
    struct request waiting[IMAGES];
    const char *scripts[IMAGES] = {"a1b", "c1b", "a2b", "a3b"};
    for (int i = 0; i < IMAGES; i++)
        send_script(&stage, &waiting[i], scripts[i]);
    play(&stage, "d");
    play(&stage, "d0b");
    assert_int_equal(status_of(stage.server).waiting, IMAGES);
    stage.projector.allowed = INT32_MAX;
    for (int i = 0; i < IMAGES; i++)
        await(stage.server, &waiting[i]);
    assert_int_equal(stage.projector.started, IMAGES);
    close_stage(&stage);
}

static void a_later_image_is_awaited_in_the_slot_and_may_fail_there(struct fake_settings settings) {
    struct stage stage;
    open_stage(&stage, settings, HUGE_ROW);
    stage.projector.allowed = 1;
    struct request request;
    send_script(&stage, &request, "a0b1c");
    while (scheduler_step(stage.server.scheduler) || stage.projector.started < 2)
        sched_yield();
    idle(stage.server);
    assert_int_equal(request.job.report.read_tokens, CELLS + 2 * TEXT_TOKENS);
    stage.projector.broken = true;
    stage.projector.allowed = INT32_MAX;
    step_until_done(&stage, &request);
    assert_int_equal(request.end, JOB_FAILED);
    assert_string_equal(request.job.report.error.message, "broken");
    request_free(&request);
    stage.projector.broken = false;
    assert_int_equal(play(&stage, "a0b1c"), CELLS + TEXT_TOKENS);
    close_stage(&stage);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(images_that_start_alike_are_read_whole),
        SCENARIO(a_request_cancelled_inside_an_image_leaves_no_state_there),
        SCENARIO(others_pass_a_request_that_waits_for_the_encoder),
        SCENARIO(a_later_image_is_awaited_in_the_slot_and_may_fail_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
