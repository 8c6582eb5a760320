// The way in: checks a schema's depth, picks the rule for each shape, remembers it so that recursion ends and shared
// definitions are written once, and names the place of a failure.
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/words.h"
#include "chat/schema_compiler.h"

enum {
    NESTING_LIMIT = 64,
    SHAPE_COST = 100, // in units of the budget
};

struct shape_rule {
    bool done;
    int choices;      // the compiler's, when the work began
    const char *name; // while not done: the name that recursion has used, if any
    const json_t *place;
    const char *reason;
};

void alternatives_add(struct buffer *alternatives, const char *rule) {
    if (rule)
        buffer_printf(alternatives, "%s%s", alternatives->size ? " | " : "", rule);
}

const char *alternatives_rule(struct compiler *compiler, struct buffer *alternatives) {
    const char *rule = alternatives->size ? gbnf_rule(compiler->gbnf, "%s", alternatives->data) : NULL;
    buffer_free(alternatives);
    return rule;
}

const char *enclosed_rule(struct compiler *compiler, const char *brackets, const char *inside, bool empty) {
    const char *filled =
        inside ? gbnf_format(compiler->gbnf, "(%s %s)%s", inside, compiler->space, empty ? "?" : "") : "";
    return gbnf_rule(compiler->gbnf, "\"%c\" %s %s \"%c\"", brackets[0], compiler->space, filled, brackets[1]);
}

// A grammar can only offer each branch, so oneOf holds only if what one branch writes fits no other.
static void check_exclusive(struct compiler *compiler, const struct shape *written, struct schema_union choice,
                            size_t index) {
    if (compiler->options.lenient || choice.branches != json_object_get(choice.owner, "oneOf"))
        return;
    for (size_t i = 0; i < json_array_size(choice.branches) && !compiler->failed; i++) {
        struct shape other = SHAPE_ANY;
        shape_add(compiler, &other, json_array_get(choice.branches, i));
        if (i != index && !shapes_disjoint(compiler, written, &other))
            schema_refuse(compiler, choice.owner,
                          "oneOf cannot be enforced, as a value of branch %zu may fit branch %zu too; use anyOf", index,
                          i);
    }
}

static const char *union_rule(struct compiler *compiler, const struct shape *shape) {
    struct schema_union choice = shape->unions[shape->union_count - 1];
    size_t count = json_array_size(choice.branches);
    struct buffer alternatives = {0};
    for (size_t i = 0; i < count && !compiler->failed; i++) {
        struct shape branch;
        shape_branch(compiler, shape, i, &branch);
        const char *rule = shape_rule_if(compiler, &branch, count > 1);
        if (rule)
            check_exclusive(compiler, &branch, choice, i);
        alternatives_add(&alternatives, rule);
    }
    if (!alternatives.size && count > 1)
        schema_never(compiler, choice.owner, "no branch of the union can be met");
    return alternatives_rule(compiler, &alternatives);
}

static const char *listed_rule(struct compiler *compiler, const struct shape *shape, json_t *values) {
    struct buffer alternatives = {0};
    for (size_t i = 0; i < json_array_size(values) && !compiler->failed; i++)
        if (shape_fits_listed(compiler, shape, json_array_get(values, i), values))
            alternatives_add(&alternatives, value_rule(compiler, json_array_get(values, i)));
    json_decref(values);
    schema_never(compiler, shape_place(shape), "no value of enum or const meets the other keywords");
    return alternatives_rule(compiler, &alternatives);
}

static const char *typed_rule(struct compiler *compiler, const struct shape *shape) {
    unsigned types = shape_written_types(shape);
    shape_refuse_unenforced(compiler, shape, types);
    int several = __builtin_popcount(types & ~SCHEMA_NUMBER) > 1;
    compiler->choices += several;
    struct buffer alternatives = {0};
    if (types & SCHEMA_NULL)
        alternatives_add(&alternatives, value_rule(compiler, json_null()));
    if (types & SCHEMA_BOOLEAN) {
        alternatives_add(&alternatives, value_rule(compiler, json_true()));
        alternatives_add(&alternatives, value_rule(compiler, json_false()));
    }
    if (types & (SCHEMA_INTEGER | SCHEMA_NUMBER))
        alternatives_add(&alternatives, number_rule(compiler, shape, !(types & SCHEMA_NUMBER)));
    if (types & SCHEMA_STRING)
        alternatives_add(&alternatives, string_rule(compiler, shape, (struct automaton){0}, false));
    if (types & SCHEMA_ARRAY)
        alternatives_add(&alternatives, array_rule(compiler, shape));
    if (types & SCHEMA_OBJECT)
        alternatives_add(&alternatives, object_rule(compiler, shape));
    compiler->choices -= several;
    return alternatives_rule(compiler, &alternatives);
}

static const char *build_rule(struct compiler *compiler, const struct shape *shape) {
    if (!shape->types)
        return schema_never(compiler, shape_place(shape), "no type is allowed");
    if (shape->union_count)
        return union_rule(compiler, shape);
    json_t *values = shape_values(shape);
    return values ? listed_rule(compiler, shape, values) : typed_rule(compiler, shape);
}

// `fresh` says whether the shape is new.
static struct shape_rule *entry_for(struct compiler *compiler, const struct shape *shape, bool *fresh) {
    struct buffer key = {0};
    buffer_append(&key, (int[]){(int)shape->types, shape->part_count}, 2 * sizeof(int));
    buffer_append(&key, shape->parts, (size_t)shape->part_count * sizeof *shape->parts);
    buffer_append(&key, shape->unions, (size_t)shape->union_count * sizeof *shape->unions);
    int known = compiler->shapes.count;
    int number = intern_add(&compiler->shapes, buffer_text(&key));
    buffer_free(&key);
    *fresh = number == known;
    if (*fresh) {
        compiler->rules = alloc_grow(compiler->rules, &compiler->rule_capacity, (size_t)known + 1, sizeof(void *));
        compiler->rules[number] = arena_alloc(&compiler->arena, sizeof(struct shape_rule));
    }
    return compiler->rules[number];
}

static const char *known_rule(struct compiler *compiler, const struct shape *shape, struct shape_rule *entry) {
    if (entry->done)
        return entry->name ? entry->name : schema_never(compiler, entry->place, entry->reason);
    if (entry->choices == compiler->choices)
        return schema_never(compiler, shape_place(shape), "the value must contain itself");
    entry->name = entry->name ? entry->name : gbnf_declare(compiler->gbnf);
    return entry->name;
}

const char *shape_rule(struct compiler *compiler, const struct shape *shape) {
    bool constrained = shape->part_count || shape->union_count;
    if (constrained && compiler->depth >= RECURSION_LIMIT)
        schema_refuse(compiler, shape_place(shape), "$ref nests the schema deeper than %d", RECURSION_LIMIT);
    bool affordable = schema_spend(compiler, SHAPE_COST) && compiler->depth < RECURSION_LIMIT;
    if (compiler->failed)
        return NULL;
    // Past a limit, a lenient rule keeps only the type.
    if (constrained && !affordable)
        return shape_rule(compiler, &(struct shape){.types = shape->types});
    bool fresh;
    struct shape_rule *entry = entry_for(compiler, shape, &fresh);
    if (!fresh)
        return known_rule(compiler, shape, entry);
    entry->choices = compiler->choices;
    compiler->depth++;
    const char *rule = build_rule(compiler, shape);
    compiler->depth--;
    if (entry->name)
        gbnf_define(compiler->gbnf, entry->name, "%s", rule ? rule : "[]");
    *entry = (struct shape_rule){.done = true, .name = rule, .place = compiler->place, .reason = compiler->reason};
    return rule;
}

const char *shape_rule_if(struct compiler *compiler, const struct shape *shape, bool optional) {
    compiler->choices += optional;
    const char *rule = shape_rule(compiler, shape);
    compiler->choices -= optional;
    return rule;
}

// The first schema that lies more than `levels` deep, or NULL. A map holds schemas by name and is no level itself.
static const json_t *too_deep(const json_t *node, int levels, bool is_map) {
    static const char *const maps[] = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"};
    static const char *const data[] = {"enum", "const", "default", "examples"};
    if (json_is_object(node) && !is_map && levels-- == 0)
        return node;
    const json_t *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(node); i++)
        found = too_deep(json_array_get(node, i), levels, false);
    FOR_EACH_KEY(at, node) {
        const char *key = json_object_iter_key(at);
        if (!found && (is_map || !word_among(key, data, COUNT_OF(data))))
            found = too_deep(json_object_iter_value(at), levels, !is_map && word_among(key, maps, COUNT_OF(maps)));
    }
    return found;
}

// Extends `pointer` from `node` to `wanted`, if that lies within it.
static bool find_pointer(const json_t *node, const json_t *wanted, struct buffer *pointer) {
    size_t size = pointer->size;
    for (size_t i = 0; node != wanted && i < json_array_size(node); i++) {
        buffer_printf(pointer, "/%zu", i);
        if (find_pointer(json_array_get(node, i), wanted, pointer))
            return true;
        buffer_truncate(pointer, size);
    }
    FOR_EACH_KEY(at, node == wanted ? NULL : node) {
        buffer_append_byte(pointer, '/');
        for (const char *c = json_object_iter_key(at); *c; c++)
            if (*c == '~' || *c == '/')
                buffer_append_string(pointer, *c == '~' ? "~0" : "~1");
            else
                buffer_append_byte(pointer, *c);
        if (find_pointer(json_object_iter_value(at), wanted, pointer))
            return true;
        buffer_truncate(pointer, size);
    }
    return node == wanted;
}

static void name_place(const json_t *root, const json_t *place, struct error *error) {
    struct buffer pointer = {0};
    buffer_append_byte(&pointer, '#');
    find_pointer(root, place, &pointer);
    struct error cause = *error;
    fail(error, cause.kind, "%s, at %s", cause.message, pointer.data);
    buffer_free(&pointer);
}

static const char *space_rule(struct gbnf *gbnf, enum schema_spelling spelling) {
    if (spelling == SPELLING_GEMMA)
        return "";
    // Enough for twenty levels of indentation, and too little for a model to get lost in.
    return gbnf_rule(gbnf, spelling == SPELLING_JSON ? "(\" \" | \"\\n\" [ \\t]{0,40})?" : "\" \"?");
}

static const char *compile(struct gbnf *gbnf, const json_t *schema, const struct schema_options *options,
                           const struct text *raw_until, struct error *error) {
    struct compiler compiler = {.gbnf = gbnf,
                                .options = *options,
                                .raw_until = raw_until,
                                .budget = gbnf_budget(gbnf),
                                .space = space_rule(gbnf, options->spelling),
                                .failed_at = too_deep(schema, NESTING_LIMIT, false),
                                .error = error};
    compiler.options.root = options->root ? options->root : schema;
    if (compiler.failed_at)
        compiler.failed = !fail(error, ERROR_INVALID, "the schema nests deeper than %d", NESTING_LIMIT);
    struct shape shape = {.types = raw_until ? SCHEMA_STRING : SCHEMA_ANY & ~options->excluded};
    shape_add(&compiler, &shape, schema);
    const char *rule = shape_rule(&compiler, &shape);
    if (!rule && !compiler.failed)
        fail(error, ERROR_INVALID, "no value can satisfy the schema: %s", compiler.reason);
    if (!rule || compiler.failed)
        name_place(compiler.options.root, compiler.failed ? compiler.failed_at : compiler.place, error);
    intern_free(&compiler.shapes);
    free(compiler.rules);
    arena_free(&compiler.arena);
    return compiler.failed ? NULL : rule;
}

const char *schema_rule(struct gbnf *gbnf, const json_t *schema, const struct schema_options *options,
                        struct error *error) {
    return compile(gbnf, schema, options, NULL, error);
}

const char *schema_raw_string_rule(struct gbnf *gbnf, const json_t *schema, const struct schema_options *options,
                                   struct text delimiter, struct error *error) {
    return compile(gbnf, schema, options, &delimiter, error);
}
