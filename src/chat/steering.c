// Joins the text's grammar, the calls' and the template's markers into one grammar.
#include "chat/steering.h"

#include <ctype.h>
#include <string.h>

#include "chat/conversation.h"

#define CLIENT_PREFIX "client-" // keeps the names of a client's rules apart from ours

bool steering_holds_answer(const struct steering *steering) {
    return steering->must_call || steering->gbnf || steering->schema;
}

// The size of the string, class, token, count or comment at the start of `gbnf`, or 0 if none starts there.
static size_t quoted_size(const char *gbnf) {
    static const char opens[] = "\"[<{#", closes[] = "\"]>}\n";
    const char *open = strchr(opens, *gbnf);
    if (!open)
        return 0;
    size_t size = 1;
    while (gbnf[size] && gbnf[size] != closes[open - opens])
        size += gbnf[size] == '\\' && gbnf[size + 1] && *gbnf != '#' ? 2 : 1;
    return size + (gbnf[size] != '\0');
}

static void append_renamed(const char *gbnf, struct buffer *out) {
    while (*gbnf) {
        size_t size = 0;
        while (isalnum((unsigned char)gbnf[size]) || gbnf[size] == '-' || gbnf[size] == '_')
            size++;
        if (size)
            buffer_append_string(out, CLIENT_PREFIX);
        else
            size = quoted_size(gbnf);
        buffer_append(out, gbnf, size ? size : 1);
        gbnf += size ? size : 1;
    }
}

static const char *optional_literal(struct gbnf *gbnf, const char *text) {
    return text && *text ? gbnf_literal(gbnf, text_of(text)) : "";
}

static bool add_calls(const struct steering *steering, enum steering_point point, struct gbnf *gbnf,
                      struct buffer *choices, struct error *error) {
    struct call_rules rules = {.format = steering->dialect->calls,
                               .toolbox = steering->toolbox,
                               .parallel = steering->parallel,
                               .forced = point != STEER_CALLS,
                               .strict = steering->must_call};
    const char *rule = calls_rule(gbnf, &rules, error);
    if (rule)
        buffer_append_string(choices, rule);
    return rule != NULL;
}

static bool add_text(const struct steering *steering, const char *opener, struct gbnf *gbnf, struct buffer *choices,
                     struct error *error) {
    const char *rule =
        steering->gbnf ? CLIENT_PREFIX "root" : schema_rule(gbnf, steering->schema, &(struct schema_options){0}, error);
    if (rule)
        buffer_printf(choices, "%s%s %s", choices->size ? " | " : "", optional_literal(gbnf, opener), rule);
    return rule != NULL;
}

static bool write_grammar(const struct steering *steering, enum steering_point point, struct gbnf *gbnf,
                          struct buffer *out, struct error *error) {
    const struct dialect *dialect = steering->dialect;
    const char *opener = point == STEER_TEXT ? NULL : dialect->style->text_openers[0];
    const char *glue = point == STEER_AFTER_REASONING ? dialect->text_start.glue : NULL;
    const char *reasoning = point == STEER_OPENING ? dialect->style->open : NULL;
    bool text = point != STEER_CALLS && !steering->must_call;
    if (text && steering->gbnf && !steering->toolbox && !opener && !reasoning && !(glue && *glue)) {
        buffer_append_string(out, steering->gbnf);
        return true;
    }
    struct buffer choices = {0};
    bool ok = (!steering->toolbox || add_calls(steering, point, gbnf, &choices, error)) &&
              (!text || add_text(steering, opener, gbnf, &choices, error));
    if (ok && reasoning) // what follows the tag matters only for a token that runs past it
        buffer_printf(&choices, " | \"\\n\"? %s [^\\x00]*", gbnf_literal(gbnf, text_of(reasoning)));
    if (ok) {
        gbnf_define(gbnf, "root", "%s (%s)", optional_literal(gbnf, glue), buffer_text(&choices).data);
        if (text && steering->gbnf) // first, so that an error's line number is the client's
            append_renamed(steering->gbnf, out);
        buffer_printf(out, "\n%s", gbnf_text(gbnf));
    }
    buffer_free(&choices);
    return ok;
}

struct grammar *steering_grammar(const struct steering *steering, enum steering_point point, struct error *error) {
    struct gbnf *gbnf = gbnf_new();
    struct buffer text = {0};
    struct grammar *grammar = write_grammar(steering, point, gbnf, &text, error)
                                  ? grammar_new(steering->vocab, buffer_text(&text).data, error)
                                  : NULL;
    buffer_free(&text);
    gbnf_free(gbnf);
    return grammar;
}

static void add_tools(json_t *toolbox, const json_t *tools, const char *only) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        const char *name = json_string_value(json_object_get(function, "name"));
        json_t *schema = json_object_get(function, "parameters");
        if (name && *name && (!only || strcmp(name, only) == 0))
            json_object_set_new(toolbox, name,
                                json_object_size(schema)
                                    ? json_incref(schema)
                                    : json_pack("{sssb}", "type", "object", "additionalProperties", false));
    }
}

json_t *steering_toolbox(const struct conversation *conversation) {
    if (conversation->tool_choice == TOOL_CHOICE_NONE)
        return NULL;
    const char *only = conversation->tool_choice == TOOL_CHOICE_REQUIRED ? conversation->required_tool : NULL;
    json_t *toolbox = json_object();
    add_tools(toolbox, conversation->tools, only);
    for (size_t i = 0; i < json_array_size(conversation->messages); i++)
        add_tools(toolbox, json_object_get(json_array_get(conversation->messages, i), "loaded_tools"), only);
    if (json_object_size(toolbox))
        return toolbox;
    json_decref(toolbox);
    return NULL;
}
