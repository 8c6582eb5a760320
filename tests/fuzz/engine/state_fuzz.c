// A section of a state blob. One whose format can be learned must survive a round trip through our rows, and whatever
// follows it is read in that format.
#include <assert.h>
#include <string.h>

#include "engine/state_section.h"

static struct row_runs read_rows(const struct section_format *format, struct text *bytes, int cells, bool *whole) {
    struct row_runs runs = {0};
    *whole = row_runs_reserve(&runs, 0, cells, format->row_bytes) && section_read(format, bytes, runs.items, 1);
    return runs;
}

static void check_round_trip(const struct section_format *format, struct text bytes, int cells) {
    bool whole;
    struct snapshot first = {.rows = read_rows(format, &bytes, cells, &whole)};
    assert(whole);
    struct buffer written = {0};
    whole = section_write(format, &first.rows, 0, cells, &written);
    assert(whole);
    bytes = buffer_text(&written);
    struct snapshot second = {.rows = read_rows(format, &bytes, cells, &whole)};
    assert(whole && bytes.size == 0);
    assert(memcmp(first.rows.items->rows->data, second.rows.items->rows->data, cells * format->row_bytes) == 0);
    buffer_free(&written);
    snapshot_free(&first);
    snapshot_free(&second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    struct section_variant variant = {(size_t)(data[0] & 3) * 4, (size_t)(data[0] >> 2 & 1) * 4, data[0] & 8};
    int cells = 1 + data[1] % 8;
    struct text section = {(const char *)data + 2, size - 2}, rest = section;
    struct section_format format = {0};
    if (section_learn(&format, variant, &rest, cells)) {
        check_round_trip(&format, section, cells);
        bool whole;
        struct snapshot next = {.rows = read_rows(&format, &rest, cells, &whole)};
        struct buffer written = {0};
        assert(!whole || section_write(&format, &next.rows, 0, cells, &written));
        buffer_free(&written);
        snapshot_free(&next);
    }
    section_format_free(&format);
    return 0;
}
