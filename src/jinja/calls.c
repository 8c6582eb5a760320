// Gathers arguments, and calls macros, methods, functions, filters and tests with them.
#include "jinja/evaluate.h"

static void add_named(struct render *r, struct dict *named, struct value name, struct value value) {
    struct text text = jj_need_string(r, name);
    if (!jj_put(r, named, name, value))
        jj_fail(r, "the argument '%.*s' is given twice", SHOWN(text));
}

static void spread_named(struct render *r, struct dict *named, struct value dict) {
    if (dict.type != TYPE_DICT)
        jj_fail_type(r, "a dict after **", dict);
    for (size_t i = 0; i < dict.dict->count; i++)
        add_named(r, named, dict.dict->entries[i].key, dict.dict->entries[i].value);
}

// `few` has room for MAX_PARAMETERS values, which spares most calls the heap.
static void gather(struct render *r, const struct frame *frame, const struct node *node, struct value *few,
                   struct call *call) {
    struct list positional = {.items = node->count <= MAX_PARAMETERS ? few : jj_alloc(r, node->count, sizeof *few)};
    struct dict *named = NULL;
    for (const struct node *item = node->items; item; item = item->next) {
        if (item->kind != NODE_KEYWORD && item->kind != NODE_SPREAD) { // these come before any spread
            positional.items[positional.count++] = jj_evaluate(r, frame, item);
            continue;
        }
        struct value value = jj_evaluate(r, frame, item->left);
        if (item->variant == TYPE_LIST) {
            const struct list *spread = jj_items(r, value);
            for (size_t i = 0; i < spread->count; i++)
                jj_push(r, &positional, spread->items[i]);
            continue;
        }
        named = named ? named : jj_dict(r, node->count).dict;
        if (item->kind == NODE_KEYWORD)
            add_named(r, named, item->value, value);
        else
            spread_named(r, named, value);
    }
    call->args = positional.items;
    call->count = positional.count;
    call->named = named && named->count ? named : NULL;
    r->line = node->line;
}

static void bind_named(struct render *r, const struct node *macro, struct frame *frame, const struct entry *argument) {
    const struct scope *scope = macro->scope;
    struct text name = jj_text(argument->key);
    for (const struct node *parameter = macro->items; parameter; parameter = parameter->next) {
        struct value *slot = &frame->slots[parameter->symbol->slot];
        if (jj_equal(r, parameter->value, argument->key) && slot->type == TYPE_MISSING) {
            *slot = argument->value;
            return;
        }
    }
    if (scope->caller && text_equal(name, TEXT("caller")))
        frame->slots[scope->caller->slot] = argument->value;
    else if (scope->kwargs)
        jj_put(r, frame->slots[scope->kwargs->slot].dict, argument->key, argument->value);
    else
        jj_fail(r, "the macro '%.*s' takes no argument '%.*s'", SHOWN(jj_text(macro->value)), SHOWN(name));
}

// A default may refer to any parameter, so none is left missing while the defaults are evaluated.
static void bind_defaults(struct render *r, const struct node *macro, struct frame *frame) {
    bool *missing = jj_alloc(r, macro->count, sizeof *missing);
    size_t i = 0;
    for (const struct node *parameter = macro->items; parameter; parameter = parameter->next, i++) {
        struct value *slot = &frame->slots[parameter->symbol->slot];
        missing[i] = slot->type == TYPE_MISSING;
        if (missing[i])
            *slot = jj_undefined(parameter->symbol->name);
    }
    i = 0;
    for (const struct node *parameter = macro->items; parameter; parameter = parameter->next, i++)
        if (missing[i] && parameter->left)
            frame->slots[parameter->symbol->slot] = jj_evaluate(r, frame, parameter->left);
}

__attribute__((noinline)) static void bind_parameters(struct render *r, const struct node *macro, struct frame *frame,
                                                      const struct call *call) {
    const struct scope *scope = macro->scope;
    size_t used = 0;
    jj_spend(r, macro->count);
    for (const struct node *parameter = macro->items; parameter; parameter = parameter->next)
        frame->slots[parameter->symbol->slot] = used < call->count ? call->args[used++] : MISSING;
    if (scope->varargs)
        frame->slots[scope->varargs->slot] = jj_list_of(r, TYPE_TUPLE, call->args + used, call->count - used);
    else if (used < call->count)
        jj_fail(r, "the macro '%.*s' takes at most %u arguments", SHOWN(jj_text(macro->value)), macro->count);
    if (scope->kwargs)
        frame->slots[scope->kwargs->slot] = jj_dict(r, 0);
    for (size_t i = 0; call->named && i < call->named->count; i++)
        bind_named(r, macro, frame, &call->named->entries[i]);
    bind_defaults(r, macro, frame);
}

static struct value call_macro(struct render *r, const struct closure *closure, const struct call *call) {
    size_t start = r->out->size;
    int line = r->line;
    struct heap_mark mark = jj_mark(r);
    struct frame *frame = jj_enter(r, closure->frame, closure->node->scope);
    bind_parameters(r, closure->node, frame, call);
    jj_execute(r, frame, closure->node->body);
    jj_rewind(r, mark);
    r->line = line;
    return jj_take(r, start);
}

// Finds a method without making a bound one on the heap: its owner goes to `*self`.
__attribute__((noinline)) static struct value find_callee(struct render *r, const struct frame *frame,
                                                          const struct node *node, struct value *self) {
    if (node->kind != NODE_ATTRIBUTE)
        return jj_evaluate(r, frame, node);
    *self = jj_evaluate(r, frame, node->left);
    r->line = node->line;
    const struct builtin *method = self->type == TYPE_LOOP ? NULL : jj_method_of(*self, node->methods);
    if (method)
        return (struct value){.type = TYPE_FUNCTION, .function = method, .self = self};
    struct value callee = jj_attribute(r, *self, node->value, node->methods);
    if (callee.type == TYPE_UNDEFINED)
        jj_fail(r, "%s has no method '%.*s'", jj_type_name(*self), SHOWN(jj_text(node->value)));
    return callee;
}

struct value jj_call(struct render *r, const struct frame *frame, const struct node *node) {
    struct call call = {0};
    struct value few[MAX_PARAMETERS], callee = find_callee(r, frame, node->left, &call.self);
    gather(r, frame, node, few, &call);
    if (callee.type == TYPE_MACRO)
        return call_macro(r, callee.macro, &call);
    if (callee.type == TYPE_LOOP)
        return jj_recurse(r, callee.loop, &call);
    if (callee.type != TYPE_FUNCTION)
        jj_fail_type(r, "something to call", callee);
    if (callee.self)
        call.self = *callee.self;
    return jj_invoke(r, callee.function, &call);
}

struct value jj_apply(struct render *r, const struct frame *frame, const struct node *node) {
    struct value few[MAX_PARAMETERS];
    struct call call = {.self = jj_evaluate(r, frame, node->left)};
    if (r->flow != FLOW_NORMAL) // a `break` cut the filtered block short
        return call.self;
    gather(r, frame, node, few, &call);
    if (!node->builtin)
        jj_fail(r, "there is no %s named '%.*s'", node->variant ? "test" : "filter", SHOWN(jj_text(node->value)));
    return jj_invoke(r, node->builtin, &call);
}
