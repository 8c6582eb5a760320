// Reads the command line and the environment. A value appears in a message only once its flag is known to hold no
// secret, so a mistyped --api-key never reaches the log.
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/flags.h"

struct parser {
    struct settings *settings;
    struct text *remarked; // owned; for each flag that is to be reported, the name that the user gave it by
};

static bool is_harmless(const struct flag *flag, const char *value) {
    if (!flag->value)
        return strcmp(value, "off") == 0;
    double number, harmless;
    return !value[0] || (flag->harmless && word_to_real(value, &number) && word_to_real(flag->harmless, &harmless) &&
                         number == harmless);
}

static bool take(struct parser *parser, const struct flag_cursor *at, struct text name, const char *value,
                 enum flag_source source, struct error *error) {
    parser->settings->sources[at->index] = source;
    if (at->group->class == FLAG_HONOURED)
        return flag_store(at->flag, value, parser->settings, error) ||
               fail_within(error, "%.*s", (int)name.size, name.data);
    bool remark = at->group->class == FLAG_IGNORED || !is_harmless(at->flag, value);
    parser->remarked[at->index] = remark ? arena_copy(&parser->settings->arena, name) : (struct text){0};
    return true;
}

// `word` is what came with the switch, or NULL.
static const char *switch_value(const char *word, bool negated, struct text name, struct error *error) {
    enum choice choice = CHOICE_ON;
    if (word && (!flag_read_choice(word, &choice) || choice == CHOICE_AUTO)) {
        fail(error, ERROR_INVALID, "%.*s: '%s' is not on or off", (int)name.size, name.data, word);
        return NULL;
    }
    return (choice == CHOICE_ON) != negated ? "on" : "off";
}

// Takes the flag's arguments from `rest`, and returns the last.
static const char *next_value(const struct flag *flag, struct text name, char *const **rest, struct error *error) {
    const char *next = **rest;
    if (flag->value[0] == '[' && (!next || (next[0] == '-' && strcmp(next, "-1") != 0)))
        return "on"; // older scripts give -fa alone
    for (int count = strchr(flag->value, ' ') ? 2 : 1; count > 0; count--) {
        next = **rest;
        struct flag_cursor other;
        bool negated;
        // A long flag in a value's place means that a shell variable was empty.
        if (!next ||
            (strncmp(next, "--", 2) == 0 && flag_find((struct text){next, strcspn(next, "= ")}, &other, &negated))) {
            fail(error, ERROR_INVALID, "%.*s needs a value: %s", (int)name.size, name.data, flag->value);
            return NULL;
        }
        ++*rest;
    }
    return next;
}

static bool read_arguments(struct parser *parser, char *const *rest, struct error *error) {
    struct text name = TEXT("the program's name");
    while (*rest) {
        const char *argument = *rest++;
        if (argument[0] != '-')
            return fail(error, ERROR_INVALID, "there is an argument too many after %.*s; flags start with '-'",
                        (int)name.size, name.data);
        name = (struct text){argument, strcspn(argument, "= ")};
        struct flag_cursor at;
        bool negated;
        if (!flag_find(name, &at, &negated))
            return fail(error, ERROR_INVALID, "unknown flag %.*s; see --help", (int)name.size, name.data);
        if (argument[name.size] == ' ')
            return fail(error, ERROR_INVALID, "%.*s and its value must be two arguments", (int)name.size, name.data);
        const char *value = argument[name.size] ? argument + name.size + 1 : NULL;
        if (!at.flag->value)
            value = switch_value(value, negated, name, error);
        else if (!value)
            value = next_value(at.flag, name, &rest, error);
        if (!value || !take(parser, &at, name, value, SOURCE_COMMAND_LINE, error))
            return false;
    }
    return true;
}

static bool read_variable(struct parser *parser, const struct flag_cursor *at, bool negated, struct error *error) {
    struct buffer name = {0};
    const char *raw = flag_variable(at->flag, negated, &name) ? getenv(name.data) : NULL;
    bool ok = true;
    if (raw && text_trim(text_of(raw)).size) { // container files often define a variable as empty to leave it unset
        // An environment file with CRLF leaves a CR on each value.
        size_t size = strlen(raw) - text_ends_with(text_of(raw), TEXT("\r"));
        const char *value = arena_copy(&parser->settings->arena, (struct text){raw, size}).data;
        if (!at->flag->value)
            value = switch_value(value, negated, buffer_text(&name), error);
        ok = value && take(parser, at, buffer_text(&name), value, SOURCE_ENVIRONMENT, error);
    }
    buffer_free(&name);
    return ok;
}

static bool read_environment(struct parser *parser, struct error *error) {
    for (struct flag_cursor at = {0}; flag_next(&at);)
        if (parser->settings->sources[at.index] == SOURCE_NONE &&
            !(read_variable(parser, &at, false, error) && read_variable(parser, &at, true, error)))
            return false;
    return true;
}

// Appends "NAME, NAME (REASON)" and `end` for each group of the class in which the user gave flags.
static void list_remarks(const struct parser *parser, enum flag_class class, const char *end, struct buffer *out) {
    bool open = false;
    for (struct flag_cursor at = {0}; flag_next(&at);) {
        if (at.group->class == class && parser->remarked[at.index].data) {
            buffer_printf(out, "%s%s", open ? ", " : "", parser->remarked[at.index].data);
            open = true;
        }
        if (open && at.flag == &at.group->flags[at.group->count - 1]) {
            buffer_printf(out, " (%s)%s", at.group->title, end);
            open = false;
        }
    }
}

static bool check_refusals(const struct parser *parser, struct error *error) {
    struct buffer refusals = {0};
    list_remarks(parser, FLAG_REFUSED, "; ", &refusals);
    bool ok = !refusals.size || fail(error, ERROR_UNSUPPORTED, "not supported: %sremove them to start", refusals.data);
    buffer_free(&refusals);
    return ok;
}

bool flags_parse(char *const *arguments, struct settings *settings, struct buffer *notices, struct error *error) {
    struct parser parser = {settings, alloc_zeroed(flag_count(), sizeof *parser.remarked)};
    bool ok = read_arguments(&parser, arguments, error);
    if (ok && !settings->help && !settings->version) { // these two must work whatever the environment holds
        ok = read_environment(&parser, error) && check_refusals(&parser, error);
        list_remarks(&parser, FLAG_IGNORED, "\n", notices);
    }
    free(parser.remarked);
    return ok;
}
