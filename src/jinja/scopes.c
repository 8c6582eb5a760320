// Gives each name a slot, by Jinja2's rules: a scope that assigns a name has its own copy, which starts out with the
// value that the name has outside. Names that no scope assigns belong to the outermost scope, that of the input.
#include "jinja/parser.h"

// Keeps the scans below short; real templates have fewer than 300.
enum { MAX_SYMBOLS = 4000 };

struct scope *jj_open_scope(struct parser *p) {
    struct scope *scope = arena_alloc(p->arena, sizeof *scope);
    scope->parent = p->scope;
    if (p->last_scope)
        p->last_scope->next = scope;
    p->scope = p->last_scope = scope;
    return scope;
}

static struct symbol *find(const struct scope *scope, struct text name) {
    struct symbol *symbol = scope->symbols;
    while (symbol && (symbol->name.size != name.size || !text_equal(symbol->name, name)))
        symbol = symbol->next;
    return symbol;
}

static struct symbol *use_in(struct parser *p, struct scope *scope, struct text name, enum use use) {
    struct symbol *symbol = find(scope, name);
    if (!symbol) {
        if (++p->symbol_count > MAX_SYMBOLS)
            jj_reject(p, p->at->line, "the template uses more than %d variables", MAX_SYMBOLS);
        symbol = arena_alloc(p->arena, sizeof *symbol);
        *symbol =
            (struct symbol){.name = name, .set_first = use == USE_ASSIGN && !p->in_branch, .next = scope->symbols};
        scope->symbols = symbol;
    }
    if (use != USE_READ && !symbol->local) {
        symbol->local = true;
        symbol->slot = scope->local_count++;
    }
    symbol->parameter |= use == USE_PARAMETER;
    return symbol;
}

// A macro takes a caller or extra arguments only if its body mentions them.
static void add_special_parameter(struct parser *p, struct scope *macro, struct text name) {
    const struct symbol **special = text_equal(name, TEXT("caller"))    ? &macro->caller
                                    : text_equal(name, TEXT("varargs")) ? &macro->varargs
                                    : text_equal(name, TEXT("kwargs"))  ? &macro->kwargs
                                                                        : NULL;
    if (special && !find(macro, name))
        *special = use_in(p, macro, name, USE_PARAMETER);
}

const struct symbol *jj_use(struct parser *p, struct text name, enum use use) {
    for (struct scope *scope = p->scope; use == USE_READ && scope->parent; scope = scope->parent)
        if (scope->is_macro)
            add_special_parameter(p, scope, name);
    return use_in(p, p->scope, name, use);
}

static void resolve(struct parser *p, struct scope *inputs, const struct scope *scope, struct symbol *symbol) {
    if (symbol->parameter)
        return;
    const struct symbol *outer = NULL;
    unsigned hops = 1;
    for (scope = scope->parent; scope != inputs && !(outer = find(scope, symbol->name)); scope = scope->parent)
        hops++;
    if (!outer && symbol->set_first)
        return;
    if (!outer)
        outer = use_in(p, inputs, symbol->name, USE_PARAMETER);
    if (symbol->local) {
        symbol->outer = outer;
        symbol->outer_hops = hops + outer->hops;
    } else {
        symbol->hops = hops + outer->hops;
        symbol->slot = outer->slot;
    }
}

static void list_locals(struct parser *p, struct scope *scope) {
    scope->locals = (const struct symbol **)arena_alloc(p->arena, scope->local_count * sizeof(void *));
    for (const struct symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
        if (symbol->local)
            scope->locals[symbol->slot] = symbol;
}

void jj_resolve(struct parser *p, struct scope *inputs) {
    for (struct scope *scope = inputs->next; scope; scope = scope->next) { // a parent comes before its children
        for (struct symbol *symbol = scope->symbols; symbol; symbol = symbol->next)
            resolve(p, inputs, scope, symbol);
        list_locals(p, scope);
    }
    list_locals(p, inputs);
    for (struct symbol *symbol = inputs->symbols; symbol; symbol = symbol->next)
        symbol->global = jj_lookup(jj_globals, symbol->name);
}
