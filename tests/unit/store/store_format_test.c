// Slot files, and the files of format version 1, which every later version must still open.
#include "store_fixture.h"

#include "base/buffer.h"

enum { LENGTH = 300 };

static void assert_slot_right(const struct saved_slot *saved, enum memory_kind kind, int length) {
    struct tokens tokens = kit_tokens(1, length + 1);
    assert_int_equal(saved->tokens.count, length);
    assert_memory_equal(saved->tokens.ids, tokens.ids, (size_t)length * sizeof(token_id));
    assert_true(saved->count == 2 && saved->snapshots[1].length == length);
    assert_true(kit_right(&KIT_LAYOUTS[kind], &saved->snapshots[0], kit_key(tokens, length / 2), length));
    assert_true(kit_right(&KIT_LAYOUTS[kind], &saved->snapshots[1], kit_key(tokens, length + 1), 0));
    tokens_free(&tokens);
}

static void a_slot_file_round_trips_for_its_owner_only(void **state) {
    (void)state;
    for (enum memory_kind kind = 0; kind < COUNT_OF(KIT_LAYOUTS); kind++) {
        struct slot_owner owner = kit_owner(kind), tenant = owner, model = owner, small = owner;
        tenant.tenant.digest[5] = model.identity[5] = 1;
        small.context = LENGTH - 1;
        struct saved_slot saved = kit_slot(kind, LENGTH), back;
        uint64_t written, read;
        struct error error;
        assert_true(slot_file_save(folder, "a b.bin", &owner, &saved, &written, &error));
        assert_false(slot_file_save(folder, "a b.bin", &tenant, &saved, &written, &error));
        assert_true(slot_file_load(folder, "a b.bin", &owner, &back, &read, &error));
        assert_int_equal(read, written);
        assert_slot_right(&back, kind, LENGTH);
        saved_slot_free(&back);
        assert_false(slot_file_load(folder, "a b.bin", &tenant, &back, &read, &error));
        assert_non_null(strstr(error.message, "no such slot file"));
        assert_false(slot_file_load(folder, "a b.bin", &model, &back, &read, &error));
        assert_non_null(strstr(error.message, "another model"));
        assert_false(slot_file_load(folder, "a b.bin", &small, &back, &read, &error));
        assert_non_null(strstr(error.message, "context"));
        saved_slot_free(&saved);
    }
}

static bool is_readable(char *bytes, size_t size, const struct slot_owner *owner) {
    FILE *file = fmemopen(bytes, size, "rb");
    struct saved_slot saved;
    struct error error;
    bool readable = slot_file_read(file, size, owner, &saved, &error);
    saved_slot_free(&saved);
    fclose(file);
    return readable;
}

static void every_cut_and_flip_of_a_slot_file_is_refused(void **state) {
    (void)state;
    struct slot_owner owner = kit_owner(MEMORY_HYBRID_WINDOW);
    struct saved_slot saved = kit_slot(MEMORY_HYBRID_WINDOW, 20);
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    assert_true(slot_file_write(file, &owner, &saved));
    fclose(file);
    for (size_t at = 0; at < size; at++) {
        bytes[at] ^= 0x40;
        assert_false(is_readable(bytes, size, &owner));
        bytes[at] ^= 0x40;
        assert_int_equal(is_readable(bytes, at + 1, &owner), at + 1 == size);
    }
    free(bytes);
    saved_slot_free(&saved);
}

static void copy_file(const char *from, const char *to_folder) {
    struct buffer to = {0};
    buffer_printf(&to, "%s%s", to_folder, strrchr(from, '/'));
    FILE *in = alloc_required(fopen(from, "rb")), *out = alloc_required(fopen(to.data, "wb"));
    for (int byte; (byte = getc(in)) != EOF;)
        putc(byte, out);
    fclose(in);
    fclose(out);
    buffer_free(&to);
}

static void version_1_still_opens(void **state) {
    (void)state;
    struct buffer fixture = {0}, prompts = {0};
    buffer_printf(&fixture, "%.*s/version1", (int)(strrchr(__FILE__, '/') - __FILE__), __FILE__);
    struct slot_owner owner = kit_owner(MEMORY_HYBRID_WINDOW);
    struct saved_slot saved;
    uint64_t bytes;
    struct error error;
    assert_true(slot_file_load(fixture.data, "slot.bin", &owner, &saved, &bytes, &error));
    assert_slot_right(&saved, MEMORY_HYBRID_WINDOW, LENGTH);

    buffer_printf(&prompts, "%s/prompts.v1", folder);
    assert_int_equal(mkdir(prompts.data, 0700), 0);
    buffer_append_string(&fixture, "/prompts.v1/*");
    glob_t files;
    assert_int_equal(glob(fixture.data, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        copy_file(files.gl_pathv[i], prompts.data);
    options.layout = owner.layout;
    reopen();
    assert_int_equal(loaded(saved.tokens, LENGTH), LENGTH);
    assert_int_equal(loaded(saved.tokens, LENGTH - 1), 270);
    globfree(&files);
    saved_slot_free(&saved);
    buffer_free(&fixture);
    buffer_free(&prompts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_slot_file_round_trips_for_its_owner_only),
        STORE_TEST(every_cut_and_flip_of_a_slot_file_is_refused),
        STORE_TEST(version_1_still_opens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
