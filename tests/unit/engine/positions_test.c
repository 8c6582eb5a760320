// Runs of cells, their positions, and the stamp that keeps one image's rows from another.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "engine/state_section.h"

static void append_text(struct tokens *tokens, int count) {
    for (token_id id = 0; id < count; id++)
        tokens_append(tokens, &id, 1);
}

static void test_a_grid_takes_the_positions_of_its_longer_side(void **state) {
    (void)state;
    struct tokens tokens = {0};
    append_text(&tokens, 10);
    cells_append(&tokens, (uint8_t[CELLS_NAME_BYTES]){1}, 12, 4);
    cells_append(&tokens, (uint8_t[CELLS_NAME_BYTES]){2}, 14, 2);
    struct positions positions = {0};
    positions_append(&positions, 0, tokens.ids, 17);
    positions_append(&positions, 17, tokens.ids + 17, tokens.count - 17);
    struct cell_place last = positions_place(&positions, 21);
    assert_true(last.position == 10 && last.x == 13 && last.y == 12);
    assert_int_equal(positions_place(&positions, 22).position, 14);
    assert_int_equal(positions_place(&positions, 36).position, 21);
    assert_int_equal(cells_whole(tokens.ids, 21), 10);
    assert_int_equal(cells_whole(tokens.ids, 30), 22);
    assert_int_equal(cells_end(tokens.ids, 10, tokens.count), 22);
    positions_cut(&positions, 22);
    assert_int_equal(positions_place(&positions, 36).position, 28);
    positions_free(&positions);
    tokens_free(&tokens);
}

static void test_every_place_leads_back_to_its_index(void **state) {
    (void)state;
    unsigned seed = 1;
    struct tokens tokens = {0};
    for (int image = 0; image < 200; image++) {
        int columns = 1 + rand_r(&seed) % 9, rows = CELLS_HEAD + rand_r(&seed) % 5;
        append_text(&tokens, rand_r(&seed) % 3);
        cells_append(&tokens, (uint8_t[CELLS_NAME_BYTES]){0}, columns * rows, rand_r(&seed) % 4 ? columns : 0);
    }
    struct positions positions = {0};
    positions_append(&positions, 0, tokens.ids, tokens.count);
    for (int index = 0; index < tokens.count + 5; index++)
        assert_int_equal(positions_index(&positions, positions_place(&positions, index)), index);
    positions_free(&positions);
    tokens_free(&tokens);
}

static void test_the_row_of_an_image_that_starts_alike_is_refused(void **state) {
    (void)state;
    uint8_t names[2][CELLS_NAME_BYTES] = {{0}};
    names[1][20] = 1;
    struct tokens tokens[2] = {{0}};
    struct positions positions[2] = {{0}};
    for (int i = 0; i < 2; i++) {
        cells_append(&tokens[i], names[i], CELLS_HEAD, 0);
        positions_append(&positions[i], 0, tokens[i].ids, CELLS_HEAD);
    }
    assert_int_equal(tokens[0].ids[0], tokens[1].ids[0]);

    const uint32_t section[] = {1, 1, 0, 1, 0, 0, 0}; // one stream, one cell, no layers
    struct text bytes = {(const char *)section, sizeof section};
    struct section_format format = {0};
    assert_true(section_learn(&format, (struct section_variant){0}, &(struct text){bytes.data, bytes.size}, 1));
    struct snapshot saved = {0};
    assert_true(row_runs_reserve(&saved.rows, 0, 1, format.row_bytes));
    format.positions = &positions[0];
    assert_true(section_read(&format, &bytes, saved.rows.items, 1));
    struct buffer out = {0};
    assert_true(section_write(&format, &saved.rows, 0, 1, &out));
    format.positions = &positions[1];
    assert_false(section_write(&format, &saved.rows, 0, 1, &out));

    buffer_free(&out);
    snapshot_free(&saved);
    section_format_free(&format);
    for (int i = 0; i < 2; i++) {
        positions_free(&positions[i]);
        tokens_free(&tokens[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_grid_takes_the_positions_of_its_longer_side),
        cmocka_unit_test(test_every_place_leads_back_to_its_index),
        cmocka_unit_test(test_the_row_of_an_image_that_starts_alike_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
