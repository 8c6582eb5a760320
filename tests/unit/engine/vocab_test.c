// Compares our tokenizer with libllama's. GGUF paths as arguments replace the usual vocabularies.
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "engine/vocab_memo.h"
#include "vocab_fixture.h"

// cmocka has a macro of the same name as our error function, so it comes last.
#include <cmocka.h>

static struct vocab_fixture fixture;
static const uint8_t tenant[TENANT_DIGEST_SIZE] = {1};

static struct tokens ours(struct text text, struct tokenize_options options) {
    struct tokens tokens = {0};
    struct error error;
    assert_true(vocab_tokenize_with(fixture.vocab, text, &options, &tokens, &error));
    return tokens;
}

static struct tokens engines(struct text text, unsigned flags) {
    struct tokens tokens = {.ids = alloc_zeroed(3 * text.size + 8, sizeof(token_id))};
    tokens.count = llama_tokenize(vocab_handle(fixture.vocab), text.data, (int)text.size, tokens.ids,
                                  3 * (int)text.size + 8, flags & TOKENIZE_ADD_SPECIAL, flags & TOKENIZE_PARSE_CONTROL);
    return tokens;
}

static void assert_same(struct tokens a, struct tokens b) {
    assert_int_equal(a.count, b.count);
    assert_int_equal(tokens_common(a.ids, a.count, b.ids, b.count), a.count);
    tokens_free(&a);
    tokens_free(&b);
}

static struct tokens special_tokens(void) {
    struct tokens specials = {0};
    const unsigned special = LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_USER_DEFINED | LLAMA_TOKEN_ATTR_UNKNOWN;
    for (token_id id = 0; id < vocab_size(fixture.vocab); id++)
        tokens_append(&specials, &id, (llama_vocab_get_attr(vocab_handle(fixture.vocab), id) & special) != 0);
    return specials;
}

static struct buffer random_text(uint64_t *seed, const struct tokens *specials) {
    static const char *const bits[] = {" ",    "  ", "\n", "\r\n", "\t",   "     ", "'s",
                                       "1234", "<",  "|>", "é",    "漢字", "🦙",  "▁"};
    struct buffer raw = {0};
    for (int parts = random_below(seed, 24); parts > 0; parts--) {
        int kind = random_below(seed, 8);
        struct text special = vocab_piece(fixture.vocab, specials->ids[random_below(seed, specials->count)]);
        if (kind < 3)
            buffer_append_string(&raw, bits[random_below(seed, COUNT_OF(bits))]);
        else if (kind < 5)
            buffer_append(&raw, special.data, special.size - (size_t)(kind == 3 && random_below(seed, 2)));
        else
            buffer_append_text(&raw, vocab_piece(fixture.vocab, random_below(seed, vocab_size(fixture.vocab))));
    }
    struct buffer text = {0};
    utf8_append_repaired(&text, buffer_text(&raw), true);
    buffer_free(&raw);
    return text;
}

static void *compare_random_texts(void *seed) {
    struct tokens specials = special_tokens();
    for (int round = 0; round < 500; round++) {
        struct buffer buffer = random_text(seed, &specials);
        struct text text = buffer_text(&buffer);
        unsigned flags = (unsigned)round % 4;
        for (int pass = 0; pass < 2; pass++)
            assert_same(ours(text, (struct tokenize_options){.flags = flags, .tenant = tenant}), engines(text, flags));
        struct byte_range all = {0, text.size};
        assert_same(ours(text, (struct tokenize_options){.flags = flags, .plain = &all, .plain_count = 1}),
                    engines(text, flags & ~TOKENIZE_PARSE_CONTROL));
        buffer_free(&buffer);
    }
    tokens_free(&specials);
    return NULL;
}

static void two_threads_get_the_engines_tokens(void **state) {
    (void)state;
    uint64_t seeds[] = {1, 2};
    pthread_t other;
    assert_int_equal(pthread_create(&other, NULL, compare_random_texts, &seeds[0]), 0);
    compare_random_texts(&seeds[1]);
    pthread_join(other, NULL);
}

static token_id first_control(void) {
    token_id id = 0;
    while (!vocab_is_control(fixture.vocab, id))
        id++;
    return id;
}

static void typed_control_tokens_stay_text_and_offsets_are_located(void **state) {
    (void)state;
    token_id control = first_control();
    struct text mark = vocab_piece(fixture.vocab, control);
    struct buffer text = {0};
    buffer_printf(&text, "%.*sa%.*sb%.*s", (int)mark.size, mark.data, (int)mark.size, mark.data, (int)mark.size,
                  mark.data);
    struct byte_range typed = {mark.size + 2, mark.size + 3};
    size_t offsets[] = {0, 1, mark.size, text.size - mark.size, text.size};
    int positions[COUNT_OF(offsets)];
    struct tokens tokens =
        ours(buffer_text(&text),
             (struct tokenize_options){TOKENIZE_PARSE_CONTROL, &typed, 1, offsets, positions, COUNT_OF(offsets), NULL});
    int expected[] = {0, 0, 1, tokens.count - 1, tokens.count};
    assert_memory_equal(positions, expected, sizeof expected);
    struct tokens wanted = {0};
    struct tokens middle = engines(text_slice(buffer_text(&text), mark.size, text.size - mark.size), 0);
    tokens_append(&wanted, &control, 1);
    tokens_append(&wanted, middle.ids, middle.count);
    tokens_append(&wanted, &control, 1);
    assert_same(tokens, wanted);
    size_t size = 0;
    assert_int_equal(vocab_find_control(fixture.vocab, buffer_text(&text), 1, &size), mark.size + 1);
    assert_int_equal(size, mark.size);
    assert_int_equal(vocab_find_control(fixture.vocab, TEXT("a < b"), 0, &size), TEXT_NOT_FOUND);
    tokens_free(&middle);
    buffer_free(&text);
}

static double seconds_to_tokenize(struct text text, const uint8_t *owner) {
    clock_t start = clock();
    struct tokens tokens = ours(text, (struct tokenize_options){.flags = TOKENIZE_PARSE_CONTROL, .tenant = owner});
    tokens_free(&tokens);
    return (double)(clock() - start) / CLOCKS_PER_SEC;
}

static void long_runs_are_quick_and_exact(void **state) {
    (void)state;
    const struct text units[] = {TEXT("\n"),
                                 TEXT(" "),
                                 TEXT("a"),
                                 TEXT("7"),
                                 TEXT("="),
                                 TEXT("漢"),
                                 vocab_piece(fixture.vocab, first_control())};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct buffer text = {0};
        for (int copies = 0; copies < 100000; copies++)
            buffer_append_text(&text, units[i]);
        buffer_append_byte(&text, 'x');
        assert_true(seconds_to_tokenize(buffer_text(&text), NULL) < 3);
        struct text start = text_slice(buffer_text(&text), 0, (i < 2 ? 128 : 1000) * units[i].size);
        assert_same(ours(start, (struct tokenize_options){.flags = TOKENIZE_PARSE_CONTROL}),
                    engines(start, TOKENIZE_PARSE_CONTROL));
        buffer_free(&text);
    }
}

static void the_memo_serves_only_its_tenant(void **state) {
    (void)state;
    struct buffer text = {0};
    for (int line = 0; line < 9000; line++) {
        buffer_printf(&text, "Here is line %d of the talk.\n", line);
        if (line % 40 == 0)
            buffer_append_text(&text, vocab_piece(fixture.vocab, first_control()));
    }
    double cold = seconds_to_tokenize(buffer_text(&text), tenant);
    double warm = seconds_to_tokenize(buffer_text(&text), tenant);
    double other = seconds_to_tokenize(buffer_text(&text), (uint8_t[TENANT_DIGEST_SIZE]){[31] = 1});
    print_message("%zu bytes: %.1f ms, then %.2f ms\n", text.size, 1e3 * cold, 1e3 * warm);
    assert_true(2 * warm < cold && 2 * warm < other);
    buffer_free(&text);
}

static void the_memo_keeps_what_is_used_and_drops_the_rest(void **state) {
    (void)state;
    struct memo *memo = memo_new(4096);
    struct tokens out = {0};
    for (token_id id = 0; id < 1000; id++) {
        memo_store(memo, (struct text){(const char *)&id, sizeof id}, &id, 1);
        assert_true(memo_recall(memo, TEXT("\0\0\0\0"), &out));
        assert_int_equal(out.ids[id], 0);
    }
    assert_false(memo_recall(memo, (struct text){(const char *)&(token_id){1}, sizeof(token_id)}, &out));
    tokens_free(&out);
    memo_free(memo);
}

static void bad_input_is_refused(void **state) {
    (void)state;
    struct error error;
    struct tokens tokens = {0};
    struct buffer text = {0};
    assert_false(vocab_tokenize(fixture.vocab, TEXT("ok \xF4\x90\x80\x80"), TOKENIZE_ADD_SPECIAL, &tokens, &error));
    assert_non_null(strstr(error.message, "UTF-8"));
    assert_int_equal(tokens.count, 0);
    assert_false(vocab_detokenize(fixture.vocab, (token_id[]){-1}, 1, &text, &error));
    assert_false(vocab_detokenize(fixture.vocab, (token_id[]){vocab_size(fixture.vocab)}, 1, &text, &error));
    tokens_free(&tokens);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_threads_get_the_engines_tokens),
        cmocka_unit_test(typed_control_tokens_stay_text_and_offsets_are_located),
        cmocka_unit_test(long_runs_are_quick_and_exact),
        cmocka_unit_test(the_memo_serves_only_its_tenant),
        cmocka_unit_test(the_memo_keeps_what_is_used_and_drops_the_rest),
        cmocka_unit_test(bad_input_is_refused),
    };
    char *usual[] = {"llama", "smollm2-dense", NULL};
    int failures = 0;
    for (char **name = count > 1 ? arguments + 1 : usual; *name; name++) {
        fixture = fixture_load(*name);
        print_message("%s\n", *name);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
        fixture_free(fixture);
    }
    return failures > 0;
}
