// Finds builtins by name and matches arguments to their parameters.
#include "jinja/builtins.h"

const struct builtin *jj_lookup(const struct builtin *table, struct text name) {
    for (; name.size && table->name; table++)
        if (table->name[0] == name.data[0] && text_equal(text_of(table->name), name))
            return table;
    return NULL;
}

const struct builtin *jj_filter_named(struct text name) {
    const struct builtin *const tables[] = {jj_text_filters, jj_sequence_filters, jj_value_filters};
    const struct builtin *filter = NULL;
    for (size_t i = 0; !filter && i < COUNT_OF(tables); i++)
        filter = jj_lookup(tables[i], name);
    return filter;
}

struct methods jj_methods_named(struct text name) {
    return (struct methods){jj_lookup(jj_string_methods, name), jj_lookup(jj_list_methods, name),
                            jj_lookup(jj_dict_methods, name), jj_lookup(jj_loop_methods, name)};
}

struct value jj_named(struct render *r, const struct call *call, const char *name) {
    const struct entry *entry = call->named ? jj_find(r, call->named, jj_string(text_of(name))) : NULL;
    return entry ? entry->value : MISSING;
}

static void put_in_order(struct render *r, const struct builtin *builtin, const struct call *call, struct value *args) {
    size_t count = 0, named = 0;
    for (; count < MAX_PARAMETERS && builtin->parameters[count]; count++) {
        const char *name = builtin->parameters[count];
        args[count] = count < call->count ? call->args[count] : jj_named(r, call, name);
        named += count >= call->count && args[count].type != TYPE_MISSING;
        if (count < builtin->required && args[count].type == TYPE_MISSING)
            jj_fail(r, "'%s' needs the argument '%s'", builtin->name, name);
    }
    if (call->count > count)
        jj_fail(r, "'%s' takes at most %zu arguments", builtin->name, count);
    if (call->named && named < call->named->count)
        jj_fail(r, "'%s' got a named argument that is unknown or given twice", builtin->name);
}

struct value jj_invoke(struct render *r, const struct builtin *builtin, const struct call *call) {
    jj_descend(r);
    struct value args[MAX_PARAMETERS] = {0};
    struct call ordered = *call;
    ordered.variant = builtin->variant;
    if (!builtin->variadic) {
        put_in_order(r, builtin, call, args);
        ordered.args = args;
    }
    if (builtin->stringifies)
        ordered.self = jj_to_string(r, call->self);
    r->builtins_running++;
    struct value result = builtin->run(r, &ordered);
    r->builtins_running--;
    if (builtin->keeps_markup && call->self.markup) {
        for (size_t i = 0; jj_is_array(result) && i < result.list->count; i++)
            result.list->items[i].markup = true;
        result.markup = result.type == TYPE_STRING;
    }
    return result;
}
