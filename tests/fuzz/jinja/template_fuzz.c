// Compiles any bytes as a template and renders it, under limits low enough to keep each run short.
#include <assert.h>

#include "base/utf8.h"
#include "jinja/jinja.h"
#include "jinja/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct limits limits = {.steps = 20000, .memory = 4 << 20, .text = 1 << 20, .stack = 1 << 17};
    struct error error;
    struct jinja *template = jinja_compile((struct text){(const char *)data, size}, &error);
    json_t *variables =
        json_pack("{s:i,s:o,s:[i,i,i],s:{s:f,s:[n,b]},s:[{s:s,s:i}]}", "n", 5, "s", json_string_nocheck("Grüße \xf8 x"),
                  "l", 3, 1, 2, "d", "b", 2.0, "a", true, "rows", "k", "b", "v", 1);
    struct buffer out = {0};
    if (!template || !jj_render_within(template, variables, 0, limits, &out, &error))
        assert(error.kind == ERROR_INVALID && utf8_valid(text_of(error.message)) && out.size == 0);
    buffer_free(&out);
    json_decref(variables);
    jinja_free(template);
    return 0;
}
