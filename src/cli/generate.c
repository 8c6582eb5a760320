#include "cli/generate.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "cli/commands.h"
#include "cli/flags.h"

#define USAGE "reprise generate " GENERATED_KINDS

// One spelling of an honoured flag.
struct name_cursor {
    struct flag_cursor at;
    const char *name; // not terminated
    int length;
};

static bool next_name(struct name_cursor *cursor) {
    if (cursor->name)
        cursor->name += cursor->length + strspn(cursor->name + cursor->length, " /");
    if (!cursor->name || !*cursor->name) {
        if (!flag_next(&cursor->at) || cursor->at.group->class != FLAG_HONOURED)
            return false;
        cursor->name = cursor->at.flag->names;
    }
    cursor->length = (int)strcspn(cursor->name, " ");
    return true;
}

static bool takes(const struct flag *flag, const char *value) {
    return flag->value && strcmp(flag->value, value) == 0;
}

static bool has_choices(const struct flag *flag) {
    return flag->value && (flag->type == TYPE_ONE_OF || flag->type == TYPE_CHOICE);
}

// From "[a|b]" or "a|b" to "a b".
static void write_choices(struct buffer *out, const char *choices) {
    for (; *choices; choices++)
        if (!strchr("[]", *choices))
            buffer_append_byte(out, *choices == '|' ? ' ' : *choices);
}

// The first sentence, for use within single quotes, with a backslash before each of `special`.
static void write_summary(struct buffer *out, const char *help, const char *special) {
    for (; *help && !(*help == '.' && (help[1] == ' ' || !help[1])); help++) {
        if (*help == '\'')
            buffer_append_string(out, "'\\''");
        else
            buffer_printf(out, "%s%c", strchr(special, *help) ? "\\" : "", *help);
    }
}

// With no words to offer, bash completes the names of files.
void flags_write_completion(struct buffer *out) {
    buffer_append_string(out, "_reprise() {\n    local words=\n    case $COMP_CWORD:$3 in\n    1:*) words='");
    for (const struct command *command = commands; command->name; command++)
        buffer_printf(out, "%s ", command->name);
    for (const struct command *command = commands; command->name; command++) {
        if (command->actions) {
            buffer_printf(out, "' ;;\n    2:%s) words='", command->name);
            write_choices(out, command->actions);
        }
    }
    for (struct name_cursor cursor = {0}; next_name(&cursor);) {
        if (has_choices(cursor.at.flag)) {
            buffer_printf(out, "' ;;\n    *:%.*s) words='", cursor.length, cursor.name);
            write_choices(out, cursor.at.flag->value);
        }
    }
    buffer_append_string(out, "' ;;\n    esac\n    [[ $2 != -* ]] || words='");
    for (struct name_cursor cursor = {0}; next_name(&cursor);)
        buffer_printf(out, "%.*s ", cursor.length, cursor.name);
    buffer_append_string(out, "'\n    COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}\n"
                              "complete -o default -F _reprise reprise\n");
}

static void write_zsh(struct buffer *out) {
    buffer_append_string(out, "#compdef reprise\nlocal -a commands=(\n");
    for (const struct command *command = commands; command->name; command++) {
        buffer_printf(out, "  '%s:", command->name);
        write_summary(out, command->help, "");
        buffer_append_string(out, "'\n");
    }
    buffer_append_string(out, ")\nlocal actions\ncase $words[2] in\n");
    for (const struct command *command = commands; command->name; command++) {
        if (command->actions) {
            buffer_printf(out, "  %s) actions='", command->name);
            write_choices(out, command->actions);
            buffer_append_string(out, "' ;;\n");
        }
    }
    buffer_append_string(out, "esac\n_arguments '1:command:{_describe command commands}' \"2:action:($actions)\"");
    for (struct name_cursor cursor = {0}; next_name(&cursor);) {
        const struct flag *flag = cursor.at.flag;
        buffer_printf(out, " \\\n  '*%.*s[", cursor.length, cursor.name);
        write_summary(out, flag->help, "[]\\:");
        buffer_append_byte(out, ']');
        if (has_choices(flag)) {
            buffer_append_string(out, ":value:(");
            write_choices(out, flag->value);
            buffer_append_byte(out, ')');
        } else if (flag->value) {
            buffer_printf(out, ":value:%s", takes(flag, "FILE") ? "_files" : takes(flag, "FOLDER") ? "_files -/" : " ");
        }
        buffer_append_byte(out, '\'');
    }
    buffer_append_byte(out, '\n');
}

static void write_fish(struct buffer *out) {
    buffer_append_string(out, "complete -c reprise -f\n");
    for (const struct command *command = commands; command->name; command++) {
        buffer_printf(out, "complete -c reprise -n __fish_is_first_arg -a %s -d '", command->name);
        write_summary(out, command->help, "\\");
        if (command->actions) {
            buffer_printf(out, "'\ncomplete -c reprise -n '__fish_prev_arg_in %s' -a '", command->name);
            write_choices(out, command->actions);
        }
        buffer_append_string(out, "'\n");
    }
    for (struct name_cursor cursor = {0}; next_name(&cursor);) {
        const struct flag *flag = cursor.at.flag;
        int dashes = (int)strspn(cursor.name, "-");
        buffer_printf(out, "complete -c reprise -%c %.*s ", dashes == 2 ? 'l' : 'o', cursor.length - dashes,
                      cursor.name + dashes);
        if (has_choices(flag)) {
            buffer_append_string(out, "-x -a '");
            write_choices(out, flag->value);
            buffer_append_string(out, "' ");
        } else if (flag->value) {
            buffer_append_string(out, takes(flag, "FILE") || takes(flag, "FOLDER") ? "-r -F " : "-x ");
        }
        buffer_append_string(out, "-d '");
        write_summary(out, flag->help, "\\");
        buffer_append_string(out, "'\n");
    }
}

static bool print(void (*write)(struct buffer *out), struct error *error) {
    struct buffer out = {0};
    write(&out);
    bool printed = (fputs(out.data, stdout) >= 0 && fflush(stdout) == 0) ||
                   fail(error, ERROR_INTERNAL, "cannot write the output: %s", strerror(errno));
    buffer_free(&out);
    return printed;
}

bool generate_command(char *const *arguments, struct error *error) {
    static const struct {
        const char *name;
        void (*write)(struct buffer *out);
    } kinds[] = {
        {"man", flags_write_manual}, {"bash", flags_write_completion}, {"zsh", write_zsh}, {"fish", write_fish}};
    const char *word = arguments[0] && !arguments[1] ? arguments[0] : "";
    if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0)
        return puts("Usage: " USAGE) >= 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(word, kinds[i].name) == 0)
            return print(kinds[i].write, error);
    return fail(error, ERROR_INVALID, "usage: " USAGE);
}
