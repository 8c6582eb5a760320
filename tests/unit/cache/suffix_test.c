#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cache/suffix.h"
#include "simulation/random.h"

enum { VOCAB = 50000, DRAFT = 16 };

static const struct tenant MINE = {{1}}, THEIRS = {{2}};

static void append_random(struct tokens *text, uint64_t seed, int count) {
    for (int i = 0; i < count; i++)
        tokens_append(text, &(token_id){random_below(&seed, VOCAB)}, 1);
}

// Appends `count` tokens of `source`, one at a time as a reply does. Returns how many of them were drafted.
static int copy(struct suffix *suffix, struct tokens *text, const token_id *source, int count) {
    int right = 0;
    for (int i = 0; i < count; i++) {
        token_id draft[DRAFT];
        float chances[DRAFT];
        right += suffix_draft(suffix, text, DRAFT, draft, chances) > 0 && draft[0] == source[i];
        tokens_append(text, &source[i], 1);
    }
    return right;
}

static void it_finds_any_place_in_a_long_prompt_and_goes_on_after_an_edit(void **state) {
    (void)state;
    struct tokens prompt = {0}, text = {0}, other = {0};
    append_random(&prompt, 1, 250000);
    append_random(&other, 2, 40);
    tokens_append(&text, prompt.ids, prompt.count);
    struct suffix *suffix = suffix_new(NULL, (struct cache_key){&MINE, text.ids, text.count});
    assert_int_equal(copy(suffix, &text, other.ids, other.count), 0);
    for (int start = 100; start < prompt.count - 200; start += 9973) {
        assert_true(copy(suffix, &text, prompt.ids + start, 50) >= 46);
        copy(suffix, &text, other.ids, 1);
        assert_int_equal(copy(suffix, &text, prompt.ids + start + 53, 50), 49);
    }
    suffix_free(suffix);
    tokens_free(&prompt);
    tokens_free(&text);
    tokens_free(&other);
}

static int drafted_from(const struct cache *cache, const struct tenant *tenant, const struct tokens *prompt,
                        const token_id *source) {
    struct tokens text = {0};
    tokens_append(&text, prompt->ids, prompt->count);
    struct suffix *suffix = suffix_new(cache, (struct cache_key){tenant, text.ids, text.count});
    int right = copy(suffix, &text, source, 60);
    suffix_free(suffix);
    tokens_free(&text);
    return right;
}

static void it_finds_every_branch_of_its_tenant_and_none_of_another(void **state) {
    (void)state;
    enum { BRANCHES = 12, LENGTH = 700 };
    struct cache *cache = cache_new(&(struct cache_settings){
        .layout = {.kind = MEMORY_RECURRENT, .state_bytes = 8}, .budget = SIZE_MAX, .holders = BRANCHES});
    struct tokens texts[BRANCHES] = {0};
    uint64_t random = 3;
    for (int i = 0; i < BRANCHES; i++) {
        if (i)
            tokens_append(&texts[i], texts[random_below(&random, i)].ids, random_below(&random, LENGTH - 100));
        append_random(&texts[i], (uint64_t)i + 10, LENGTH - texts[i].count);
        cache_hold(cache, i, (struct cache_key){&MINE, texts[i].ids, LENGTH},
                   (struct cache_use){.prompt_count = LENGTH});
    }
    for (int own = 0; own < BRANCHES; own++) {
        for (int i = 0; i < BRANCHES; i++) {
            const token_id *end = texts[i].ids + LENGTH - 60;
            assert_true(drafted_from(cache, &MINE, &texts[own], end) >= 55);
            assert_true(i == own || drafted_from(cache, &THEIRS, &texts[own], end) == 0);
        }
    }
    for (int i = 0; i < BRANCHES; i++)
        tokens_free(&texts[i]);
    cache_free(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_finds_any_place_in_a_long_prompt_and_goes_on_after_an_edit),
        cmocka_unit_test(it_finds_every_branch_of_its_tenant_and_none_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
