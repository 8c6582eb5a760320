// The interpreter's entry points and the limits of a render.
#include "jinja/jinja.h"

#include <stdlib.h>

#include "jinja/evaluate.h"

static const struct limits default_limits = {
    .steps = 30000000,      // a fraction of a second; see add_allowance
    .memory = 1024UL << 20, // tens of copies of the largest conversation
    .text = 256UL << 20,    // ten times the largest conversation
    .stack = 512UL << 10,   // half of the smallest thread's stack
};

struct jinja *jinja_compile(struct text source, struct error *error) {
    struct jinja *template = alloc_zeroed(1, sizeof *template);
    if (jj_parse(template, source, error))
        return template;
    jinja_free(template);
    return NULL;
}

void jinja_free(struct jinja *template) {
    if (template)
        arena_free(&template->arena);
    free(template);
}

// Real templates pass over their text a few times, and some look at every other message for each message.
static void add_allowance(struct render *r) {
    enum { STEPS_PER_BYTE = 16, STEPS_PER_PAIR = 48, MOST_STEPS = 2000000000 };
    size_t width = MIN(r->input_width, MOST_STEPS / STEPS_PER_PAIR);
    r->limits.steps += MIN(STEPS_PER_BYTE * r->input_bytes + STEPS_PER_PAIR * width * width, MOST_STEPS);
}

static struct frame *load_inputs(struct render *r, const struct scope *inputs, const json_t *variables) {
    struct frame *frame = jj_enter(r, NULL, inputs);
    for (const struct symbol *symbol = inputs->symbols; symbol; symbol = symbol->next) {
        const json_t *json = json_object_getn(variables, symbol->name.data, symbol->name.size);
        if (json)
            frame->slots[symbol->slot] = jj_import(r, json);
        else if (symbol->global)
            frame->slots[symbol->slot] = (struct value){.type = TYPE_FUNCTION, .function = symbol->global};
    }
    return frame;
}

static bool run(struct render *r, const struct jinja *template, const json_t *variables) {
    if (setjmp(r->escape))
        return false;
    const struct frame *inputs = load_inputs(r, template->inputs, variables);
    add_allowance(r);
    jj_run_block(r, inputs, template->root);
    return true;
}

bool jj_render_within(const struct jinja *template, const json_t *variables, time_t now, struct limits limits,
                      struct buffer *out, struct error *error) {
    struct render r = {.limits = limits, .out = out, .out_start = out->size, .line = 1, .now = now, .error = error};
    r.stack_base = (uintptr_t)__builtin_frame_address(0);
    bool rendered = run(&r, template, variables);
    if (!rendered)
        buffer_truncate(out, r.out_start);
    jj_free_heap(&r);
    return rendered;
}

bool jinja_render(const struct jinja *template, const json_t *variables, time_t now, struct buffer *out,
                  struct error *error) {
    return jj_render_within(template, variables, now, default_limits, out, error);
}

// No limits apply: the work is in proportion to the value, whose size and depth its parser has bounded.
void jinja_write_json(const json_t *value, struct buffer *out) {
    struct error error;
    struct render r = {.limits = {SIZE_MAX, SIZE_MAX / 2, UINT32_MAX, SIZE_MAX}, .out = out, .error = &error};
    if (setjmp(r.escape))
        abort(); // out of memory, which ends the process everywhere else too
    jj_print_json(&r, jj_import(&r, value), &JSON_STYLE_PLAIN, 0);
    jj_free_heap(&r);
}
