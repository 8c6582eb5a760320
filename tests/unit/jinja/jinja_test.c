// What the comparison with Jinja2 cannot show: stray bytes, threads, the input left alone, and the heap's limit.
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include "jinja/jinja.h"
#include "jinja/render.h"

#include <cmocka.h> // last, because its macro `fail` would garble error.h

static struct jinja *compile(const char *source) {
    struct error error;
    struct jinja *template = jinja_compile(text_of(source), &error);
    assert_non_null(template);
    return template;
}

static void stray_bytes_pass_through(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{{ s|length }}", "5"},
        {"{{ s|upper }}", "\xf8Q\xffÉ\xf9"},
        {"{{ s[::-1] }}", "\xf9é\xffq\xf8"},
        {"{{ s[2] }}{{ s[-1] }}{{ s|trim|e }}", "\xff\xf9\xf8q\xffé\xf9"},
        {"{{ s.strip(s[0]) }}", "q\xffé\xf9"},
        {"{{ [s] }}", "['\xf8q\xffé\xf9']"},
        {"{{ s|tojson }}", "\"\xf8q\xffé\xf9\""},
        {"{{ s|tojson(ensure_ascii=true) }}", "\"\xf8q\xff\\u00e9\xf9\""},
    };
    json_t *variables = json_pack("{s:o}", "s", json_string_nocheck("\xf8q\xffé\xf9"));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct jinja *template = compile(cases[i][0]);
        struct buffer out = {0};
        struct error error;
        assert_true(jinja_render(template, variables, 0, &out, &error));
        assert_string_equal(out.data, cases[i][1]);
        buffer_free(&out);
        jinja_free(template);
    }
    json_decref(variables);
}

struct job {
    const struct jinja *template;
    const json_t *variables;
    int correct;
};

enum { RENDERS = 200 };

static void *render_often(void *argument) {
    struct job *job = argument;
    for (int i = 0; i < RENDERS; i++) {
        struct buffer out = {0};
        struct error error;
        job->correct += jinja_render(job->template, job->variables, 0, &out, &error) && !strcmp(out.data, "2[1]3{}");
        buffer_free(&out);
    }
    return NULL;
}

static void threads_share_a_template_and_its_input(void **state) {
    (void)state;
    struct jinja *template = compile("{{ l.pop() }}{{ l }}{{ d.pop('a') }}{{ d }}");
    json_t *variables = json_pack("{s:[i,i],s:{s:i}}", "l", 1, 2, "d", "a", 3);
    pthread_t threads[4];
    struct job jobs[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        jobs[i] = (struct job){template, variables, 0};
        assert_int_equal(pthread_create(&threads[i], NULL, render_often, &jobs[i]), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(jobs[i].correct, RENDERS);
    }
    json_decref(variables);
    jinja_free(template);
}

static bool fits_one_mib(const char *source, struct buffer *out, struct error *error) {
    struct jinja *template = compile(source);
    struct limits limits = {.steps = 100000000, .memory = 1 << 20, .text = 1 << 20, .stack = 1 << 18};
    bool rendered = jj_render_within(template, NULL, 0, limits, out, error);
    jinja_free(template);
    return rendered;
}

static void only_live_values_count_against_memory(void **state) {
    (void)state;
    struct buffer out = {0};
    struct error error;
    assert_true(fits_one_mib("a{% for i in range(9999) %}{% set x = [i] * 99 %}{% endfor %}", &out, &error));
    assert_false(
        fits_one_mib("b{% set l = [] %}{% for i in range(9999) %}{{ l.append([i] * 99) }}{% endfor %}", &out, &error));
    assert_string_equal(error.message, "line 1: the template needs more than 1 MiB of memory");
    assert_string_equal(out.data, "a"); // a failure adds nothing
    buffer_free(&out);
}

static void json_is_written_as_by_tojson(void **state) {
    (void)state;
    json_t *value = json_loads("{\"b\":[1.0,1e-7,null],\"a\":\"é/\\n\"}", 0, NULL);
    struct buffer out = {0};
    jinja_write_json(value, &out);
    assert_string_equal(out.data, "{\"b\": [1.0, 1e-07, null], \"a\": \"é/\\n\"}");
    buffer_free(&out);
    json_decref(value);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stray_bytes_pass_through),
        cmocka_unit_test(threads_share_a_template_and_its_input),
        cmocka_unit_test(only_live_values_count_against_memory),
        cmocka_unit_test(json_is_written_as_by_tojson),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
