// Turns JSON Schemas into grammar rules. Whatever a rule matches conforms to its schema. The converse holds for the
// usual way to write a value: properties in the schema's order, and no others unless the schema invites them.
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "chat/gbnf.h"

enum schema_spelling {
    SPELLING_JSON,
    SPELLING_PYTHON, // True, False, None, and strings in either kind of quotes
    SPELLING_GEMMA,  // bare keys in alphabetical order, and raw strings between <|"|> marks
};

enum schema_type {
    SCHEMA_NULL = 1,
    SCHEMA_BOOLEAN = 2,
    SCHEMA_INTEGER = 4,
    SCHEMA_NUMBER = 8, // never without SCHEMA_INTEGER
    SCHEMA_STRING = 16,
    SCHEMA_ARRAY = 32,
    SCHEMA_OBJECT = 64,
    SCHEMA_ANY = 127,
};

struct schema_options {
    const json_t *root; // what $ref points into; NULL for the schema itself
    enum schema_spelling spelling;
    bool lenient;      // for tools: a keyword that is malformed or cannot be enforced is left out instead of refused
    unsigned excluded; // types that the value itself may not have, such as SCHEMA_STRING where strings are raw
};

// In all of these, a NULL schema allows anything. A failure names its place as a JSON Pointer.

// A rule for one conforming value, with no white space around it.
const char *schema_rule(struct gbnf *gbnf, const json_t *schema, const struct schema_options *options,
                        struct error *error);

// A rule for a conforming string, with no quotes or escapes, that does not contain `delimiter`.
const char *schema_raw_string_rule(struct gbnf *gbnf, const json_t *schema, const struct schema_options *options,
                                   struct text delimiter, struct error *error);

// An object schema with $ref and allOf worked in, as a new object that shares parts of `schema`:
//   {"properties": {NAME: schema, ...}, "required": [NAME, ...], "additionalProperties": schema or false}
// Every required name is among the properties. The branches of a union add their properties as optional ones.
json_t *schema_properties(const json_t *schema, const json_t *root);

// The schema_type bits that a conforming value may have.
unsigned schema_types(const json_t *schema, const json_t *root);
