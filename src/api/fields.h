// Typed reading of an object's members, with errors that name the member.
// A member that is absent or null leaves `out` as it was. Results are borrowed from the object.
#pragma once

#include "api/wire.h"

// The member, or NULL if it is absent or null or if `object` is no object.
json_t *field(const json_t *object, const char *name);

// Is the member exactly this string?
bool field_is(const json_t *object, const char *name, const char *string);

bool field_required(const json_t *object, const char *name, struct error *error);
bool field_bool(const json_t *object, const char *name, bool *out, struct error *error);
bool field_float(const json_t *object, const char *name, float *out, struct error *error);

// With a `max` of INT_MAX, anything larger counts as that.
bool field_int(const json_t *object, const char *name, int min, int max, int *out, struct error *error);

// A string without NULs, such as a name, and one that may hold anything.
bool field_string(const json_t *object, const char *name, const char **out, struct error *error);
bool field_text(const json_t *object, const char *name, struct text *out, struct error *error);
bool field_required_string(const json_t *object, const char *name, const char **out, struct error *error);

bool field_object(const json_t *object, const char *name, json_t **out, struct error *error);
bool field_list(const json_t *object, const char *name, size_t max, json_t **out, struct error *error);

// Calls `read` on each item of a list of objects, and puts "NAME[INDEX]: " before its error.
bool field_each(const json_t *object, const char *name, size_t max,
                bool (*read)(void *context, json_t *item, struct error *error), void *context, struct error *error);

// Fails if the member asks for something: if it is not absent, null, false, zero or empty.
bool field_unsupported(const json_t *object, const char *name, const char *why, struct error *error);
