// The one table of flags. The parser, --help and docs/flags.md all come from it.
#pragma once

#include "cli/settings.h"

enum flag_class {
    FLAG_HONOURED,
    FLAG_IGNORED, // with a notice; leaving it out changes no answer
    FLAG_REFUSED, // it would change answers, or needs a feature that we lack
};

enum flag_type {
    TYPE_NONE,          // nothing is stored
    TYPE_SWITCH,        // bool
    TYPE_INVERSE,       // bool, true when the switch is off
    TYPE_CHOICE,        // enum choice
    TYPE_INTEGER,       // int, from `least` to `most`
    TYPE_SEED,          // uint32_t; -1 is its largest value
    TYPE_REAL,          // float, at least `least`
    TYPE_OPTIONAL_REAL, // struct optional_float
    TYPE_STRING,        // const char *
    TYPE_ONE_OF,        // const char *, one of the words in `value`
    TYPE_JOINED,        // const char *; a repeat is added after a comma
    TYPE_LIST,          // struct words, split at commas; a repeat adds to it
    TYPE_EACH,          // struct words, one for each repeat
};

struct flag {
    const char *names;    // separated by spaces; those after a "/" turn a switch off
    const char *variable; // what follows LLAMA_ARG_, or "$" and a whole name, or NULL
    const char *value;    // a word for each argument that it takes; NULL for a switch
    enum flag_type type;
    size_t offset; // in struct settings
    int least, most;
    const char *help;     // honoured flags only
    const char *harmless; // refused flags only: the value that asks for nothing, beside "off" and the empty one
};

struct flag_group {
    enum flag_class class;
    const char *title; // for flags that are not honoured, the reason
    const struct flag *flags;
    size_t count;
};

// Both end with a group of no flags.
extern const struct flag_group honoured_flags[];
extern const struct flag_group other_flags[];

// A place in the table. Start from a zeroed one.
struct flag_cursor {
    const struct flag_group *group;
    const struct flag *flag;
    size_t index; // among all flags
};

bool flag_next(struct flag_cursor *cursor);
size_t flag_count(void);

// Finds a flag by any of its names. Long names may have '_' for '-'.
bool flag_find(struct text name, struct flag_cursor *found, bool *negated);

// Appends the name of the flag's variable, or of its NO_ form. Returns false if there is none.
bool flag_variable(const struct flag *flag, bool negated, struct buffer *out);

// Reads on, off, true, 0, enabled and so on, in any case, and auto.
bool flag_read_choice(const char *word, enum choice *choice);

// A switch takes "on" or "off". The message of a failure does not name the flag.
bool flag_store(const struct flag *flag, const char *value, struct settings *settings, struct error *error);

// Where the flag with this name was given, if anywhere.
enum flag_source flag_source(const struct settings *settings, const char *name);

// Reads `arguments`, which end with NULL, and then the variables of flags that they leave out. Appends a line to
// `notices` for each reason to ignore flags. Fails on the first bad flag, or else with all refused ones.
bool flags_parse(char *const *arguments, struct settings *settings, struct buffer *notices, struct error *error);

void flags_write_help(struct buffer *out);
void flags_write_markdown(struct buffer *out);
void flags_write_completion(struct buffer *out);
