// Arrays: a fixed start from prefixItems, then one rule under a count for all later items.
#include <stdlib.h>

#include "base/memory.h"
#include "chat/schema_compiler.h"

// Draft 7 spells prefixItems and items as items and additionalItems.
static const json_t *prefix_of(const json_t *part) {
    const json_t *items = schema_keyword(part, "items");
    return json_is_array(items) ? items : schema_keyword(part, "prefixItems");
}

static const json_t *rest_of(const json_t *part) {
    const json_t *items = schema_keyword(part, "items");
    return json_is_array(items) ? schema_keyword(part, "additionalItems") : items;
}

void shape_of_item(struct compiler *compiler, const struct shape *shape, size_t index, struct shape *out) {
    *out = SHAPE_ANY;
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *placed = json_array_get(prefix_of(shape->parts[i]), index);
        shape_add(compiler, out, placed ? placed : rest_of(shape->parts[i]));
    }
}

// The number of items that have schemas of their own. A tuple is held to it, unless the schema invites more.
static int measure_prefix(struct compiler *compiler, const struct shape *shape, struct counts *counts) {
    int prefix = 0;
    bool has_rest = false;
    for (int i = 0; i < shape->part_count; i++) {
        prefix = MAX(prefix, (int)json_array_size(prefix_of(shape->parts[i])));
        has_rest |= rest_of(shape->parts[i]) != NULL;
    }
    if (prefix && !has_rest)
        counts->most = MIN(counts->most, MAX(prefix, counts->least));
    for (int i = 0; i < shape->part_count && counts->most > 1; i++)
        if (json_is_true(schema_keyword(shape->parts[i], "uniqueItems")))
            schema_refuse(compiler, shape->parts[i], "uniqueItems cannot be enforced");
    return prefix;
}

// `items` has a rule for each place before `fixed`, and then one for all later places.
static const char *join_items(struct compiler *compiler, const char **items, int fixed, struct counts counts) {
    struct gbnf *gbnf = compiler->gbnf;
    const char *tail = "";
    if (counts.most > fixed)
        tail = gbnf_format(gbnf, "(\",\" %s %s){%d,%s}", compiler->space, items[fixed], MAX(counts.least - fixed, 0),
                           counts.most == UNBOUNDED ? "" : gbnf_format(gbnf, "%d", counts.most - fixed));
    for (int i = MIN(fixed, counts.most) - 1; i > 0; i--)
        tail = gbnf_rule(gbnf, "(\",\" %s %s %s)%s", compiler->space, items[i], tail, i < counts.least ? "" : "?");
    return enclosed_rule(compiler, "[]", counts.most ? gbnf_format(gbnf, "%s %s", items[0], tail) : NULL,
                         !counts.least);
}

const char *array_rule(struct compiler *compiler, const struct shape *shape) {
    struct counts counts = shape_counts(shape, "minItems", "maxItems");
    if (counts.least > counts.most)
        return schema_never(compiler, shape_place(shape), "minItems is above maxItems");
    int prefix = measure_prefix(compiler, shape, &counts);
    int fixed = MAX(prefix, 1); // the first item has no comma
    const char **items = alloc_zeroed((size_t)fixed + 1, sizeof *items);
    for (int i = 0; i <= fixed && i < counts.most; i++) {
        struct shape item;
        shape_of_item(compiler, shape, (size_t)i, &item);
        items[i] = shape_rule_if(compiler, &item, i >= counts.least);
        counts.most = items[i] ? counts.most : i;
    }
    const char *rule = counts.least <= counts.most ? join_items(compiler, items, fixed, counts) : NULL;
    free(items);
    return rule || compiler->place
               ? rule
               : schema_never(compiler, shape_place(shape), "minItems needs an item that is not allowed");
}
