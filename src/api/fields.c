#include "api/fields.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

json_t *field(const json_t *object, const char *name) {
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

bool field_is(const json_t *object, const char *name, const char *string) {
    return text_equal(wire_text(field(object, name)), text_of(string));
}

bool field_required(const json_t *object, const char *name, struct error *error) {
    return field(object, name) || fail(error, ERROR_INVALID, "%s is required", name);
}

static bool must_be(const char *name, const char *what, struct error *error) {
    return fail(error, ERROR_INVALID, "%s must be %s", name, what);
}

bool field_bool(const json_t *object, const char *name, bool *out, struct error *error) {
    const json_t *value = field(object, name);
    if (json_is_boolean(value))
        *out = json_is_true(value);
    return !value || json_is_boolean(value) || must_be(name, "true or false", error);
}

bool field_float(const json_t *object, const char *name, float *out, struct error *error) {
    const json_t *value = field(object, name);
    if (!value)
        return true;
    if (!json_is_number(value) || fabs(json_number_value(value)) > FLT_MAX)
        return must_be(name, "a number that fits a float", error);
    *out = (float)json_number_value(value);
    return true;
}

bool field_int(const json_t *object, const char *name, int min, int max, int *out, struct error *error) {
    const json_t *value = field(object, name);
    if (!value)
        return true;
    double number = fmin(json_number_value(value), INT_MAX);
    if (!json_is_number(value) || number != floor(number))
        return must_be(name, "an integer", error);
    if (number < min)
        return fail(error, ERROR_INVALID, "%s must be at least %d", name, min);
    if (number > max)
        return fail(error, ERROR_INVALID, "%s must be at most %d", name, max);
    *out = (int)number;
    return true;
}

bool field_text(const json_t *object, const char *name, struct text *out, struct error *error) {
    const json_t *value = field(object, name);
    if (json_is_string(value))
        *out = wire_text(value);
    return !value || json_is_string(value) || must_be(name, "a string", error);
}

bool field_string(const json_t *object, const char *name, const char **out, struct error *error) {
    struct text text = {0};
    if (!field_text(object, name, &text, error))
        return false;
    if (!text.data)
        return true;
    *out = text.data;
    return strlen(text.data) == text.size || must_be(name, "free of NUL characters", error);
}

bool field_required_string(const json_t *object, const char *name, const char **out, struct error *error) {
    return field_required(object, name, error) && field_string(object, name, out, error);
}

bool field_object(const json_t *object, const char *name, json_t **out, struct error *error) {
    json_t *value = field(object, name);
    if (json_is_object(value))
        *out = value;
    return !value || json_is_object(value) || must_be(name, "an object", error);
}

bool field_list(const json_t *object, const char *name, size_t max, json_t **out, struct error *error) {
    json_t *value = field(object, name);
    if (!value)
        return true;
    if (!json_is_array(value))
        return must_be(name, "a list", error);
    *out = value;
    return json_array_size(value) <= max || fail(error, ERROR_INVALID, "%s may hold at most %zu items", name, max);
}

bool field_each(const json_t *object, const char *name, size_t max,
                bool (*read)(void *context, json_t *item, struct error *error), void *context, struct error *error) {
    json_t *list = NULL;
    if (!field_list(object, name, max, &list, error))
        return false;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        if (!json_is_object(item))
            return fail(error, ERROR_INVALID, "%s[%zu] must be an object", name, i);
        if (!read(context, item, error))
            return fail_within(error, "%s[%zu]", name, i);
    }
    return true;
}

bool field_unsupported(const json_t *object, const char *name, const char *why, struct error *error) {
    const json_t *value = field(object, name);
    bool asks = json_is_true(value) || json_number_value(value) != 0 || wire_text(value).size > 0 ||
                json_array_size(value) > 0 || json_object_size(value) > 0;
    return !asks || fail(error, ERROR_INVALID, "%s is not supported: %s", name, why);
}
