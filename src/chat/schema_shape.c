// Gathers what applies to one value, through $ref and allOf, and checks each keyword's form on the way.
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "chat/schema_compiler.h"

enum form { VALUE, NUMBER, POSITIVE, LIMIT, COUNT, STRING, FLAG, LIST, NAMES, SCHEMA, SCHEMAS, ITEMS, MAP, TYPES };

static const char *const form_names[] = {
    [NUMBER] = "a number",
    [POSITIVE] = "a number above 0",
    [LIMIT] = "a number",
    [COUNT] = "a whole number that is not negative",
    [STRING] = "a string",
    [FLAG] = "true or false",
    [LIST] = "an array",
    [NAMES] = "an array of strings",
    [SCHEMA] = "a schema",
    [SCHEMAS] = "an array of schemas",
    [ITEMS] = "a schema",
    [MAP] = "an object",
    [TYPES] = "null, boolean, integer, number, string, array or object, or an array of these",
};

enum { NUMERIC = SCHEMA_INTEGER | SCHEMA_NUMBER, LINK = 0 };

// Keywords that are not here are annotations.
static const struct keyword {
    const char *name;
    enum form form;
    unsigned types; // that it constrains; LINK if it only brings in other schemas
    bool unenforced;
} keywords[] = {
    {"$dynamicRef", VALUE, SCHEMA_ANY, true},
    {"$recursiveRef", VALUE, SCHEMA_ANY, true},
    {"$ref", STRING, LINK, false},
    {"additionalItems", SCHEMA, SCHEMA_ARRAY, false},
    {"additionalProperties", SCHEMA, SCHEMA_OBJECT, false},
    {"allOf", SCHEMAS, LINK, false},
    {"anyOf", SCHEMAS, LINK, false},
    {"const", VALUE, SCHEMA_ANY, false},
    {"contains", VALUE, SCHEMA_ARRAY, true},
    {"dependencies", VALUE, SCHEMA_OBJECT, true},
    {"dependentRequired", VALUE, SCHEMA_OBJECT, true},
    {"dependentSchemas", VALUE, SCHEMA_OBJECT, true},
    {"else", VALUE, SCHEMA_ANY, true},
    {"enum", LIST, SCHEMA_ANY, false},
    {"exclusiveMaximum", LIMIT, NUMERIC, false},
    {"exclusiveMinimum", LIMIT, NUMERIC, false},
    {"format", STRING, SCHEMA_STRING, false},
    {"items", ITEMS, SCHEMA_ARRAY, false},
    {"maxItems", COUNT, SCHEMA_ARRAY, false},
    {"maxLength", COUNT, SCHEMA_STRING, false},
    {"maxProperties", COUNT, SCHEMA_OBJECT, false},
    {"maximum", NUMBER, NUMERIC, false},
    {"minItems", COUNT, SCHEMA_ARRAY, false},
    {"minLength", COUNT, SCHEMA_STRING, false},
    {"minProperties", COUNT, SCHEMA_OBJECT, false},
    {"minimum", NUMBER, NUMERIC, false},
    {"multipleOf", POSITIVE, NUMERIC, false},
    {"not", SCHEMA, SCHEMA_ANY, true},
    {"oneOf", SCHEMAS, LINK, false},
    {"pattern", STRING, SCHEMA_STRING, false},
    {"patternProperties", MAP, SCHEMA_OBJECT, false},
    {"prefixItems", SCHEMAS, SCHEMA_ARRAY, false},
    {"properties", MAP, SCHEMA_OBJECT, false},
    {"propertyNames", SCHEMA, SCHEMA_OBJECT, false},
    {"required", NAMES, SCHEMA_OBJECT, false},
    {"then", VALUE, SCHEMA_ANY, true},
    {"type", TYPES, SCHEMA_ANY, false},
    {"unevaluatedItems", VALUE, SCHEMA_ARRAY, true},
    {"unevaluatedProperties", VALUE, SCHEMA_OBJECT, true},
    {"uniqueItems", FLAG, SCHEMA_ARRAY, false},
}; // in strcmp order

// In units of the budget.
enum { KEY_COST = 8 };

const char *schema_never(struct compiler *compiler, const json_t *place, const char *reason) {
    compiler->place = place;
    compiler->reason = reason;
    return NULL;
}

void schema_refuse(struct compiler *compiler, const json_t *place, const char *format, ...) {
    if (compiler->options.lenient || compiler->failed)
        return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fail(compiler->error, ERROR_INVALID, "%s", message);
    compiler->failed = true;
    compiler->failed_at = place;
}

bool schema_spend(struct compiler *compiler, size_t work) {
    *compiler->budget -= (long)work;
    if (*compiler->budget < 0)
        schema_refuse(compiler, NULL, "the schema is too large or too complex");
    return *compiler->budget >= 0 && !compiler->failed;
}

struct text schema_text(const json_t *string) {
    return (struct text){json_string_value(string), json_string_length(string)};
}

// 0 if it names no type.
static unsigned types_named(const json_t *type) {
    static const char *const names[] = {"null", "boolean", "integer", "number", "string", "array", "object"};
    unsigned types = 0;
    for (size_t i = 0; json_is_string(type) && i < COUNT_OF(names); i++)
        if (text_equal(schema_text(type), text_of(names[i])))
            types = 1U << i == SCHEMA_NUMBER ? NUMERIC : 1U << i;
    for (size_t i = 0; i < json_array_size(type); i++) {
        const json_t *name = json_array_get(type, i);
        if (i > COUNT_OF(names) || !json_is_string(name) || !types_named(name))
            return 0;
        types |= types_named(name);
    }
    return types;
}

static bool has_form(const json_t *value, enum form form) {
    double number = json_number_value(value);
    bool schema = json_is_object(value) || json_is_boolean(value);
    const bool answers[] = {
        [VALUE] = true,
        [NUMBER] = json_is_number(value),
        [POSITIVE] = number > 0,
        [LIMIT] = json_is_number(value) || json_is_boolean(value), // draft 4 has a flag here
        [COUNT] = json_is_number(value) && number >= 0 && number == floor(number),
        [STRING] = json_is_string(value),
        [FLAG] = json_is_boolean(value),
        [LIST] = json_is_array(value),
        [NAMES] = json_is_array(value),
        [SCHEMA] = schema,
        [SCHEMAS] = json_array_size(value) > 0,
        [ITEMS] = schema || json_is_array(value), // draft 7 has prefixItems here
        [MAP] = json_is_object(value),
        [TYPES] = form == TYPES && types_named(value),
    };
    return answers[form];
}

static int compare_keyword(const void *name, const void *keyword) {
    return strcmp(name, ((const struct keyword *)keyword)->name);
}

static const struct keyword *keyword_named(const char *name) {
    return bsearch(name, keywords, COUNT_OF(keywords), sizeof *keywords, compare_keyword);
}

const json_t *schema_keyword(const json_t *schema, const char *name) {
    const json_t *value = json_object_get(schema, name);
    return value && has_form(value, keyword_named(name)->form) ? value : NULL;
}

// Whether the schema constrains a value by itself.
static bool check_keywords(struct compiler *compiler, const json_t *schema) {
    bool constrains = false;
    FOR_EACH_KEY(at, schema) {
        const struct keyword *keyword = keyword_named(json_object_iter_key(at));
        const json_t *value = json_object_iter_value(at);
        // Some clients write a keyword that is not set as null.
        if (keyword && !has_form(value, keyword->form) && !json_is_null(value))
            schema_refuse(compiler, schema, "%s must be %s", keyword->name, form_names[keyword->form]);
        constrains |= keyword && keyword->types != LINK;
    }
    return constrains;
}

// Reads one step of a JSON Pointer inside a URI fragment, and returns where it ends.
static const char *read_pointer_step(const char *at, struct buffer *step) {
    buffer_truncate(step, 0);
    for (; *at && *at != '/'; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        } else if (byte == '~' && (at[1] == '0' || at[1] == '1')) {
            byte = *++at == '0' ? '~' : '/';
        }
        buffer_append_byte(step, byte);
    }
    return at;
}

static const json_t *resolve(const json_t *root, const char *reference) {
    if (*reference++ != '#')
        return NULL;
    struct buffer step = {0};
    while (root && *reference == '/') {
        reference = read_pointer_step(reference + 1, &step);
        const char *name = step.size ? step.data : "";
        root = json_is_array(root) && isdigit((uint8_t)*name) ? json_array_get(root, strtoul(name, NULL, 10))
                                                              : json_object_get(root, name);
    }
    buffer_free(&step);
    return *reference ? NULL : root;
}

static void add_part(struct compiler *compiler, struct shape *shape, const json_t *schema) {
    for (int i = 0; i < shape->part_count; i++)
        if (shape->parts[i] == schema)
            return;
    if (shape->part_count == PART_LIMIT) {
        schema_refuse(compiler, schema, "more than %d schemas apply to one value", PART_LIMIT);
        return;
    }
    shape->parts[shape->part_count++] = schema;
    const json_t *type = schema_keyword(schema, "type");
    const json_t *negated = schema_keyword(schema, "not");
    shape->types &= type ? types_named(type) : SCHEMA_ANY;
    if (json_is_true(negated) || (json_is_object(negated) && !json_object_size(negated)))
        shape->types = 0;
}

static void add_union(struct compiler *compiler, struct shape *shape, const json_t *owner, const json_t *branches) {
    for (int i = 0; i < shape->union_count; i++)
        if (shape->unions[i].branches == branches)
            return;
    if (branches && shape->union_count == UNION_LIMIT)
        schema_refuse(compiler, owner, "more than %d unions apply to one value", UNION_LIMIT);
    else if (branches)
        shape->unions[shape->union_count++] = (struct schema_union){owner, branches};
}

// The schemas that led here without passing into a property or an item.
struct trail {
    const json_t *schema;
    const struct trail *before;
    int length;
};

static void add_schema(struct compiler *compiler, struct shape *shape, const json_t *schema,
                       const struct trail *before) {
    struct trail trail = {schema, before, before ? before->length + 1 : 1};
    if (json_is_false(schema))
        shape->types = 0;
    if (!schema || json_is_boolean(schema) ||
        !schema_spend(compiler, KEY_COST * (json_object_size(schema) + 4) + (size_t)trail.length))
        return;
    while (before && before->schema != schema)
        before = before->before;
    if (!json_is_object(schema) || before || trail.length > RECURSION_LIMIT) {
        schema_refuse(compiler, schema,
                      json_is_object(schema) ? "$ref leads round in a circle, or on too far"
                                             : "a schema must be an object, true or false");
        return;
    }
    if (check_keywords(compiler, schema))
        add_part(compiler, shape, schema);
    add_union(compiler, shape, schema, schema_keyword(schema, "anyOf"));
    add_union(compiler, shape, schema, schema_keyword(schema, "oneOf"));
    const char *reference = json_string_value(schema_keyword(schema, "$ref"));
    if (reference && schema_spend(compiler, strlen(reference))) {
        const json_t *target = resolve(compiler->options.root, reference);
        if (!target)
            schema_refuse(compiler, schema, "$ref \"%.200s\" is not a JSON Pointer to a part of this schema",
                          reference);
        add_schema(compiler, shape, target, &trail);
    }
    const json_t *all = schema_keyword(schema, "allOf");
    for (size_t i = 0; i < json_array_size(all) && schema_spend(compiler, 1); i++)
        add_schema(compiler, shape, json_array_get(all, i), &trail);
}

void shape_add(struct compiler *compiler, struct shape *shape, const json_t *schema) {
    add_schema(compiler, shape, schema, NULL);
}

void shape_branch(struct compiler *compiler, const struct shape *shape, size_t index, struct shape *out) {
    *out = *shape;
    shape_add(compiler, out, json_array_get(shape->unions[--out->union_count].branches, index));
}

const json_t *shape_keyword(const struct shape *shape, const char *name) {
    const json_t *value = NULL;
    for (int i = 0; i < shape->part_count && !value; i++)
        value = schema_keyword(shape->parts[i], name);
    return value;
}

const json_t *shape_place(const struct shape *shape) {
    return shape->part_count ? shape->parts[shape->part_count - 1] : NULL;
}

struct counts shape_counts(const struct shape *shape, const char *minimum, const char *maximum) {
    struct counts counts = {0, UNBOUNDED};
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *most = schema_keyword(shape->parts[i], maximum);
        double least = json_number_value(schema_keyword(shape->parts[i], minimum));
        counts.least = (int)fmax(counts.least, fmin(least, UNBOUNDED - 1));
        counts.most = most ? (int)fmin(counts.most, json_number_value(most)) : counts.most;
    }
    return counts;
}

unsigned shape_written_types(const struct shape *shape) {
    if (shape_keyword(shape, "type") || shape_keyword(shape, "enum") || shape_keyword(shape, "const"))
        return shape->types;
    unsigned spoken_of = 0;
    for (int i = 0; i < shape->part_count; i++) {
        FOR_EACH_KEY(at, shape->parts[i]) {
            const struct keyword *keyword = keyword_named(json_object_iter_key(at));
            spoken_of |= keyword && keyword->types != SCHEMA_ANY ? keyword->types : 0;
        }
    }
    return spoken_of & shape->types ? spoken_of & shape->types : shape->types;
}

void shape_refuse_unenforced(struct compiler *compiler, const struct shape *shape, unsigned types) {
    for (int i = 0; i < shape->part_count; i++) {
        FOR_EACH_KEY(at, shape->parts[i]) {
            const struct keyword *keyword = keyword_named(json_object_iter_key(at));
            if (keyword && keyword->unenforced && keyword->types & types)
                schema_refuse(compiler, shape->parts[i], "%s cannot be enforced", keyword->name);
        }
        schema_spend(compiler, 2 * KEY_COST * json_object_size(shape->parts[i]));
    }
}
