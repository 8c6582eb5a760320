// The parser's entry point, its limits, and the steps that expressions and statements share.
#include "jinja/parser.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SOURCE_MIB = 1, // the largest public templates have about 20 KB
    MAX_DEPTH = 100,    // Jinja2 itself runs out of stack near here
};

void jj_reject(struct parser *p, int line, const char *format, ...) {
    char cause[sizeof p->error->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail(p->error, ERROR_INVALID, "line %d: %s", line, cause);
    longjmp(p->escape, 1);
}

void jj_unexpected(struct parser *p, const char *wanted) {
    if (p->at->kind == TOKEN_END)
        jj_reject(p, p->at->line, "expected %s before the end of the template", wanted);
    jj_reject(p, p->at->line, "expected %s, not '%.*s'", wanted, SHOWN(p->at->text));
}

bool jj_token_is(const struct token *token, const char *word) {
    return (token->kind == TOKEN_NAME || token->kind == TOKEN_SIGN) && token->text.data[0] == word[0] &&
           text_equal(token->text, text_of(word));
}

bool jj_accept(struct parser *p, const char *word) {
    bool found = jj_token_is(p->at, word);
    p->at += found;
    return found;
}

void jj_expect(struct parser *p, const char *word) {
    if (jj_accept(p, word))
        return;
    buffer_truncate(&p->scratch, 0);
    buffer_printf(&p->scratch, "'%s'", word);
    jj_unexpected(p, p->scratch.data);
}

struct value jj_constant(struct text text) {
    struct value string = jj_string(text);
    string.lasting = true;
    return string;
}

struct value jj_expect_name(struct parser *p) {
    if (p->at->kind != TOKEN_NAME)
        jj_unexpected(p, "a name");
    return jj_constant(p->at++->text);
}

struct node *jj_node(struct parser *p, enum node_kind kind, struct node *left) {
    struct node *node = arena_alloc(p->arena, sizeof *node);
    *node = (struct node){.kind = kind, .line = p->at->line, .left = left};
    return node;
}

void jj_add_item(struct node *owner, struct node **last, struct node *item) {
    *(*last ? &(*last)->next : &owner->items) = item;
    *last = item;
    owner->count++;
}

void jj_nest(struct parser *p) {
    if (++p->depth > MAX_DEPTH)
        jj_reject(p, p->at->line, "tags or brackets are nested more than %d deep", MAX_DEPTH);
}

static bool parse(struct parser *p, struct jinja *template, struct text source) {
    if (setjmp(p->escape))
        return false;
    jj_tokenize(p, source);
    template->inputs = jj_open_scope(p);
    template->root = jj_parse_template(p);
    if (p->unknown)
        jj_reject(p, p->unknown->line, "there is no %s named '%.*s'", p->unknown->variant ? "test" : "filter",
                  SHOWN(jj_text(p->unknown->value)));
    jj_resolve(p, template->inputs);
    return true;
}

bool jj_parse(struct jinja *template, struct text source, struct error *error) {
    if (source.size > (size_t)MAX_SOURCE_MIB << 20)
        return fail(error, ERROR_INVALID, "the template is larger than %d MiB", MAX_SOURCE_MIB);
    struct parser p = {.arena = &template->arena, .error = error};
    bool parsed = parse(&p, template, source);
    free(p.tokens);
    buffer_free(&p.scratch);
    return parsed;
}
