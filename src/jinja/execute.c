// Runs statements, and makes and fills the frames of their variables.
#include "jinja/evaluate.h"

struct frame *jj_enter(struct render *r, const struct frame *parent, const struct scope *scope) {
    struct frame *frame = jj_alloc(r, 1, sizeof *frame + scope->local_count * sizeof *frame->slots);
    frame->parent = parent;
    jj_spend(r, 2);
    for (unsigned i = 0; i < scope->local_count; i++) {
        const struct symbol *symbol = scope->locals[i];
        frame->slots[i] =
            symbol->outer ? *jj_slot(frame, symbol->outer_hops, symbol->outer->slot) : jj_undefined(symbol->name);
    }
    return frame;
}

static void unpack(struct render *r, struct frame *frame, const struct node *target, struct value value) {
    jj_descend(r);
    const struct list *list = jj_items(r, value);
    if (list->count != target->count)
        jj_fail(r, "cannot unpack %zu values into %u names", list->count, target->count);
    const struct value *item = list->items;
    for (const struct node *part = target->items; part; part = part->next)
        jj_bind(r, frame, part, *item++);
}

void jj_bind(struct render *r, struct frame *frame, const struct node *target, struct value value) {
    if (target->kind == NODE_VARIABLE) {
        frame->slots[target->symbol->slot] = value;
    } else if (target->kind == NODE_LIST) {
        unpack(r, frame, target, value);
    } else {
        struct value owner = jj_evaluate(r, frame, target->left);
        if (owner.type != TYPE_NAMESPACE)
            jj_fail_type(r, "a namespace to assign to", owner);
        jj_assign(r, owner.dict, target->value, value);
    }
}

void jj_run_block(struct render *r, const struct frame *frame, const struct node *block) {
    struct frame *inner = jj_enter(r, frame, block->scope);
    for (const struct node *binding = block->items; binding; binding = binding->next)
        jj_bind(r, inner, binding->left, jj_evaluate(r, frame, binding->right));
    jj_execute(r, inner, block->body);
}

static const struct node *chosen_body(struct render *r, const struct frame *frame, const struct node *branch) {
    for (; branch; branch = branch->right) {
        r->line = branch->line;
        if (!branch->condition || jj_truth(jj_evaluate(r, frame, branch->condition)))
            return branch->body;
    }
    return NULL;
}

static void set(struct render *r, struct frame *frame, const struct node *node) {
    struct value value = jj_evaluate(r, frame, node->right);
    r->line = node->line;
    if (r->flow == FLOW_NORMAL)
        jj_bind(r, frame, node->left, value);
}

void jj_execute(struct render *r, struct frame *frame, const struct node *statements) {
    jj_descend(r);
    for (const struct node *node = statements; node && r->flow == FLOW_NORMAL; node = node->next) {
        r->line = node->line;
        switch (node->kind) {
        case NODE_PRINT:
            jj_emit(r, frame, node->left);
            break;
        case NODE_IF:
            jj_execute(r, frame, chosen_body(r, frame, node));
            break;
        case NODE_FOR:
            jj_run_loop(r, frame, node, jj_evaluate(r, frame, node->right), 0);
            break;
        case NODE_SET:
            set(r, frame, node);
            break;
        case NODE_BLOCK:
            jj_run_block(r, frame, node);
            break;
        default:
            r->flow = node->variant;
        }
    }
}
