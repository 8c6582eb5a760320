// Particular values, as enum and const list them: whether one fits a shape, and how it is written. Also the proof that
// two shapes share no value, which rests on the same checks.
#include <math.h>
#include <string.h>

#include "chat/schema_compiler.h"

// In units of the budget.
enum { CHECK_COST = 30 };

unsigned value_type(const json_t *value) {
    static const unsigned types[] = {
        [JSON_OBJECT] = SCHEMA_OBJECT,   [JSON_ARRAY] = SCHEMA_ARRAY, [JSON_STRING] = SCHEMA_STRING,
        [JSON_INTEGER] = SCHEMA_INTEGER, [JSON_REAL] = SCHEMA_NUMBER, [JSON_TRUE] = SCHEMA_BOOLEAN,
        [JSON_FALSE] = SCHEMA_BOOLEAN,   [JSON_NULL] = SCHEMA_NULL,
    };
    bool whole = json_is_real(value) && json_real_value(value) == floor(json_real_value(value));
    return whole ? SCHEMA_INTEGER : types[json_typeof(value)];
}

json_t *shape_values(const struct shape *shape) {
    const json_t *only = shape_keyword(shape, "const");
    return only ? json_pack("[O]", only) : json_incref((json_t *)shape_keyword(shape, "enum"));
}

static bool same_value(const json_t *a, const json_t *b) {
    if (json_is_number(a) && json_is_number(b) && json_typeof(a) != json_typeof(b))
        return json_number_value(a) == json_number_value(b);
    return json_equal(a, b);
}

static bool is_listed(struct compiler *compiler, const json_t *part, const json_t *value) {
    const json_t *only = schema_keyword(part, "const");
    const json_t *list = schema_keyword(part, "enum");
    size_t i = 0;
    while (i < json_array_size(list) && !same_value(json_array_get(list, i), value))
        i++;
    schema_spend(compiler, i);
    return (!only || same_value(only, value)) && (!list || i < json_array_size(list));
}

static bool within(struct counts counts, size_t count) {
    return count >= (size_t)counts.least && count <= (size_t)counts.most;
}

static bool array_fits(struct compiler *compiler, const struct shape *shape, const json_t *array) {
    bool unique = false;
    for (int i = 0; i < shape->part_count; i++)
        unique |= json_is_true(schema_keyword(shape->parts[i], "uniqueItems"));
    bool fits = within(shape_counts(shape, "minItems", "maxItems"), json_array_size(array));
    for (size_t i = 0; fits && i < json_array_size(array) && schema_spend(compiler, unique ? i : 0); i++) {
        struct shape item;
        shape_of_item(compiler, shape, i, &item);
        fits = shape_fits(compiler, &item, json_array_get(array, i));
        for (size_t before = 0; fits && unique && before < i; before++)
            fits = !same_value(json_array_get(array, before), json_array_get(array, i));
    }
    return fits;
}

static bool object_fits(struct compiler *compiler, const struct shape *shape, const json_t *object) {
    bool fits = within(shape_counts(shape, "minProperties", "maxProperties"), json_object_size(object));
    json_t *names = shape_property_names(compiler, shape);
    FOR_EACH_KEY(at, names) {
        fits &= json_is_false(json_object_iter_value(at)) || json_object_get(object, json_object_iter_key(at));
    }
    json_decref(names);
    FOR_EACH_KEY(at, object) {
        struct shape property;
        shape_of_property(compiler, shape, key_text(at), &property);
        fits = fits && property_name_fits(compiler, shape, key_text(at)) &&
               shape_fits(compiler, &property, json_object_iter_value(at));
    }
    return fits;
}

static bool union_fits(struct compiler *compiler, struct schema_union choice, const json_t *value) {
    bool exclusive = !compiler->options.lenient && choice.branches == json_object_get(choice.owner, "oneOf");
    int fitting = 0;
    for (size_t i = 0; i < json_array_size(choice.branches) && fitting <= exclusive; i++) {
        struct shape branch = SHAPE_ANY;
        shape_add(compiler, &branch, json_array_get(choice.branches, i));
        fitting += shape_fits(compiler, &branch, value);
    }
    return fitting == 1;
}

static bool keywords_fit(struct compiler *compiler, const struct shape *shape, const json_t *value) {
    shape_refuse_unenforced(compiler, shape, value_type(value));
    for (int i = 0; i < shape->union_count; i++)
        if (!union_fits(compiler, shape->unions[i], value))
            return false;
    if (json_is_number(value))
        return number_fits(shape,
                           json_is_real(value) ? json_real_value(value) : (long double)json_integer_value(value));
    if (json_is_string(value))
        return string_fits(compiler, shape, schema_text(value));
    if (json_is_array(value))
        return array_fits(compiler, shape, value);
    return !json_is_object(value) || object_fits(compiler, shape, value);
}

bool shape_fits_listed(struct compiler *compiler, const struct shape *shape, const json_t *value,
                       const json_t *source) {
    if (!(shape->types & value_type(value)))
        return false;
    if (compiler->depth >= RECURSION_LIMIT)
        schema_refuse(compiler, shape_place(shape), "$ref nests the schema deeper than %d", RECURSION_LIMIT);
    if (!schema_spend(compiler, CHECK_COST) || compiler->depth >= RECURSION_LIMIT)
        return true;
    for (int i = 0; i < shape->part_count; i++)
        if (!(source && source == json_object_get(shape->parts[i], "enum")) &&
            !is_listed(compiler, shape->parts[i], value))
            return false;
    compiler->depth++;
    bool fits = keywords_fit(compiler, shape, value);
    compiler->depth--;
    return fits;
}

bool shape_fits(struct compiler *compiler, const struct shape *shape, const json_t *value) {
    return shape_fits_listed(compiler, shape, value, NULL);
}

static bool append_member(struct compiler *compiler, struct buffer *members, const char *key, const json_t *value) {
    const char *rule = value_rule(compiler, value);
    if (members->size)
        buffer_printf(members, " \",\" %s ", compiler->space);
    buffer_printf(members, "%s %s", key, rule ? rule : "");
    return rule != NULL;
}

static const char *compound_rule(struct compiler *compiler, const json_t *value) {
    struct buffer members = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(value); i++)
        ok = append_member(compiler, &members, "", json_array_get(value, i));
    FOR_EACH_KEY(at, value) {
        const char *key = string_literal_rule(compiler, key_text(at), true);
        ok = ok && key && append_member(compiler, &members, key_rule(compiler, key), json_object_iter_value(at));
    }
    const char *rule =
        ok ? enclosed_rule(compiler, json_is_array(value) ? "[]" : "{}", members.data, !members.size) : NULL;
    buffer_free(&members);
    return rule;
}

const char *value_rule(struct compiler *compiler, const json_t *value) {
    bool python = compiler->options.spelling == SPELLING_PYTHON;
    switch (json_typeof(value)) {
    case JSON_NULL:
        return python ? "\"None\"" : "\"null\"";
    case JSON_TRUE:
        return python ? "\"True\"" : "\"true\"";
    case JSON_FALSE:
        return python ? "\"False\"" : "\"false\"";
    case JSON_INTEGER:
        return gbnf_format(compiler->gbnf, "\"%" JSON_INTEGER_FORMAT "\"", json_integer_value(value));
    case JSON_REAL:
        return real_literal(compiler, json_real_value(value));
    case JSON_STRING:
        return string_literal_rule(compiler, schema_text(value), false);
    default:
        return compound_rule(compiler, value);
    }
}

// Whether no value that `listing` lists fits both shapes.
static bool listed_disjoint(struct compiler *compiler, const struct shape *listing, const struct shape *other) {
    json_t *values = shape_values(listing);
    bool disjoint = values != NULL;
    for (size_t i = 0; disjoint && i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        disjoint = !shape_fits(compiler, other, value) || !shape_fits_listed(compiler, listing, value, values);
    }
    json_decref(values);
    return disjoint;
}

// Looks for a property that one of them requires, and on which they cannot agree.
static bool objects_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other) {
    json_t *names[] = {shape_property_names(compiler, written), shape_property_names(compiler, other)};
    bool disjoint = false;
    for (int side = 0; side < 2; side++) {
        FOR_EACH_KEY(at, names[side]) {
            const json_t *declared = json_object_get(names[0], json_object_iter_key(at));
            if (disjoint || json_is_false(json_object_iter_value(at)) || (side && json_is_true(declared)))
                continue;
            struct shape mine;
            struct shape theirs;
            shape_of_property(compiler, written, key_text(at), &mine);
            shape_of_property(compiler, other, key_text(at), &theirs);
            disjoint = (!declared && !shape_is_open(written)) || shapes_disjoint(compiler, &mine, &theirs);
        }
    }
    json_decref(names[0]);
    json_decref(names[1]);
    return disjoint;
}

static bool arrays_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other) {
    struct counts a = shape_counts(written, "minItems", "maxItems");
    struct counts b = shape_counts(other, "minItems", "maxItems");
    struct shape mine;
    struct shape theirs;
    shape_of_item(compiler, written, 0, &mine);
    shape_of_item(compiler, other, 0, &theirs);
    return a.most < b.least || b.most < a.least || ((a.least || b.least) && shapes_disjoint(compiler, &mine, &theirs));
}

static bool scalars_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other,
                             unsigned types) {
    if (written->part_count + other->part_count > PART_LIMIT)
        return false;
    struct shape both = *written;
    memcpy(both.parts + both.part_count, other->parts, (size_t)other->part_count * sizeof *both.parts);
    both.part_count += other->part_count;
    // One type at a time, or only those that the keywords speak of would be tried.
    for (unsigned type = 1; type <= types; type <<= 1) {
        both.types = types & type;
        if (both.types && shape_rule(compiler, &both))
            return false;
    }
    return true;
}

static bool prove_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other) {
    const struct shape *split = written->union_count ? written : other;
    if (split->union_count) {
        bool disjoint = true;
        for (size_t i = 0; disjoint && i < json_array_size(split->unions[split->union_count - 1].branches); i++) {
            struct shape branch;
            shape_branch(compiler, split, i, &branch);
            disjoint =
                shapes_disjoint(compiler, split == written ? &branch : written, split == written ? other : &branch);
        }
        return disjoint;
    }
    if (listed_disjoint(compiler, written, other) || listed_disjoint(compiler, other, written))
        return true;
    // A listed object may have properties that its shape does not declare.
    if (shape_keyword(written, "const") || shape_keyword(written, "enum"))
        return false;
    unsigned shared = shape_written_types(written) & other->types;
    unsigned scalars = shared & ~(SCHEMA_ARRAY | SCHEMA_OBJECT);
    return (!scalars || scalars_disjoint(compiler, written, other, scalars)) &&
           (!(shared & SCHEMA_ARRAY) || arrays_disjoint(compiler, written, other)) &&
           (!(shared & SCHEMA_OBJECT) || objects_disjoint(compiler, written, other));
}

bool shapes_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other) {
    if (!(written->types & other->types))
        return true;
    if (compiler->proof_depth == PROOF_DEPTH_LIMIT || !schema_spend(compiler, CHECK_COST))
        return false;
    compiler->proof_depth++;
    bool disjoint = prove_disjoint(compiler, written, other);
    compiler->proof_depth--;
    return disjoint;
}
