// Evaluates expressions. The helpers are not inlined, so that each level of recursion takes little stack.
#include "jinja/evaluate.h"

#define APART __attribute__((noinline)) static

// Most runs of + and ~ are shorter than this, and need no heap for their operands.
enum { SHORT_RUN = 8 };

static void evaluate_items(struct render *r, const struct frame *frame, const struct node *node, struct value *values) {
    const struct node *item = node->items;
    for (unsigned i = 0; i < node->count; i++, item = item->next)
        values[i] = jj_evaluate(r, frame, item);
    r->line = node->line;
}

APART struct value make_list(struct render *r, const struct frame *frame, const struct node *node) {
    struct value list = jj_list(r, node->variant, node->count);
    evaluate_items(r, frame, node, list.list->items);
    return list;
}

APART struct value make_dict(struct render *r, const struct frame *frame, const struct node *node) {
    struct value dict = jj_dict(r, node->count / 2);
    for (const struct node *item = node->items; item; item = item->next->next) {
        struct value key = jj_evaluate(r, frame, item);
        jj_put(r, dict.dict, key, jj_evaluate(r, frame, item->next));
    }
    return dict;
}

APART struct value make_macro(struct render *r, const struct frame *frame, const struct node *node) {
    struct closure *closure = jj_alloc(r, 1, sizeof *closure);
    *closure = (struct closure){node, frame};
    return (struct value){.type = TYPE_MACRO, .macro = closure};
}

APART struct value attribute(struct render *r, const struct frame *frame, const struct node *node) {
    struct value subject = jj_evaluate(r, frame, node->left);
    r->line = node->line;
    return jj_attribute(r, subject, node->value, node->methods);
}

APART struct value subscript(struct render *r, const struct frame *frame, const struct node *node) {
    struct value subject = jj_evaluate(r, frame, node->left);
    struct value key = jj_evaluate(r, frame, node->right);
    r->line = node->line;
    return node->right->kind == NODE_LITERAL ? jj_subscript(r, subject, key, node->methods) : jj_item(r, subject, key);
}

APART struct value slice(struct render *r, const struct frame *frame, const struct node *node) {
    struct value subject = jj_evaluate(r, frame, node->left), bounds[3];
    evaluate_items(r, frame, node, bounds);
    return jj_slice(r, subject, bounds);
}

APART struct value apply_sign(struct render *r, const struct frame *frame, const struct node *node) {
    struct value number = jj_evaluate(r, frame, node->left);
    jj_need_real(r, number);
    return jj_operate(r, MULTIPLY, number, jj_integer(node->variant));
}

APART struct value arithmetic(struct render *r, const struct frame *frame, const struct node *node) {
    struct value left = jj_evaluate(r, frame, node->left);
    struct value right = jj_evaluate(r, frame, node->right);
    r->line = node->line;
    return jj_operate(r, node->variant, left, right);
}

// A run of + or ~. With `emit` set, strings are written rather than joined, and the result is empty.
APART struct value join(struct render *r, const struct frame *frame, const struct node *node, bool emit) {
    struct value few[SHORT_RUN] = {0};
    struct value *parts = node->count <= SHORT_RUN ? few : jj_alloc(r, node->count, sizeof *parts);
    evaluate_items(r, frame, node, parts);
    bool plain = true;
    for (unsigned i = 0; i < node->count; i++) {
        if (node->kind == NODE_CONCAT)
            parts[i] = jj_to_string(r, parts[i]);
        else
            plain &= parts[i].type == TYPE_STRING && !parts[i].markup;
    }
    if (!plain) {
        for (unsigned i = 1; i < node->count; i++)
            parts[0] = jj_operate(r, ADD, parts[0], parts[i]);
        return parts[0];
    }
    if (!emit)
        return jj_join_strings(r, parts, node->count);
    for (unsigned i = 0; i < node->count; i++)
        jj_write(r, jj_text(parts[i]));
    return jj_undefined(TEXT(""));
}

APART struct value compare(struct render *r, const struct frame *frame, const struct node *node) {
    struct value left = jj_evaluate(r, frame, node->left);
    for (const struct node *link = node->items; link; link = link->next) {
        struct value right = jj_evaluate(r, frame, link->left);
        r->line = node->line;
        if (!jj_compare(r, link->variant, left, right))
            return jj_boolean(false);
        left = right;
    }
    return jj_boolean(true);
}

APART struct value logic(struct render *r, const struct frame *frame, const struct node *node) {
    struct value left = jj_evaluate(r, frame, node->left);
    if (node->kind == NODE_NOT)
        return jj_boolean(!jj_truth(left));
    return jj_truth(left) == (node->kind == NODE_OR) ? left : jj_evaluate(r, frame, node->right);
}

APART struct value choose(struct render *r, const struct frame *frame, const struct node *node) {
    const struct node *chosen = jj_truth(jj_evaluate(r, frame, node->condition)) ? node->left : node->right;
    return chosen ? jj_evaluate(r, frame, chosen) : jj_undefined(TEXT("if without else"));
}

APART struct value capture(struct render *r, const struct frame *frame, const struct node *node) {
    size_t start = r->out->size;
    jj_run_block(r, frame, node);
    return jj_take(r, start);
}

struct value jj_evaluate(struct render *r, const struct frame *frame, const struct node *node) {
    jj_descend(r);
    switch (node->kind) {
    case NODE_VARIABLE:
        return *jj_slot(frame, node->symbol->hops, node->symbol->slot);
    case NODE_LIST:
        return make_list(r, frame, node);
    case NODE_DICT:
        return make_dict(r, frame, node);
    case NODE_ATTRIBUTE:
        return attribute(r, frame, node);
    case NODE_SUBSCRIPT:
        return subscript(r, frame, node);
    case NODE_SLICE:
        return slice(r, frame, node);
    case NODE_CALL:
        return jj_call(r, frame, node);
    case NODE_APPLY:
        return jj_apply(r, frame, node);
    case NODE_SIGN:
        return apply_sign(r, frame, node);
    case NODE_ARITHMETIC:
        return arithmetic(r, frame, node);
    case NODE_SUM:
    case NODE_CONCAT:
        return join(r, frame, node, false);
    case NODE_COMPARE:
        return compare(r, frame, node);
    case NODE_NOT:
    case NODE_AND:
    case NODE_OR:
        return logic(r, frame, node);
    case NODE_CHOICE:
        return choose(r, frame, node);
    case NODE_CAPTURE:
        return capture(r, frame, node);
    case NODE_MACRO:
        return make_macro(r, frame, node);
    default:
        return node->value;
    }
}

void jj_emit(struct render *r, const struct frame *frame, const struct node *node) {
    bool is_run = node->kind == NODE_SUM || node->kind == NODE_CONCAT;
    struct value value = is_run ? join(r, frame, node, true) : jj_evaluate(r, frame, node);
    if (r->flow == FLOW_NORMAL) // a `break` inside a filter block drops what the block wrote
        jj_print(r, value);
}
