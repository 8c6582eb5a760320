// Writes the table of flags for people: as --help, as the man page and as the tables of docs/flags.md.
#include <string.h>

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/generate.h"

enum { HELP_INDENT = 6, HELP_WIDTH = 100 }; // columns

static const char *const class_headings[] = {"Honoured", "Ignored with a notice", "Refused"};

static const char ABOUT[] = "Serves a language model, with a prompt cache for hybrid, recurrent and window models.\n"
                            "It takes llama-server's flags. A flag beats the variable named beside it.\n"
                            "The form of a refused flag that turns its feature off is accepted.\n";

static bool starts_group(const struct flag_cursor *at) {
    return at->flag == at->group->flags;
}

static bool ends_group(const struct flag_cursor *at) {
    return at->flag == &at->group->flags[at->group->count - 1];
}

// Each name between two `quote`s, with `separator` between names.
static void write_names(struct buffer *out, const struct flag *flag, const char *quote, const char *separator) {
    for (const char *rest = flag->names; *rest; rest += strspn(rest, " /")) {
        int length = (int)strcspn(rest, " ");
        buffer_printf(out, "%s%s%.*s%s", rest == flag->names ? "" : separator, quote, length, rest, quote);
        rest += length;
    }
}

static void write_wrapped(struct buffer *out, const char *text) {
    for (int column = 0; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column && column + 1 + length > HELP_WIDTH) {
            buffer_append_byte(out, '\n');
            column = 0;
        }
        int gap = column ? 1 : HELP_INDENT;
        buffer_printf(out, "%*s%.*s", gap, "", length, text);
        column += gap + length;
        text += length;
    }
    buffer_append_byte(out, '\n');
}

static void write_synopsis(struct buffer *out, const struct flag *flag) {
    write_names(out, flag, "", ", ");
    if (flag->value)
        buffer_printf(out, " %s", flag->value);
    if (flag->variable) {
        buffer_append_string(out, "  (");
        flag_variable(flag, false, out);
        buffer_append_byte(out, ')');
    }
    buffer_append_byte(out, '\n');
}

static void write_honoured_help(struct buffer *out, const struct flag_cursor *at) {
    if (starts_group(at))
        buffer_printf(out, "\n%s:\n", at->group->title);
    buffer_append_string(out, "  ");
    write_synopsis(out, at->flag);
    write_wrapped(out, at->flag->help);
}

static void write_command(struct buffer *out, const struct command *command) {
    buffer_printf(out, "%s%s%s%s%s\n", command->name, command->actions ? " " : "",
                  command->actions ? command->actions : "", *command->usage ? " " : "", command->usage);
}

void flags_write_help(struct buffer *out) {
    buffer_printf(out, "Usage: reprise [COMMAND] [FLAGS]\n\n%s\nCommands:\n", ABOUT);
    for (const struct command *command = commands; command->name; command++) {
        buffer_append_string(out, "  ");
        write_command(out, command);
        write_wrapped(out, command->help);
    }
    struct buffer names = {0};
    for (struct flag_cursor at = {0}; flag_next(&at);) {
        if (at.group->class == FLAG_HONOURED) {
            write_honoured_help(out, &at);
            continue;
        }
        write_names(&names, at.flag, "", " ");
        buffer_append_byte(&names, ' ');
        if (ends_group(&at)) {
            buffer_printf(out, "\n%s (%s):\n", class_headings[at.group->class], at.group->title);
            write_wrapped(out, names.data);
            buffer_truncate(&names, 0);
        }
    }
    buffer_free(&names);
}

static void write_escaped(struct buffer *out, const char *text, const char *special) {
    for (; *text; text++)
        buffer_printf(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
}

static void write_honoured_row(struct buffer *out, const struct flag_cursor *at) {
    if (starts_group(at))
        buffer_printf(out, "\n## %s\n\n| Flag | Variable | Meaning |\n|---|---|---|\n", at->group->title);
    buffer_append_string(out, "| ");
    write_names(out, at->flag, "`", ", ");
    if (at->flag->value) {
        buffer_append_string(out, " `");
        write_escaped(out, at->flag->value, "|");
        buffer_append_byte(out, '`');
    }
    const char *quote = at->flag->variable ? "`" : "";
    buffer_printf(out, " | %s", quote);
    flag_variable(at->flag, false, out);
    buffer_printf(out, "%s | ", quote);
    write_escaped(out, at->flag->help, "|*");
    buffer_append_string(out, " |\n");
}

void flags_write_markdown(struct buffer *out) {
    enum flag_class class = FLAG_HONOURED;
    for (struct flag_cursor at = {0}; flag_next(&at);) {
        if (at.group->class == FLAG_HONOURED) {
            write_honoured_row(out, &at);
            continue;
        }
        if (at.group->class != class) {
            class = at.group->class;
            buffer_printf(out, "\n## %s\n\n| Why | Flags |\n|---|---|\n", class_headings[class]);
        }
        if (starts_group(&at))
            buffer_printf(out, "| %s | ", at.group->title);
        write_names(out, at.flag, "`", " ");
        if (at.flag->harmless)
            buffer_printf(out, " (unless %s)", at.flag->harmless);
        buffer_append_string(out, ends_group(&at) ? " |\n" : ", ");
    }
}

// The page before hyphens are escaped. No line starts with text of the table, which roff could take for a request.
static void write_plain_manual(struct buffer *out) {
    buffer_printf(
        out,
        ".TH REPRISE 1 \"\" \"Reprise %s\"\n.nh\n.ad l\n.SH NAME\nreprise - serve a language model without reading a "
        "prompt twice\n.SH SYNOPSIS\n.B reprise\n[COMMAND] [FLAGS]\n.SH DESCRIPTION\n%s.SH COMMANDS\n",
        REPRISE_VERSION, ABOUT);
    for (const struct command *command = commands; command->name; command++) {
        buffer_append_string(out, ".TP\n\\fB");
        write_command(out, command);
        buffer_printf(out, "\\fR%s\n", command->help);
    }
    buffer_append_string(out, ".SH OPTIONS\n");
    for (struct flag_cursor at = {0}; flag_next(&at);) {
        bool honoured = at.group->class == FLAG_HONOURED;
        if (starts_group(&at))
            buffer_printf(out, ".SS %s%s%s\n", honoured ? "" : class_headings[at.group->class], honoured ? "" : ": ",
                          at.group->title);
        if (honoured) {
            buffer_append_string(out, ".TP\n\\fB");
            write_synopsis(out, at.flag);
            buffer_append_string(out, "\\fR");
            write_escaped(out, at.flag->help, "\\");
        } else {
            write_names(out, at.flag, "", " ");
        }
        buffer_append_byte(out, '\n');
    }
    buffer_append_string(out, ".SH EXIT STATUS\n0 on success, and when a signal stops the server; otherwise 1.\n"
                              ".SH FILES\n.TP\n.I ~/.cache/reprise\nThe disk cache, which holds prompts.\n"
                              ".TP\n.I /etc/default/reprise\nSets REPRISE_FLAGS for the systemd unit.\n"
                              ".SH SEE ALSO\nThe manual, in share/doc/reprise under the prefix of the installation.\n");
}

void flags_write_manual(struct buffer *out) {
    struct buffer plain = {0};
    write_plain_manual(&plain);
    write_escaped(out, plain.data, "-");
    buffer_free(&plain);
}
