// Filters, tests, methods and global functions: their tables and how they are called.
#pragma once

#include "jinja/unicode.h"
#include "jinja/value.h"

enum { MAX_PARAMETERS = 4 };

struct call {
    struct value self; // what is filtered, tested or owns the method
    const struct value *args;
    size_t count;
    const struct dict *named; // or NULL
    int variant;              // from the table
};

// Unless a builtin is variadic, it gets MAX_PARAMETERS arguments in order, missing where they were not given.
// The last row of a table has no name.
struct builtin {
    const char *name;
    struct value (*run)(struct render *r, const struct call *call);
    const char *parameters[MAX_PARAMETERS];
    unsigned required;
    int variant; // tells apart builtins that share a function
    bool variadic;
    bool stringifies;  // `self` is made a string first
    bool keeps_markup; // the result is safe if `self` is
};

// What one name means as a method of each type.
struct methods {
    const struct builtin *string, *list, *dict, *loop;
};

extern const struct builtin jj_globals[], jj_tests[];
extern const struct builtin jj_text_filters[], jj_sequence_filters[], jj_value_filters[];
extern const struct builtin jj_string_methods[], jj_list_methods[], jj_dict_methods[], jj_loop_methods[];

// builtins.c
const struct builtin *jj_lookup(const struct builtin *table, struct text name);
const struct builtin *jj_filter_named(struct text name);
struct methods jj_methods_named(struct text name);
struct value jj_invoke(struct render *r, const struct builtin *builtin, const struct call *call);

// The argument of a variadic builtin that has this name, or MISSING.
struct value jj_named(struct render *r, const struct call *call, const char *name);

// access.c. `methods` is what the name or key means as a method, or NULL if nothing.
const struct builtin *jj_method_of(struct value value, const struct methods *methods);
struct value jj_attribute(struct render *r, struct value value, struct value name, const struct methods *methods);
struct value jj_subscript(struct render *r, struct value value, struct value key, const struct methods *methods);

// jj_subscript for a key that is not known until now.
struct value jj_item(struct render *r, struct value value, struct value key);

// `bounds` are the start, stop and step.
struct value jj_slice(struct render *r, struct value value, const struct value bounds[3]);

// Methods that filters and globals use too.
struct value jj_strip(struct render *r, const struct call *call);
struct value jj_recase(struct render *r, const struct call *call);
struct value jj_replace(struct render *r, const struct call *call);
struct value jj_justify(struct render *r, const struct call *call);
struct value jj_split_lines(struct render *r, const struct call *call);
struct value jj_format_braces(struct render *r, const struct call *call);
void jj_update(struct render *r, struct dict *dict, const struct call *call);
