// What the lexer and the parts of the parser share. A failure jumps back to jj_parse, which releases everything.
#pragma once

#include "jinja/syntax.h"

// The delimiters of tags are signs too.
enum token_kind { TOKEN_END, TOKEN_TEXT, TOKEN_NAME, TOKEN_LITERAL, TOKEN_SIGN };

struct token {
    enum token_kind kind;
    int line;
    struct text text;
    struct value value; // of a literal
};

struct parser {
    struct arena *arena;
    struct token *tokens; // owned
    size_t token_count, token_capacity;
    struct buffer scratch;
    const struct token *at;
    struct scope *scope, *last_scope;
    unsigned depth;
    unsigned symbol_count;
    bool in_branch;             // inside an `if` of the current scope
    bool in_loop;               // where `break` is allowed
    const struct node *unknown; // the first filter or test that does not exist and is not behind a condition
    struct error *error;
    jmp_buf escape;
};

// lexer.c
void jj_tokenize(struct parser *p, struct text source);

// literals.c. Each reads a literal at the start of `text` and returns its size.
size_t jj_read_string(struct parser *p, struct text text, struct token *token);
size_t jj_read_number(struct parser *p, struct text text, bool after_dot, struct token *token);

// parser.c
_Noreturn void jj_reject(struct parser *p, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));
_Noreturn void jj_unexpected(struct parser *p, const char *wanted);
bool jj_token_is(const struct token *token, const char *word);
bool jj_accept(struct parser *p, const char *word);
void jj_expect(struct parser *p, const char *word);
struct value jj_expect_name(struct parser *p);
struct value jj_constant(struct text text);
struct node *jj_node(struct parser *p, enum node_kind kind, struct node *left);

// `*last` is the owner's last item, NULL at first.
void jj_add_item(struct node *owner, struct node **last, struct node *item);

// Counts one more level of nesting; the caller lowers p->depth again.
void jj_nest(struct parser *p);

// scopes.c
enum use { USE_READ, USE_ASSIGN, USE_PARAMETER };
struct scope *jj_open_scope(struct parser *p);
const struct symbol *jj_use(struct parser *p, struct text name, enum use use);
void jj_resolve(struct parser *p, struct scope *inputs);

// expressions.c
struct node *jj_parse_expression(struct parser *p);
struct node *jj_parse_disjunction(struct parser *p);

// One element, or a tuple of several without brackets.
struct node *jj_parse_tuple(struct parser *p, struct node *(*element)(struct parser *));
struct node *jj_parse_filter(struct parser *p, struct node *subject);

// statements.c
struct node *jj_parse_template(struct parser *p);
