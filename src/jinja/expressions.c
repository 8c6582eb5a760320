// Parses expressions, from the tightest binding to the loosest.
#include <string.h>

#include "jinja/parser.h"

static struct node *literal(struct parser *p, struct value value) {
    struct node *node = jj_node(p, NODE_LITERAL, NULL);
    node->value = value;
    return node;
}

static struct node *parse_name(struct parser *p) {
    if (jj_accept(p, "true") || jj_accept(p, "True"))
        return literal(p, jj_boolean(true));
    if (jj_accept(p, "false") || jj_accept(p, "False"))
        return literal(p, jj_boolean(false));
    if (jj_accept(p, "none") || jj_accept(p, "None"))
        return literal(p, NONE);
    struct node *node = jj_node(p, NODE_VARIABLE, NULL);
    node->value = jj_expect_name(p);
    node->symbol = jj_use(p, jj_text(node->value), USE_READ);
    return node;
}

// Strings that follow each other are one.
static struct node *parse_literal(struct parser *p) {
    struct node *node = literal(p, p->at->value);
    p->at++;
    if (node->value.type != TYPE_STRING || p->at->value.type != TYPE_STRING)
        return node;
    buffer_truncate(&p->scratch, 0);
    for (p->at--; p->at->value.type == TYPE_STRING; p->at++)
        buffer_append_text(&p->scratch, jj_text(p->at->value));
    node->value = jj_constant(arena_copy(p->arena, buffer_text(&p->scratch)));
    return node;
}

// Moves over a comma or the closing bracket, and says whether an item follows.
static bool more_items(struct parser *p, const struct node *owner, const char *closer) {
    if (owner->count && !jj_accept(p, ",")) {
        jj_expect(p, closer);
        return false;
    }
    return !jj_accept(p, closer);
}

static struct node *parse_collection(struct parser *p, enum type type, const char *closer) {
    struct node *node = jj_node(p, type == TYPE_DICT ? NODE_DICT : NODE_LIST, NULL), *last = NULL;
    node->variant = type;
    while (more_items(p, node, closer)) {
        jj_add_item(node, &last, jj_parse_expression(p));
        if (type == TYPE_DICT) {
            jj_expect(p, ":");
            jj_add_item(node, &last, jj_parse_expression(p));
        }
    }
    return node;
}

static struct node *parse_primary(struct parser *p) {
    if (p->at->kind == TOKEN_NAME)
        return parse_name(p);
    if (p->at->kind == TOKEN_LITERAL)
        return parse_literal(p);
    if (jj_accept(p, "["))
        return parse_collection(p, TYPE_LIST, "]");
    if (jj_accept(p, "{"))
        return parse_collection(p, TYPE_DICT, "}");
    if (!jj_accept(p, "("))
        jj_unexpected(p, "an expression");
    if (jj_token_is(p->at, ")"))
        return parse_collection(p, TYPE_TUPLE, ")");
    struct node *node = jj_parse_tuple(p, jj_parse_expression);
    jj_expect(p, ")");
    return node;
}

static struct node *parse_argument(struct parser *p, const struct node *previous) {
    struct node *node;
    if (p->at->kind == TOKEN_NAME && jj_token_is(p->at + 1, "=")) {
        node = jj_node(p, NODE_KEYWORD, NULL);
        node->value = jj_expect_name(p);
        p->at++;
    } else if (jj_token_is(p->at, "*") || jj_token_is(p->at, "**")) {
        node = jj_node(p, NODE_SPREAD, NULL);
        node->variant = p->at++->text.size == 2 ? TYPE_DICT : TYPE_LIST;
    } else {
        if (previous && (previous->kind == NODE_KEYWORD || previous->kind == NODE_SPREAD))
            jj_reject(p, p->at->line, "an argument without a name follows one with a name or a star");
        return jj_parse_expression(p);
    }
    node->left = jj_parse_expression(p);
    return node;
}

// After the opening bracket.
static struct node *parse_arguments(struct parser *p, struct node *call) {
    for (struct node *last = NULL; more_items(p, call, ")");)
        jj_add_item(call, &last, parse_argument(p, last));
    return call;
}

static const struct methods *methods_named(struct parser *p, struct value name) {
    struct methods found = jj_methods_named(jj_text(name));
    if (!found.string && !found.list && !found.dict && !found.loop)
        return NULL;
    return memcpy(arena_alloc(p->arena, sizeof found), &found, sizeof found);
}

static struct node *parse_attribute(struct parser *p, struct node *subject) {
    bool numbered = p->at->value.type == TYPE_INTEGER;
    struct node *node = jj_node(p, numbered ? NODE_SUBSCRIPT : NODE_ATTRIBUTE, subject);
    if (numbered) {
        node->right = parse_literal(p);
    } else {
        node->value = jj_expect_name(p);
        node->methods = methods_named(p, node->value);
    }
    return node;
}

static struct node *parse_bound(struct parser *p) {
    return jj_token_is(p->at, ":") || jj_token_is(p->at, "]") ? literal(p, NONE) : jj_parse_expression(p);
}

static struct node *parse_subscript(struct parser *p, struct node *subject) {
    struct node *node = jj_node(p, NODE_SUBSCRIPT, subject), *last = NULL;
    struct node *first = jj_token_is(p->at, ":") ? literal(p, NONE) : jj_parse_tuple(p, jj_parse_expression);
    if (jj_accept(p, ":")) {
        node->kind = NODE_SLICE;
        jj_add_item(node, &last, first);
        jj_add_item(node, &last, parse_bound(p));
        jj_add_item(node, &last, jj_accept(p, ":") ? parse_bound(p) : literal(p, NONE));
    } else {
        node->right = first;
        if (first->kind == NODE_LITERAL && first->value.type == TYPE_STRING)
            node->methods = methods_named(p, first->value);
    }
    jj_expect(p, "]");
    return node;
}

static struct node *parse_postfix(struct parser *p, struct node *node) {
    for (;;) {
        if (jj_accept(p, "."))
            node = parse_attribute(p, node);
        else if (jj_accept(p, "["))
            node = parse_subscript(p, node);
        else if (jj_accept(p, "("))
            node = parse_arguments(p, jj_node(p, NODE_CALL, node));
        else
            return node;
    }
}

static struct node *parse_application(struct parser *p, struct node *subject, bool is_test) {
    struct node *node = jj_node(p, NODE_APPLY, subject);
    node->variant = is_test;
    node->value = jj_expect_name(p);
    node->builtin = is_test ? jj_lookup(jj_tests, jj_text(node->value)) : jj_filter_named(jj_text(node->value));
    if (!node->builtin && !p->in_branch && !p->unknown)
        p->unknown = node;
    return node;
}

struct node *jj_parse_filter(struct parser *p, struct node *subject) {
    struct node *node = parse_application(p, subject, false);
    return jj_accept(p, "(") ? parse_arguments(p, node) : node;
}

static bool starts_test_argument(const struct token *token) {
    if (token->kind == TOKEN_NAME)
        return !jj_token_is(token, "else") && !jj_token_is(token, "or") && !jj_token_is(token, "and");
    return token->kind == TOKEN_LITERAL || jj_token_is(token, "[") || jj_token_is(token, "{");
}

static struct node *parse_test(struct parser *p, struct node *subject) {
    bool negated = jj_accept(p, "not");
    struct node *node = parse_application(p, subject, true), *last = NULL;
    if (jj_accept(p, "("))
        parse_arguments(p, node);
    else if (jj_token_is(p->at, "is"))
        jj_reject(p, p->at->line, "tests cannot be chained with 'is'");
    else if (starts_test_argument(p->at))
        jj_add_item(node, &last, parse_postfix(p, parse_primary(p)));
    return negated ? jj_node(p, NODE_NOT, node) : node;
}

static struct node *parse_signed(struct parser *p) {
    int sign = jj_accept(p, "-") ? -1 : jj_accept(p, "+");
    if (!sign)
        return parse_postfix(p, parse_primary(p));
    jj_nest(p);
    struct node *node = jj_node(p, NODE_SIGN, parse_signed(p));
    node->variant = sign;
    p->depth--;
    return node;
}

static struct node *parse_filtered(struct parser *p) {
    for (struct node *node = parse_signed(p);;) {
        if (jj_accept(p, "|"))
            node = jj_parse_filter(p, node);
        else if (jj_accept(p, "is"))
            node = parse_test(p, node);
        else if (jj_accept(p, "("))
            node = parse_arguments(p, jj_node(p, NODE_CALL, node));
        else
            return node;
    }
}

static struct node *binary(struct parser *p, enum node_kind kind, int variant, struct node *left,
                           struct node *(*operand)(struct parser *)) {
    struct node *node = jj_node(p, kind, left);
    node->variant = variant;
    node->right = operand(p);
    return node;
}

// Operands joined by `sign` are one node, so that strings are joined in one go.
static struct node *parse_run(struct parser *p, enum node_kind kind, const char *sign, struct node *first,
                              struct node *(*operand)(struct parser *)) {
    if (!jj_token_is(p->at, sign))
        return first;
    struct node *node = jj_node(p, kind, NULL), *last = NULL;
    jj_add_item(node, &last, first);
    while (jj_accept(p, sign))
        jj_add_item(node, &last, operand(p));
    return node;
}

static struct node *parse_power(struct parser *p) {
    struct node *node = parse_filtered(p);
    while (jj_accept(p, "**"))
        node = binary(p, NODE_ARITHMETIC, POWER, node, parse_filtered);
    return node;
}

static struct node *parse_product(struct parser *p) {
    for (struct node *node = parse_power(p);;) {
        int operation = jj_accept(p, "*")    ? MULTIPLY
                        : jj_accept(p, "/")  ? DIVIDE
                        : jj_accept(p, "//") ? FLOOR_DIVIDE
                        : jj_accept(p, "%")  ? MODULO
                                             : -1;
        if (operation < 0)
            return node;
        node = binary(p, NODE_ARITHMETIC, operation, node, parse_power);
    }
}

static struct node *parse_concatenation(struct parser *p) {
    return parse_run(p, NODE_CONCAT, "~", parse_product(p), parse_product);
}

static struct node *parse_sum(struct parser *p) {
    for (struct node *node = parse_concatenation(p);;) {
        node = parse_run(p, NODE_SUM, "+", node, parse_concatenation);
        if (!jj_accept(p, "-"))
            return node;
        node = binary(p, NODE_ARITHMETIC, SUBTRACT, node, parse_concatenation);
    }
}

// Returns the comparison, or -1.
static int accept_comparison(struct parser *p) {
    static const char *const signs[] = {[IS_EQUAL] = "==",  [IS_UNEQUAL] = "!=",  [IS_LESS] = "<", [IS_AT_MOST] = "<=",
                                        [IS_GREATER] = ">", [IS_AT_LEAST] = ">=", [IS_IN] = "in"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (jj_accept(p, signs[i]))
            return (int)i;
    if (!jj_token_is(p->at, "not") || !jj_token_is(p->at + 1, "in"))
        return -1;
    p->at += 2;
    return IS_NOT_IN;
}

static struct node *parse_comparison(struct parser *p) {
    struct node *node = parse_sum(p), *last = NULL;
    for (int comparison; (comparison = accept_comparison(p)) >= 0;) {
        if (!last)
            node = jj_node(p, NODE_COMPARE, node);
        jj_add_item(node, &last, jj_node(p, NODE_OPERAND, parse_sum(p)));
        last->variant = comparison;
    }
    return node;
}

static struct node *parse_negation(struct parser *p) {
    jj_nest(p);
    struct node *node = jj_accept(p, "not") ? jj_node(p, NODE_NOT, parse_negation(p)) : parse_comparison(p);
    p->depth--;
    return node;
}

static struct node *parse_conjunction(struct parser *p) {
    struct node *node = parse_negation(p);
    while (jj_accept(p, "and"))
        node = binary(p, NODE_AND, 0, node, parse_negation);
    return node;
}

struct node *jj_parse_disjunction(struct parser *p) {
    struct node *node = parse_conjunction(p);
    while (jj_accept(p, "or"))
        node = binary(p, NODE_OR, 0, node, parse_conjunction);
    return node;
}

struct node *jj_parse_expression(struct parser *p) {
    const struct node *unknown = p->unknown;
    struct node *node = jj_parse_disjunction(p);
    while (jj_accept(p, "if")) {
        jj_nest(p);
        node = jj_node(p, NODE_CHOICE, node);
        node->condition = jj_parse_disjunction(p);
        node->right = jj_accept(p, "else") ? jj_parse_expression(p) : NULL;
        p->unknown = unknown;
        p->depth--;
    }
    return node;
}

static bool ends_tuple(const struct token *token) {
    return jj_token_is(token, ")") || jj_token_is(token, "}}") || jj_token_is(token, "%}");
}

struct node *jj_parse_tuple(struct parser *p, struct node *(*element)(struct parser *)) {
    struct node *first = element(p), *last = NULL;
    if (!jj_token_is(p->at, ","))
        return first;
    struct node *tuple = jj_node(p, NODE_LIST, NULL);
    tuple->variant = TYPE_TUPLE;
    jj_add_item(tuple, &last, first);
    while (jj_accept(p, ",") && !ends_tuple(p->at))
        jj_add_item(tuple, &last, element(p));
    return tuple;
}
