// Parses tags. Each tag's function starts after the tag's name and stops before its last `%}`.
#include "jinja/parser.h"

// What a nested scope hides.
struct surroundings {
    struct scope *scope;
    bool in_branch, in_loop;
};

static struct node *parse_tag(struct parser *p);

static struct surroundings enter(struct parser *p, struct node *owner) {
    struct surroundings outside = {p->scope, p->in_branch, p->in_loop};
    owner->scope = jj_open_scope(p);
    p->in_branch = false;
    return outside;
}

static void leave(struct parser *p, struct surroundings outside) {
    p->scope = outside.scope;
    p->in_branch = outside.in_branch;
    p->in_loop = outside.in_loop;
}

static struct node *parse_print(struct parser *p) {
    struct node *node = jj_node(p, NODE_PRINT, NULL);
    if (p->at->kind == TOKEN_TEXT) {
        node->left = jj_node(p, NODE_LITERAL, NULL);
        node->left->value = jj_constant(p->at++->text);
        return node;
    }
    jj_expect(p, "{{");
    node->left = jj_parse_tuple(p, jj_parse_expression);
    jj_expect(p, "}}");
    return node;
}

static bool continues_tag(const struct token *name) {
    return jj_token_is(name, "else") || jj_token_is(name, "elif") || text_starts_with(name->text, TEXT("end"));
}

// Stops at the end of the template, or before the name of a tag that belongs to an enclosing one.
static struct node *parse_statements(struct parser *p) {
    struct node *first = NULL;
    for (struct node **link = &first; p->at->kind != TOKEN_END; link = &(*link)->next) {
        bool is_tag = jj_accept(p, "{%");
        if (is_tag && continues_tag(p->at))
            break;
        *link = is_tag ? parse_tag(p) : parse_print(p);
    }
    return first;
}

static struct node *parse_body(struct parser *p) {
    jj_accept(p, ":");
    jj_expect(p, "%}");
    jj_nest(p);
    struct node *body = parse_statements(p);
    p->depth--;
    return body;
}

static struct node *parse_scoped_body(struct parser *p, struct node *owner, const char *end) {
    struct surroundings outside = enter(p, owner);
    owner->body = parse_body(p);
    leave(p, outside);
    jj_expect(p, end);
    return owner;
}

// The variables get their symbols from `declare`, once what is assigned to them has been parsed.
static struct node *parse_target(struct parser *p) {
    static const char *const constants[] = {"true", "false", "none", "True", "False", "None"};
    if (jj_accept(p, "(")) {
        jj_nest(p);
        struct node *tuple = jj_parse_tuple(p, parse_target);
        p->depth--;
        jj_expect(p, ")");
        return tuple;
    }
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (jj_token_is(p->at, constants[i]))
            jj_unexpected(p, "a name to assign to");
    struct node *node = jj_node(p, NODE_VARIABLE, NULL);
    node->value = jj_expect_name(p);
    if (jj_accept(p, ".")) {
        node = jj_node(p, NODE_ATTRIBUTE, node);
        node->value = jj_expect_name(p);
    }
    return node;
}

static void declare(struct parser *p, struct node *target, enum use use) {
    if (target->kind == NODE_ATTRIBUTE && use != USE_ASSIGN)
        jj_reject(p, target->line, "only 'set' can assign to an attribute");
    if (target->kind == NODE_VARIABLE && use != USE_READ && p->in_loop &&
        text_equal(jj_text(target->value), TEXT("loop")))
        jj_reject(p, target->line, "cannot assign to 'loop' in a loop");
    if (target->kind == NODE_ATTRIBUTE)
        declare(p, target->left, USE_READ);
    else if (target->kind == NODE_VARIABLE)
        target->symbol = jj_use(p, jj_text(target->value), use);
    for (struct node *item = target->items; item; item = item->next)
        declare(p, item, use);
}

static struct node *parse_if(struct parser *p) {
    struct surroundings outside = {p->scope, p->in_branch, p->in_loop};
    p->in_branch = true;
    struct node *first = NULL, **link = &first;
    do {
        struct node *branch = *link = jj_node(p, NODE_IF, NULL);
        branch->condition = jj_parse_tuple(p, jj_parse_disjunction);
        branch->body = parse_body(p);
        link = &branch->right;
    } while (jj_accept(p, "elif"));
    if (jj_accept(p, "else")) {
        *link = jj_node(p, NODE_IF, NULL);
        (*link)->body = parse_body(p);
    }
    jj_expect(p, "endif");
    leave(p, outside);
    return first;
}

// The condition has its own copy of the target, because `loop.last` tests items ahead of the body.
static struct node *parse_loop_filter(struct parser *p, const struct token *target) {
    struct node *filter = jj_node(p, NODE_FILTER, NULL);
    struct surroundings outside = enter(p, filter);
    const struct token *condition = p->at;
    p->at = target;
    filter->left = jj_parse_tuple(p, parse_target);
    declare(p, filter->left, USE_PARAMETER);
    p->at = condition;
    filter->condition = jj_parse_expression(p);
    leave(p, outside);
    return filter;
}

static struct node *parse_for(struct parser *p) {
    const struct token *target = p->at;
    struct node *node = jj_node(p, NODE_FOR, jj_parse_tuple(p, parse_target));
    jj_expect(p, "in");
    node->right = jj_parse_tuple(p, jj_parse_disjunction);
    if (jj_accept(p, "if"))
        node->condition = parse_loop_filter(p, target);
    node->variant = jj_accept(p, "recursive");
    struct surroundings outside = enter(p, node);
    p->in_loop = true;
    declare(p, node->left, USE_PARAMETER);
    node->symbol = jj_use(p, TEXT("loop"), USE_PARAMETER);
    node->body = parse_body(p);
    leave(p, outside);
    p->in_loop &= !node->variant; // a recursive loop is a function, which `break` cannot leave
    if (jj_accept(p, "else"))
        node->otherwise = parse_scoped_body(p, jj_node(p, NODE_BLOCK, NULL), "endfor");
    else
        jj_expect(p, "endfor");
    leave(p, outside);
    return node;
}

// The body of a block up to `end`, through the filters that the tag lists.
static struct node *parse_capture(struct parser *p, bool starts_with_filter, const char *end) {
    struct node *capture = jj_node(p, NODE_CAPTURE, NULL);
    struct node *node = starts_with_filter ? jj_parse_filter(p, capture) : capture;
    while (jj_accept(p, "|"))
        node = jj_parse_filter(p, node);
    parse_scoped_body(p, capture, end);
    return node;
}

static struct node *parse_set(struct parser *p) {
    struct node *node = jj_node(p, NODE_SET, jj_parse_tuple(p, parse_target));
    node->right = jj_accept(p, "=") ? jj_parse_tuple(p, jj_parse_expression) : parse_capture(p, false, "endset");
    declare(p, node->left, USE_ASSIGN);
    return node;
}

static struct node *parse_filter_block(struct parser *p) {
    return jj_node(p, NODE_PRINT, parse_capture(p, true, "endfilter"));
}

static struct node *parse_with(struct parser *p) {
    struct node *node = jj_node(p, NODE_BLOCK, NULL), *last = NULL;
    while (!jj_token_is(p->at, "%}")) {
        if (last)
            jj_expect(p, ",");
        jj_add_item(node, &last, jj_node(p, NODE_SET, jj_parse_tuple(p, parse_target)));
        jj_expect(p, "=");
        last->right = jj_parse_expression(p);
    }
    struct surroundings outside = enter(p, node);
    for (struct node *binding = node->items; binding; binding = binding->next)
        declare(p, binding->left, USE_PARAMETER);
    node->body = parse_body(p);
    leave(p, outside);
    jj_expect(p, "endwith");
    return node;
}

static void parse_parameters(struct parser *p, struct node *macro) {
    jj_expect(p, "(");
    for (struct node *last = NULL; !jj_accept(p, ")");) {
        if (last)
            jj_expect(p, ",");
        struct node *parameter = jj_node(p, NODE_KEYWORD, NULL);
        parameter->value = jj_expect_name(p);
        parameter->symbol = jj_use(p, jj_text(parameter->value), USE_PARAMETER);
        if (jj_accept(p, "="))
            parameter->left = jj_parse_expression(p);
        else if (last && last->left)
            jj_reject(p, parameter->line, "a parameter without a default follows one with a default");
        jj_add_item(macro, &last, parameter);
    }
}

static void parse_macro_body(struct parser *p, struct node *macro, const char *end) {
    p->scope = macro->scope;
    p->scope->is_macro = true;
    p->in_branch = p->in_loop = false;
    macro->body = parse_body(p);
    jj_expect(p, end);
}

static struct node *parse_macro(struct parser *p) {
    struct node *node = jj_node(p, NODE_SET, jj_node(p, NODE_VARIABLE, NULL));
    struct node *macro = node->right = jj_node(p, NODE_MACRO, NULL);
    macro->value = node->left->value = jj_expect_name(p);
    declare(p, node->left, USE_ASSIGN);
    struct surroundings outside = enter(p, macro);
    parse_parameters(p, macro);
    parse_macro_body(p, macro, "endmacro");
    leave(p, outside);
    return node;
}

// The body becomes a macro that is passed as `caller`.
static struct node *parse_call_block(struct parser *p) {
    struct node *macro = jj_node(p, NODE_MACRO, NULL), *argument = jj_node(p, NODE_KEYWORD, macro);
    macro->value = argument->value = jj_constant(TEXT("caller"));
    struct surroundings outside = enter(p, macro);
    if (jj_token_is(p->at, "("))
        parse_parameters(p, macro);
    leave(p, outside);
    struct node *call = jj_parse_expression(p);
    if (call->kind != NODE_CALL)
        jj_reject(p, macro->line, "'call' needs a call of a macro");
    argument->next = call->items;
    call->items = argument;
    call->count++;
    parse_macro_body(p, macro, "endcall");
    leave(p, outside);
    return jj_node(p, NODE_PRINT, call);
}

static struct node *parse_jump(struct parser *p) {
    const struct token *name = p->at - 1;
    if (!p->in_loop)
        jj_reject(p, name->line, "'%.*s' is outside a loop", SHOWN(name->text));
    struct node *node = jj_node(p, NODE_JUMP, NULL);
    node->variant = jj_token_is(name, "break") ? FLOW_BREAK : FLOW_CONTINUE;
    return node;
}

static struct node *parse_generation(struct parser *p) {
    return parse_scoped_body(p, jj_node(p, NODE_BLOCK, NULL), "endgeneration");
}

static struct node *parse_print_tag(struct parser *p) {
    return jj_node(p, NODE_PRINT, jj_parse_expression(p));
}

static struct node *parse_tag(struct parser *p) {
    static const struct {
        const char *name;
        struct node *(*parse)(struct parser *);
    } tags[] = {
        {"if", parse_if},           {"for", parse_for},
        {"set", parse_set},         {"macro", parse_macro},
        {"call", parse_call_block}, {"filter", parse_filter_block},
        {"with", parse_with},       {"break", parse_jump},
        {"continue", parse_jump},   {"generation", parse_generation},
        {"print", parse_print_tag},
    };
    int line = p->at->line;
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (jj_accept(p, tags[i].name)) {
            struct node *node = tags[i].parse(p);
            node->line = line;
            jj_expect(p, "%}");
            return node;
        }
    }
    jj_reject(p, line, "the tag '%.*s' is not supported", SHOWN(p->at->text));
}

struct node *jj_parse_template(struct parser *p) {
    struct node *root = jj_node(p, NODE_BLOCK, NULL);
    enter(p, root);
    root->body = parse_statements(p);
    if (p->at->kind != TOKEN_END)
        jj_reject(p, p->at->line, "'%.*s' belongs to no open tag", SHOWN(p->at->text));
    return root;
}
