// Objects: the declared properties in order, each at most once, and then any others that the schema invites.
#include <stdlib.h>
#include <strings.h>

#include "base/memory.h"
#include "chat/schema_compiler.h"

// In units of the budget.
enum { NAME_COST = 20 };

struct member {
    struct text name;
    bool required;
    const char *rule; // for the key and the value
};

struct members {
    struct member *at; // owned
    int count, required;
    const char *others; // one member that is not declared, or NULL
};

json_t *shape_property_names(struct compiler *compiler, const struct shape *shape) {
    json_t *names = json_object();
    for (int i = 0; i < shape->part_count; i++) {
        FOR_EACH_KEY(at, schema_keyword(shape->parts[i], "properties")) {
            json_object_set_new(names, json_object_iter_key(at), json_false());
        }
    }
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *required = schema_keyword(shape->parts[i], "required");
        for (size_t r = 0; r < json_array_size(required); r++)
            if (json_object_set_new(names, json_string_value(json_array_get(required, r)), json_true()) != 0)
                schema_refuse(compiler, shape->parts[i], "required must be an array of strings");
        schema_spend(compiler, NAME_COST * json_array_size(required));
    }
    schema_spend(compiler, NAME_COST * json_object_size(names));
    return names;
}

bool shape_is_open(const struct shape *shape) {
    const json_t *additional = shape_keyword(shape, "additionalProperties");
    return shape_keyword(shape, "patternProperties") ||
           (additional ? !json_is_false(additional) : !shape_keyword(shape, "properties"));
}

void shape_of_property(struct compiler *compiler, const struct shape *shape, struct text name, struct shape *out) {
    *out = SHAPE_ANY;
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *part = shape->parts[i];
        const json_t *declared = json_object_getn(schema_keyword(part, "properties"), name.data, name.size);
        bool covered = declared != NULL;
        shape_add(compiler, out, declared);
        FOR_EACH_KEY(at, *compiler->budget < 0 ? NULL : schema_keyword(part, "patternProperties")) {
            if (!pattern_matches(compiler, part, key_text(at), name, false))
                continue;
            shape_add(compiler, out, json_object_iter_value(at));
            covered = true;
        }
        if (!covered)
            shape_add(compiler, out, schema_keyword(part, "additionalProperties"));
    }
}

static void shape_of_names(struct compiler *compiler, const struct shape *shape, struct shape *out) {
    *out = (struct shape){.types = SCHEMA_STRING};
    for (int i = 0; i < shape->part_count; i++)
        shape_add(compiler, out, schema_keyword(shape->parts[i], "propertyNames"));
}

bool property_name_fits(struct compiler *compiler, const struct shape *shape, struct text name) {
    if (!shape_keyword(shape, "propertyNames"))
        return true;
    struct shape names;
    shape_of_names(compiler, shape, &names);
    json_t *value = json_stringn_nocheck(name.data, name.size);
    bool fits = shape_fits(compiler, &names, value);
    json_decref(value);
    return fits;
}

const char *key_rule(struct compiler *compiler, const char *name) {
    return gbnf_format(compiler->gbnf, "%s \":\"%s", name,
                       compiler->options.spelling == SPELLING_GEMMA ? "" : " \" \"?");
}

static const char *member_rule(struct compiler *compiler, const char *name, const struct shape *value, bool optional) {
    const char *rule = name ? shape_rule_if(compiler, value, optional) : NULL;
    return rule ? gbnf_rule(compiler->gbnf, "%s %s", key_rule(compiler, name), rule) : NULL;
}

// A rule for the names that fit `names` and that `allowed` accepts. It frees `allowed`.
static const char *name_rule(struct compiler *compiler, const struct shape *names, struct automaton allowed) {
    if (names->union_count)
        schema_refuse(compiler, names->unions[0].owner, "a union in propertyNames cannot be enforced");
    shape_refuse_unenforced(compiler, names, names->types);
    json_t *values = shape_values(names);
    if (names->types && (!values || allowed.too_large)) {
        json_decref(values);
        return string_rule(compiler, names, allowed, true);
    }
    struct buffer alternatives = {0};
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        if (shape_fits_listed(compiler, names, value, values) &&
            (!allowed.count || automaton_accepts(&allowed, schema_text(value))))
            alternatives_add(&alternatives, string_literal_rule(compiler, schema_text(value), true));
    }
    json_decref(values);
    automaton_free(&allowed);
    return alternatives_rule(compiler, &alternatives);
}

// Members that are not declared, and whose name matches the pattern at `chosen` and no other. NULL chooses none.
static const char *undeclared_rule(struct compiler *compiler, const struct shape *shape, const struct intern *declared,
                                   const void *chosen) {
    struct automaton allowed = {0};
    if (declared->count || shape_keyword(shape, "patternProperties")) {
        allowed = automaton_at_least(0, compiler->budget);
        automaton_subtract(&allowed, automaton_words(declared, compiler->budget), compiler->budget);
    }
    struct shape value = SHAPE_ANY;
    for (int i = 0; i < shape->part_count; i++) {
        const json_t *schema = schema_keyword(shape->parts[i], "additionalProperties");
        FOR_EACH_KEY(at, schema_keyword(shape->parts[i], "patternProperties")) {
            struct automaton matching;
            if (pattern_compile(compiler, shape->parts[i], key_text(at), NULL, &matching))
                (at == chosen ? automaton_intersect : automaton_subtract)(&allowed, matching, compiler->budget);
            schema = at == chosen ? json_object_iter_value(at) : schema;
        }
        shape_add(compiler, &value, schema);
    }
    struct shape names;
    shape_of_names(compiler, shape, &names);
    names.types = value.types ? names.types : 0;
    return member_rule(compiler, name_rule(compiler, &names, allowed), &value, true);
}

static const char *others_rule(struct compiler *compiler, const struct shape *shape, const json_t *names) {
    struct intern declared = {0};
    FOR_EACH_KEY(at, names) {
        intern_add(&declared, key_text(at));
    }
    struct buffer alternatives = {0};
    if (shape_keyword(shape, "additionalProperties") || !shape_keyword(shape, "patternProperties"))
        alternatives_add(&alternatives, undeclared_rule(compiler, shape, &declared, NULL));
    for (int i = 0; i < shape->part_count; i++) {
        FOR_EACH_KEY(at, schema_keyword(shape->parts[i], "patternProperties")) {
            if (schema_spend(compiler, NAME_COST))
                alternatives_add(&alternatives, undeclared_rule(compiler, shape, &declared, at));
        }
    }
    intern_free(&declared);
    return alternatives_rule(compiler, &alternatives);
}

// False if a required property cannot be written.
static bool add_declared(struct compiler *compiler, const struct shape *shape, const json_t *names,
                         struct members *members) {
    FOR_EACH_KEY(at, names) {
        struct member member = {.name = key_text(at), .required = json_is_true(json_object_iter_value(at))};
        struct shape value;
        shape_of_property(compiler, shape, member.name, &value);
        if ((value.types || value.part_count) && property_name_fits(compiler, shape, member.name))
            member.rule =
                member_rule(compiler, string_literal_rule(compiler, member.name, true), &value, !member.required);
        else if (member.required)
            schema_never(compiler, shape_place(shape),
                         gbnf_format(compiler->gbnf, "\"%.100s\" is required but not allowed", member.name.data));
        if (!member.rule && (member.required || compiler->failed))
            return false;
        if (member.rule)
            members->at[members->count++] = member;
        members->required += member.required;
    }
    return true;
}

// Meets minProperties by requiring the first optional properties. One property of any kind needs no such help.
static bool meet_minimum(struct compiler *compiler, const struct shape *shape, struct members *members, int least) {
    for (int i = 0; least > 1 && members->required < least && i < members->count; i++) {
        members->required += !members->at[i].required;
        members->at[i].required = true;
    }
    if (least <= members->count)
        return true;
    if (members->others && least > 1)
        schema_refuse(compiler, shape_place(shape), "minProperties cannot be enforced on undeclared properties");
    return members->others != NULL;
}

// `room` is how many members may be written besides the required ones.
static const char *join_members(struct compiler *compiler, const struct members *members, int room) {
    struct gbnf *gbnf = compiler->gbnf;
    const char *step = room == UNBOUNDED ? "" : gbnf_format(gbnf, "@%d ", room);
    const char *rest = "\"\""; // what may follow a member
    const char *first = NULL;  // the same, where nothing has been written yet
    if (members->others) {
        rest = gbnf_rule(gbnf, "(%s\",\" %s %s)*", step, compiler->space, members->others);
        first = gbnf_rule(gbnf, "%s%s %s", step, members->others, rest);
    }
    for (int i = members->count - 1; i >= 0; i--) {
        const char *rule = members->at[i].rule;
        if (members->at[i].required) {
            first = gbnf_format(gbnf, "%s %s", rule, rest);
            rest = gbnf_rule(gbnf, "\",\" %s %s", compiler->space, first);
        } else {
            first = gbnf_rule(gbnf, "%s%s %s%s%s", step, rule, rest, first ? " | " : "", first ? first : "");
            rest = gbnf_rule(gbnf, "(%s\",\" %s %s)? %s", step, compiler->space, rule, rest);
        }
    }
    return first;
}

static int compare_names(const void *a, const void *b) {
    return strcasecmp(((const struct member *)a)->name.data, ((const struct member *)b)->name.data);
}

static const char *members_rule(struct compiler *compiler, const struct shape *shape, struct members *members) {
    struct counts counts = shape_counts(shape, "minProperties", "maxProperties");
    if (!meet_minimum(compiler, shape, members, counts.least) || MAX(counts.least, members->required) > counts.most)
        return schema_never(compiler, shape_place(shape), "minProperties or maxProperties cannot be met");
    if (compiler->options.spelling == SPELLING_GEMMA)
        qsort(members->at, (size_t)members->count, sizeof *members->at, compare_names);
    int room = counts.most == UNBOUNDED ? UNBOUNDED : counts.most - members->required;
    const char *inside = counts.most ? join_members(compiler, members, room) : NULL;
    return enclosed_rule(compiler, "{}", inside, !members->required && !counts.least);
}

const char *object_rule(struct compiler *compiler, const struct shape *shape) {
    json_t *names = shape_property_names(compiler, shape);
    struct members members = {.at = alloc_zeroed(json_object_size(names), sizeof *members.at)};
    const char *rule = NULL;
    if (add_declared(compiler, shape, names, &members)) {
        members.others = shape_is_open(shape) ? others_rule(compiler, shape, names) : NULL;
        rule = members_rule(compiler, shape, &members);
    }
    free(members.at);
    json_decref(names);
    return rule;
}
