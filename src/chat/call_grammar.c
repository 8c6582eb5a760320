// The grammar of calls. Markers and their white space are exact, so that a call is rendered as it was generated.
#include "chat/calls.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define NOTHING "\"\""

enum {
    ANY_ORDER_LIMIT = 6,     // "each at most once, in any order" takes a rule for every subset of the arguments
    OPTIONAL_RUN_LIMIT = 64, // optional arguments in a row: more than any call uses, and it ends a model's loop
};

struct builder {
    struct gbnf *gbnf;
    const struct call_format *row;
    const json_t *schema; // of the tool at hand; NULL allows any arguments
    struct error *error;
};

struct argument {
    const char *rule;
    bool required;
};

static const char *literal(const struct builder *builder, const char *string) {
    return string && *string ? gbnf_literal(builder->gbnf, text_of(string)) : NOTHING;
}

static void add_choice(struct buffer *choices, const char *rule) {
    buffer_printf(choices, "%s%s", choices->size ? " | " : "", rule);
}

// Makes a rule of `body` and frees it.
static const char *finish_rule(const struct builder *builder, struct buffer *body) {
    const char *rule = gbnf_rule(builder->gbnf, "%s", body->size ? body->data : NOTHING);
    buffer_free(body);
    return rule;
}

// `word` is the rule for a name or a key.
static const char *pattern_rule(const struct builder *builder, const char *pattern, const char *word,
                                const char *arguments) {
    struct buffer body = {0};
    for (char hole = 1; hole;) {
        struct text text = pattern_next(&pattern, &hole);
        if (text.size)
            buffer_printf(&body, "%s ", gbnf_literal(builder->gbnf, text));
        if (hole == *HOLE_NAME || hole == *HOLE_KEY)
            buffer_printf(&body, "%s ", word);
        else if (hole == *HOLE_ARGUMENTS)
            buffer_printf(&body, "%s ", arguments);
        else if (hole == *HOLE_ID)
            buffer_append_string(&body, "[a-zA-Z0-9]{9} ");
        else if (hole == *HOLE_NUMBER)
            buffer_append_string(&body, "[0-9]{1,5} ");
        else if (hole == *HOLE_TYPE)
            buffer_append_string(&body, "(\"number\" | \"boolean\" | \"null\" | \"object\" | \"array\") ");
    }
    return finish_rule(builder, &body);
}

static struct schema_options options_for(const struct builder *builder, unsigned excluded) {
    return (struct schema_options){
        .root = builder->schema, .spelling = builder->row->spelling, .lenient = true, .excluded = excluded};
}

static const char *literal_value_rule(const struct builder *builder, const json_t *schema, unsigned types) {
    struct schema_options options = options_for(builder, 0);
    if (!builder->row->tags->open_raw)
        return schema_rule(builder->gbnf, schema, &options, builder->error);
    options.spelling = SPELLING_JSON;
    options.excluded = SCHEMA_STRING;
    const char *rule = schema_rule(builder->gbnf, schema, &options, builder->error);
    // Several templates print True, False and None, and some all values, the Python way. Their models do the same.
    options.spelling = SPELLING_PYTHON;
    if (builder->row->spelling != SPELLING_PYTHON)
        options.excluded = SCHEMA_ANY & ~(SCHEMA_BOOLEAN | SCHEMA_NULL);
    const char *python =
        rule && (types & ~options.excluded) ? schema_rule(builder->gbnf, schema, &options, builder->error) : NULL;
    return python ? gbnf_rule(builder->gbnf, "%s | %s", rule, python) : rule;
}

// One argument with its tags. `key` is a rule.
static const char *argument_rule(const struct builder *builder, const char *key, const json_t *schema) {
    const struct argument_tags *tags = builder->row->tags;
    unsigned types = schema_types(schema, builder->schema);
    bool raw = tags->open_raw && (types & SCHEMA_STRING);
    struct schema_options options = options_for(builder, 0);
    const char *string =
        raw ? schema_raw_string_rule(builder->gbnf, schema, &options, text_of(tags->close), builder->error) : NULL;
    const char *other = !raw || types != SCHEMA_STRING ? literal_value_rule(builder, schema, types) : NULL;
    if (!string && !other)
        return NULL;
    struct buffer choices = {0};
    if (string)
        buffer_printf(&choices, "%s %s", pattern_rule(builder, tags->open_raw, key, NULL), string);
    if (other)
        buffer_printf(&choices, "%s%s %s", string ? " | " : "", pattern_rule(builder, tags->open, key, NULL), other);
    return gbnf_rule(builder->gbnf, "%s %s %s", finish_rule(builder, &choices), literal(builder, tags->close),
                     literal(builder, tags->after));
}

// rest[set] is what may follow once the arguments in `set` have been written.
static const char *any_order_rule(const struct builder *builder, const struct argument *arguments, size_t count) {
    const char *rest[1 << ANY_ORDER_LIMIT] = {0};
    const char *between = literal(builder, builder->row->tags->between);
    for (size_t set = (size_t)1 << count; set-- > 0;) {
        struct buffer choices = {0};
        bool complete = true;
        for (size_t i = 0; i < count; i++) {
            if (set >> i & 1)
                continue;
            complete = complete && !arguments[i].required;
            add_choice(&choices, set ? between : "");
            buffer_printf(&choices, " %s %s", arguments[i].rule, rest[set | (size_t)1 << i]);
        }
        if (complete)
            add_choice(&choices, NOTHING);
        rest[set] = finish_rule(builder, &choices);
    }
    return rest[0];
}

// The required arguments in the schema's order, with runs of optional ones around them.
static const char *ordered_rule(const struct builder *builder, const struct argument *arguments, size_t count,
                                size_t run) {
    struct gbnf *gbnf = builder->gbnf;
    const char *between = literal(builder, builder->row->tags->between);
    struct buffer choices = {0}, body = {0};
    for (size_t i = 0; i < count; i++)
        if (!arguments[i].required)
            add_choice(&choices, arguments[i].rule);
    bool any = choices.size > 0;
    const char *optional = finish_rule(builder, &choices);
    const char *before = any ? gbnf_rule(gbnf, "(%s %s){0,%zu}", optional, between, run) : NOTHING;
    const char *after = any ? gbnf_rule(gbnf, "(%s %s){0,%zu}", between, optional, run) : NOTHING;
    for (size_t i = 0; i < count; i++)
        if (arguments[i].required)
            buffer_printf(&body, "%s %s %s ", body.size ? between : before, arguments[i].rule, after);
    if (!body.size)
        buffer_printf(&body, "(%s %s)?", optional, after);
    return finish_rule(builder, &body);
}

// A new object with the required names for keys.
static json_t *required_names(const json_t *shape) {
    const json_t *required = json_object_get(shape, "required");
    json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(required); i++)
        json_object_set_new(names, json_string_value(json_array_get(required, i)), json_true());
    return names;
}

static const char *declared_arguments_rule(const struct builder *builder, const json_t *shape, const json_t *required) {
    json_t *properties = json_object_get(shape, "properties"), *schema;
    struct argument *arguments = alloc_zeroed(json_object_size(properties) + 1, sizeof *arguments);
    size_t count = 0;
    const char *key;
    json_object_foreach(properties, key, schema) {
        struct argument argument = {argument_rule(builder, literal(builder, key), schema),
                                    json_object_get(required, key) != NULL};
        if (argument.rule) {
            arguments[count++] = argument;
        } else if (argument.required) {
            fail_within(builder->error, "argument '%s'", key);
            free(arguments);
            return NULL;
        }
    }
    const char *rule = count <= ANY_ORDER_LIMIT
                           ? any_order_rule(builder, arguments, count)
                           : ordered_rule(builder, arguments, count, MIN(count, OPTIONAL_RUN_LIMIT));
    free(arguments);
    return rule;
}

static const char *arguments_rule(const struct builder *builder) {
    if (!builder->row->tags) {
        struct schema_options options = options_for(builder, SCHEMA_ANY & ~SCHEMA_OBJECT);
        return schema_rule(builder->gbnf, builder->schema, &options, builder->error);
    }
    json_t *shape = schema_properties(builder->schema, builder->schema);
    const json_t *others = json_object_get(shape, "additionalProperties");
    const char *rule = NULL;
    if (json_object_size(json_object_get(shape, "properties")) || json_is_false(others)) {
        json_t *required = required_names(shape);
        rule = declared_arguments_rule(builder, shape, required);
        json_decref(required);
    } else {
        struct argument any = {.rule = argument_rule(builder, "[a-zA-Z_] [a-zA-Z0-9_-]{0,63}", others)};
        rule = any.rule ? ordered_rule(builder, &any, 1, OPTIONAL_RUN_LIMIT) : NOTHING;
    }
    json_decref(shape);
    return rule;
}

// One call to any tool.
static const char *call_rule(struct builder *builder, const struct call_rules *rules) {
    struct buffer choices = {0};
    const char *name;
    json_t *schema;
    json_object_foreach((json_t *)rules->toolbox, name, schema) {
        builder->schema = schema;
        const char *arguments = arguments_rule(builder);
        if (!arguments && !rules->strict) {
            builder->schema = NULL;
            arguments = arguments_rule(builder);
        }
        if (!arguments) {
            fail_within(builder->error, "the parameters of tool '%s'", name);
            buffer_free(&choices);
            return NULL;
        }
        add_choice(&choices, pattern_rule(builder, builder->row->call, literal(builder, name), arguments));
    }
    return finish_rule(builder, &choices);
}

// Templates of one format differ in whether a newline parts two calls.
static const char *between_rule(const struct builder *builder) {
    const char *between = builder->row->between;
    if (between[0] == '\n' && between[1])
        return gbnf_rule(builder->gbnf, "\"\\n\"? %s", literal(builder, between + 1));
    return literal(builder, between);
}

const char *calls_rule(struct gbnf *gbnf, const struct call_rules *rules, struct error *error) {
    struct builder builder = {.gbnf = gbnf, .error = error};
    struct buffer choices = {0};
    for (const struct call_format *row = rules->format; row; row = format_next_spelling(row)) {
        if (rules->forced && row != rules->format && row->needs_name)
            continue;
        builder.row = row;
        const char *call = call_rule(&builder, rules);
        if (!call) {
            buffer_free(&choices);
            return NULL;
        }
        add_choice(&choices, literal(&builder, row->start));
        buffer_printf(&choices, " %s %s ", literal(&builder, row->first), call);
        if (rules->parallel && row->between)
            buffer_printf(&choices, "(%s %s)* ", between_rule(&builder), call);
        buffer_append_string(&choices, literal(&builder, row->end));
    }
    return finish_rule(&builder, &choices);
}
