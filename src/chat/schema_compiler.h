// What the schema*.c files share. They work on a `shape`: everything that one value must satisfy.
//
// A function that returns a rule returns NULL if no value can be written, and leaves the reason in the compiler. That
// is no failure yet, since an optional property or a branch of a union can be left out. A failure is final.
#pragma once

#include "base/buffer.h"
#include "chat/gbnf_automaton.h"
#include "chat/schema.h"

enum {
    PART_LIMIT = 32,       // schemas that constrain one value, through allOf and $ref
    UNION_LIMIT = 8,       // their branches multiply
    PROOF_DEPTH_LIMIT = 6, // properties and unions looked through to tell branches apart; recursive ones never end
    RECURSION_LIMIT = 200, // through $ref as well; it keeps the stack under 512 KiB
};

struct shape {
    const json_t *parts[PART_LIMIT]; // each applies by its own keywords
    struct schema_union {
        const json_t *owner, *branches;
    } unions[UNION_LIMIT]; // whose branch is still to be chosen
    int part_count, union_count;
    unsigned types;
};

struct compiler {
    struct gbnf *gbnf; // NULL when a schema is only inspected
    struct schema_options options;
    const struct text *raw_until; // the delimiter, when the one value is a raw string
    long *budget;
    const char *space; // white space inside brackets and after commas

    struct intern shapes;
    struct shape_rule **rules; // owned; by shape, in `arena`
    size_t rule_capacity;
    struct arena arena;
    int depth, proof_depth;
    int choices; // how many of the enclosing values could have been left out or written another way

    const json_t *place; // of the latest reason that no value fits
    const char *reason;
    const json_t *failed_at;
    bool failed;
    struct error *error;
};

// schema_shape.c

// Records why no value fits, and returns NULL.
const char *schema_never(struct compiler *compiler, const json_t *place, const char *reason);

// Fails, unless the mode is lenient.
void schema_refuse(struct compiler *compiler, const json_t *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Draws on the budget. False once the work should stop.
bool schema_spend(struct compiler *compiler, size_t work);

// A keyword's value, or NULL if it is absent or malformed.
const json_t *schema_keyword(const json_t *schema, const char *name);
struct text schema_text(const json_t *string);

#define SHAPE_ANY ((struct shape){.types = SCHEMA_ANY})
void shape_add(struct compiler *compiler, struct shape *shape, const json_t *schema);

// The shape with its last union replaced by one branch.
void shape_branch(struct compiler *compiler, const struct shape *shape, size_t index, struct shape *out);

// The first value of a keyword among the parts, or NULL.
const json_t *shape_keyword(const struct shape *shape, const char *name);
const json_t *shape_place(const struct shape *shape);

// The tightest bounds that two keywords such as minItems and maxItems set.
struct counts {
    int least, most;
};
struct counts shape_counts(const struct shape *shape, const char *minimum, const char *maximum);

// The types to write for a shape without unions: where none is declared, those that its keywords speak of.
unsigned shape_written_types(const struct shape *shape);

// Refuses the keywords for these types that no grammar here enforces.
void shape_refuse_unenforced(struct compiler *compiler, const struct shape *shape, unsigned types);

// schema.c
const char *shape_rule(struct compiler *compiler, const struct shape *shape);

// As shape_rule, for a value that can be left out if `optional`.
const char *shape_rule_if(struct compiler *compiler, const struct shape *shape, bool optional);

// Appends `rule`, unless it is NULL, as one more alternative. The second frees them and returns their rule, or NULL.
void alternatives_add(struct buffer *alternatives, const char *rule);
const char *alternatives_rule(struct compiler *compiler, struct buffer *alternatives);

// `inside`, unless it is NULL, between the two `brackets`. With `empty`, also the brackets alone.
const char *enclosed_rule(struct compiler *compiler, const char *brackets, const char *inside, bool empty);

// schema_value.c
unsigned value_type(const json_t *value);

// The values that a part's `const` or `enum` lists, as a new array, or NULL if there is no such part.
json_t *shape_values(const struct shape *shape);
bool shape_fits(struct compiler *compiler, const struct shape *shape, const json_t *value);

// The same, without looking `value` up in `source`, the enum that it was taken from.
bool shape_fits_listed(struct compiler *compiler, const struct shape *shape, const json_t *value, const json_t *source);
const char *value_rule(struct compiler *compiler, const json_t *value);

// Whether no value that is written for `written` can fit `other`. False may only mean that it was not proved.
bool shapes_disjoint(struct compiler *compiler, const struct shape *written, const struct shape *other);

// schema_number.c
const char *number_rule(struct compiler *compiler, const struct shape *shape, bool integer);
bool number_fits(const struct shape *shape, long double number);
const char *real_literal(struct compiler *compiler, double number);

// schema_string.c

// `within`, which is freed, may narrow the strings further, or be empty. A key may be spelled unlike a value.
const char *string_rule(struct compiler *compiler, const struct shape *shape, struct automaton within, bool key);
const char *string_literal_rule(struct compiler *compiler, struct text text, bool key);
bool string_fits(struct compiler *compiler, const struct shape *shape, struct text text);

// These refuse a pattern that cannot be compiled. The first then returns false, and the second `unknown`.
bool pattern_compile(struct compiler *compiler, const json_t *place, struct text pattern, int *longest,
                     struct automaton *out);
bool pattern_matches(struct compiler *compiler, const json_t *place, struct text pattern, struct text text,
                     bool unknown);

// schema_array.c
const char *array_rule(struct compiler *compiler, const struct shape *shape);
void shape_of_item(struct compiler *compiler, const struct shape *shape, size_t index, struct shape *out);

// schema_object.c
const char *object_rule(struct compiler *compiler, const struct shape *shape);
void shape_of_property(struct compiler *compiler, const struct shape *shape, struct text name, struct shape *out);
bool property_name_fits(struct compiler *compiler, const struct shape *shape, struct text name);

// `name` and its colon.
const char *key_rule(struct compiler *compiler, const char *name);

// A new object whose keys are the declared and required names, in order, with true for the required ones.
json_t *shape_property_names(struct compiler *compiler, const struct shape *shape);

// Whether properties beyond those are written.
bool shape_is_open(const struct shape *shape);

// Loops over the keys of a JSON object, which may be const or NULL.
#define FOR_EACH_KEY(iterator, object)                                                                                 \
    for (void *(iterator) = json_object_iter((json_t *)(object)); (iterator);                                          \
         (iterator) = json_object_iter_next((json_t *)(object), iterator))

static inline struct text key_text(void *iterator) {
    return (struct text){json_object_iter_key(iterator), json_object_iter_key_len(iterator)};
}
