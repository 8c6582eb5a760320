// Answers the questions that tagged call formats ask about a schema. It builds no grammar and never fails: what it
// cannot make out, it takes as allowed.
#include "chat/schema_compiler.h"

// Thousands of times what a tool's parameter takes, and still only milliseconds.
enum { BUDGET = 1000000 };

static struct compiler inspector(const json_t *schema, const json_t *root, long *budget) {
    *budget = BUDGET;
    return (struct compiler){.options = {.root = root ? root : schema, .lenient = true}, .budget = budget};
}

static unsigned types_of(struct compiler *compiler, const json_t *schema, int depth) {
    struct shape shape = SHAPE_ANY;
    shape_add(compiler, &shape, schema);
    json_t *values = shape_values(&shape);
    unsigned listed = values ? 0 : SCHEMA_ANY;
    for (size_t i = 0; i < json_array_size(values); i++)
        listed |= value_type(json_array_get(values, i));
    schema_spend(compiler, json_array_size(values));
    json_decref(values);
    unsigned types = shape.types & listed;
    for (int i = 0; i < shape.union_count && depth < RECURSION_LIMIT; i++) {
        unsigned offered = 0;
        for (size_t b = 0; b < json_array_size(shape.unions[i].branches) && offered != SCHEMA_ANY; b++)
            offered |= types_of(compiler, json_array_get(shape.unions[i].branches, b), depth + 1);
        types &= offered;
    }
    return types;
}

unsigned schema_types(const json_t *schema, const json_t *root) {
    long budget;
    struct compiler compiler = inspector(schema, root, &budget);
    unsigned types = types_of(&compiler, schema, 0);
    return types & SCHEMA_NUMBER ? types | SCHEMA_INTEGER : types;
}

// Sets `key` to `schema`, joined by `combiner` to the one that is there.
static void join(json_t *object, const char *key, const json_t *schema, const char *combiner) {
    json_t *before = json_object_get(object, key);
    if (schema && before != schema)
        json_object_set_new(object, key,
                            before ? json_pack("{s[OO]}", combiner, before, schema) : json_incref((json_t *)schema));
}

// Adds what the branches of unions declare to `offered`.
static void add_branches(struct compiler *compiler, const struct shape *shape, json_t *offered, int depth) {
    for (int i = 0; i < shape->union_count && depth < RECURSION_LIMIT; i++) {
        for (size_t b = 0; b < json_array_size(shape->unions[i].branches) && schema_spend(compiler, 1); b++) {
            struct shape branch = SHAPE_ANY;
            shape_add(compiler, &branch, json_array_get(shape->unions[i].branches, b));
            for (int part = 0; part < branch.part_count; part++) {
                FOR_EACH_KEY(at, schema_keyword(branch.parts[part], "properties")) {
                    const char *name = json_object_iter_key(at);
                    if (!json_object_get(offered, name))
                        json_object_set_new(offered, name, json_pack("{s[]}", "anyOf"));
                    json_array_append(json_object_get(json_object_get(offered, name), "anyOf"),
                                      json_object_iter_value(at));
                    schema_spend(compiler, 10);
                }
            }
            add_branches(compiler, &branch, offered, depth + 1);
        }
    }
}

json_t *schema_properties(const json_t *schema, const json_t *root) {
    long budget;
    struct compiler compiler = inspector(schema, root, &budget);
    struct shape shape = SHAPE_ANY;
    shape_add(&compiler, &shape, schema);
    json_t *properties = json_object();
    json_t *required = json_array();
    json_t *result = json_pack("{soso}", "properties", properties, "required", required);
    json_t *names = shape_property_names(&compiler, &shape);
    json_t *offered = json_object();
    add_branches(&compiler, &shape, offered, 0);
    FOR_EACH_KEY(at, names) {
        const char *name = json_object_iter_key(at);
        for (int i = 0; i < shape.part_count; i++)
            join(properties, name, json_object_get(schema_keyword(shape.parts[i], "properties"), name), "allOf");
        if (!json_object_get(properties, name) && !json_object_get(offered, name))
            json_object_set_new(properties, name, json_object());
        if (json_is_true(json_object_iter_value(at)))
            json_array_append_new(required, json_string(name));
    }
    json_object_update_missing(properties, offered);
    bool open = shape_is_open(&shape) && !json_object_size(offered);
    for (int i = 0; i < shape.part_count; i++) {
        const json_t *additional = schema_keyword(shape.parts[i], "additionalProperties");
        open &= !json_is_false(additional);
        join(result, "additionalProperties", json_is_object(additional) ? additional : NULL, "allOf");
    }
    if (!open || !json_object_get(result, "additionalProperties"))
        json_object_set_new(result, "additionalProperties", open ? json_object() : json_false());
    json_decref(names);
    json_decref(offered);
    return result;
}
