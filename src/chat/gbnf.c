#include "chat/gbnf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/intern.h"
#include "base/memory.h"
#include "chat/gbnf_automaton.h"

// A unit is about ten nanoseconds. All the tools of an agent take a hundredth of this.
enum { BUDGET = 40000000 };

struct memo_table {
    struct intern keys;
    const char ***slots; // owned; each slot is in the builder's arena, so it never moves
    size_t capacity;
};

struct gbnf {
    struct buffer text;
    struct arena arena;
    struct memo_table bodies, memos;
    int names;
    long budget;
};

struct gbnf *gbnf_new(void) {
    struct gbnf *gbnf = alloc_zeroed(1, sizeof *gbnf);
    gbnf->budget = BUDGET;
    return gbnf;
}

void gbnf_free(struct gbnf *gbnf) {
    if (!gbnf)
        return;
    buffer_free(&gbnf->text);
    arena_free(&gbnf->arena);
    intern_free(&gbnf->bodies.keys);
    intern_free(&gbnf->memos.keys);
    free(gbnf->bodies.slots);
    free(gbnf->memos.slots);
    free(gbnf);
}

static const char **slot_for(struct gbnf *gbnf, struct memo_table *table, struct text key) {
    int known = table->keys.count;
    int number = intern_add(&table->keys, key);
    if (number == known) {
        table->slots = alloc_grow(table->slots, &table->capacity, (size_t)known + 1, sizeof *table->slots);
        table->slots[number] = arena_alloc(&gbnf->arena, sizeof(char *));
    }
    return table->slots[number];
}

const char **gbnf_memo(struct gbnf *gbnf, struct text key) {
    return slot_for(gbnf, &gbnf->memos, key);
}

long *gbnf_budget(struct gbnf *gbnf) {
    return &gbnf->budget;
}

__attribute__((format(printf, 2, 0))) static const char *formatted(struct gbnf *gbnf, const char *format,
                                                                   va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *string = arena_alloc(&gbnf->arena, size);
    vsnprintf(string, size, format, again);
    va_end(again);
    gbnf->budget -= (long)size;
    return string;
}

const char *gbnf_format(struct gbnf *gbnf, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *string = formatted(gbnf, format, arguments);
    va_end(arguments);
    return string;
}

const char *gbnf_declare(struct gbnf *gbnf) {
    return gbnf_format(gbnf, "r%d", gbnf->names++);
}

void gbnf_define(struct gbnf *gbnf, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_printf(&gbnf->text, "%s ::= %s\n", name, formatted(gbnf, format, arguments));
    va_end(arguments);
}

const char *gbnf_rule(struct gbnf *gbnf, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *body = formatted(gbnf, format, arguments);
    va_end(arguments);
    const char **name = slot_for(gbnf, &gbnf->bodies, text_of(body));
    if (!*name) {
        *name = gbnf_declare(gbnf);
        buffer_printf(&gbnf->text, "%s ::= %s\n", *name, body);
    }
    return *name;
}

const char *gbnf_literal(struct gbnf *gbnf, struct text text) {
    struct buffer inside = {0};
    for (size_t i = 0; i < text.size; i++) {
        char byte = text.data[i];
        if (byte == '"' || byte == '\\')
            buffer_append_byte(&inside, '\\');
        if ((uint8_t)byte < ' ')
            buffer_printf(&inside, "\\x%02X", byte);
        else
            buffer_append_byte(&inside, byte);
    }
    const char *literal = gbnf_format(gbnf, "\"%s\"", inside.size ? inside.data : "");
    buffer_free(&inside);
    return literal;
}

const char *gbnf_without(struct gbnf *gbnf, struct text delimiter) {
    struct automaton automaton = automaton_without(delimiter);
    const char *rule = automaton_rule(gbnf, &automaton, NO_QUOTE, UNBOUNDED);
    automaton_free(&automaton);
    return rule;
}

const char *gbnf_text(const struct gbnf *gbnf) {
    return gbnf->text.size ? gbnf->text.data : "";
}
