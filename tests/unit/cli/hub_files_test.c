// Which of a repository's files a name picks, and which paths may become files.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // error.h has its own

#include "base/buffer.h"
#include "base/memory.h"
#include "base/words.h"
#include "cli/hub_files.h"

// `expected` is the parts with a space after each, or else the error.
static void check_choice(const char *listing, struct hub_wish wish, const char *expected) {
    struct arena arena = {0};
    struct words paths = {0};
    struct hub_files files = {0}, parts = {0};
    words_split(&paths, listing, " ", &arena);
    for (int i = 0; i < paths.count; i++)
        hub_files_add(&files, (struct hub_file){.path = paths.items[i]});
    struct error error;
    struct buffer chosen = {0};
    bool ok = hub_choose(&files, wish, &parts, &error);
    for (size_t i = 0; i < parts.count; i++)
        buffer_printf(&chosen, "%s ", parts.items[i].path);
    assert_string_equal(ok ? chosen.data : error.message, expected);
    buffer_free(&chosen);
    hub_files_free(&parts);
    hub_files_free(&files);
    arena_free(&arena);
}

static void usual_quants_come_first(void **state) {
    (void)state;
    struct hub_wish any = {0};
    check_choice("m-F16.gguf m-Q8_0.gguf m.q4_k_m.gguf", any, "m.q4_k_m.gguf ");
    check_choice("m-F16.gguf m-Q8_0.gguf", any, "m-Q8_0.gguf ");
    check_choice("README.md mmproj-Q8_0.gguf imatrix.gguf d/mtp-m-Q4_K_M.gguf m-F16.gguf", any, "m-F16.gguf ");
}

static void a_quant_is_a_whole_word(void **state) {
    (void)state;
    check_choice("m-BF16.gguf m-F16.gguf", (struct hub_wish){.quant = "f16"}, "m-F16.gguf ");
    check_choice("m-Q6_K_L.gguf m-Q6_K.gguf", (struct hub_wish){.quant = "Q6_K"}, "m-Q6_K.gguf ");
    check_choice("m-UD-Q4_K_XL.gguf", (struct hub_wish){.quant = "Q4_K_XL"}, "m-UD-Q4_K_XL.gguf ");
    check_choice("a.gguf b.gguf", (struct hub_wish){.quant = "Q2_K"}, "it has no Q2_K, only a.gguf, b.gguf");
}

static void a_split_model_needs_every_part(void **state) {
    (void)state;
    const char *both = "Q8_0/m-00001-of-00002.gguf Q8_0/m-00002-of-00002.gguf ";
    check_choice("Q8_0/m-00002-of-00002.gguf Q8_0/m-00001-of-00002.gguf", (struct hub_wish){.quant = "q8_0"}, both);
    check_choice(both, (struct hub_wish){.file = "Q8_0/m-00002-of-00002.gguf"}, both);
    check_choice("m-00001-of-00002.gguf", (struct hub_wish){0}, "it lacks the part m-00002-of-00002.gguf");
}

static void only_paths_inside_the_snapshot_are_safe(void **state) {
    (void)state;
    const char *safe[] = {"m.gguf", "a b/m..gguf", ".hidden/m.gguf"};
    const char *unsafe[] = {"", "/m.gguf", "../m.gguf", "a/../../m", "a//m", "a/./m", "a/", "a\\m", "a\nm"};
    for (size_t i = 0; i < COUNT_OF(safe); i++)
        assert_true(hub_path_is_safe(safe[i]));
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        assert_false(hub_path_is_safe(unsafe[i]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_quants_come_first),
        cmocka_unit_test(a_quant_is_a_whole_word),
        cmocka_unit_test(a_split_model_needs_every_part),
        cmocka_unit_test(only_paths_inside_the_snapshot_are_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
