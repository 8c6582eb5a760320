// What holds for values of every type: names, truth, length, type checks, and making them from the input.
#include "jinja/value.h"

#include <math.h>
#include <string.h>

#include "jinja/evaluate.h"
#include "jinja/unicode.h"

const char *jj_type_name(struct value value) {
    static const char *const names[] = {
        [TYPE_MISSING] = "nothing",       [TYPE_NONE] = "none",
        [TYPE_BOOLEAN] = "a boolean",     [TYPE_INTEGER] = "an integer",
        [TYPE_FLOAT] = "a float",         [TYPE_UNDEFINED] = "undefined",
        [TYPE_STRING] = "a string",       [TYPE_LIST] = "a list",
        [TYPE_TUPLE] = "a tuple",         [TYPE_VIEW] = "a dict view",
        [TYPE_GENERATOR] = "a generator", [TYPE_RANGE] = "a range",
        [TYPE_DICT] = "a dict",           [TYPE_NAMESPACE] = "a namespace",
        [TYPE_LOOP] = "a loop",           [TYPE_MACRO] = "a macro",
        [TYPE_FUNCTION] = "a function",
    };
    return names[value.type];
}

void jj_need_defined(struct render *r, struct value value) {
    if (value.type == TYPE_UNDEFINED)
        jj_fail(r, "'%.*s' is undefined", SHOWN(jj_text(value)));
}

void jj_fail_type(struct render *r, const char *wanted, struct value value) {
    jj_need_defined(r, value);
    jj_fail(r, "expected %s, not %s", wanted, jj_type_name(value));
}

struct text jj_need_string(struct render *r, struct value value) {
    if (value.type != TYPE_STRING)
        jj_fail_type(r, "a string", value);
    return jj_text(value);
}

int64_t jj_need_integer(struct render *r, struct value value) {
    if (!jj_is_integer(value))
        jj_fail_type(r, "an integer", value);
    return value.integer;
}

int64_t jj_integer_or(struct render *r, struct value value, int64_t fallback) {
    return value.type == TYPE_MISSING ? fallback : jj_need_integer(r, value);
}

double jj_need_real(struct render *r, struct value value) {
    if (!jj_is_number(value))
        jj_fail_type(r, "a number", value);
    return jj_real(value);
}

struct value jj_whole(struct render *r, double real) {
    if (!(real >= -0x1p63 && real < 0x1p63))
        jj_fail(r, "%g does not fit an integer of 64 bits", real);
    return jj_integer((int64_t)real);
}

bool jj_truth(struct value value) {
    switch (value.type) {
    case TYPE_MISSING:
    case TYPE_NONE:
    case TYPE_UNDEFINED:
        return false;
    case TYPE_BOOLEAN:
    case TYPE_INTEGER:
        return value.integer != 0;
    case TYPE_FLOAT:
        return value.real != 0;
    case TYPE_STRING:
        return value.size != 0;
    case TYPE_LIST:
    case TYPE_TUPLE:
    case TYPE_VIEW:
        return value.list->count != 0;
    case TYPE_RANGE:
        return value.range->count != 0;
    case TYPE_DICT:
        return value.dict->count != 0;
    default:
        return true;
    }
}

size_t jj_length(struct render *r, struct value value) {
    switch (value.type) {
    case TYPE_UNDEFINED:
        return 0;
    case TYPE_STRING:
        return jj_count_characters(r, jj_text(value));
    case TYPE_LIST:
    case TYPE_TUPLE:
    case TYPE_VIEW:
        return value.list->count;
    case TYPE_RANGE:
        return value.range->count;
    case TYPE_DICT:
        return value.dict->count;
    case TYPE_LOOP:
        return jj_loop_length(r, value.loop);
    default:
        jj_fail_type(r, "something with a length", value);
    }
}

struct value jj_take(struct render *r, size_t start) {
    struct text written = text_slice(buffer_text(r->out), start, r->out->size);
    written.data = memcpy(jj_alloc(r, written.size, 1), written.data, written.size);
    buffer_truncate(r->out, start);
    return jj_string(written);
}

static struct value import_string(struct render *r, const char *data, size_t size) {
    jj_check_size(r, size);
    r->input_bytes += size;
    struct value string = jj_string((struct text){data, size});
    string.lasting = !r->parsed;
    if (r->parsed)
        string.data = memcpy(jj_alloc(r, size, 1), data, size);
    return string;
}

static struct value import_object(struct render *r, json_t *json) {
    struct value dict = jj_dict(r, json_object_size(json));
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        struct entry *entry = &dict.dict->entries[dict.dict->count++];
        entry->key = import_string(r, json_object_iter_key(at), json_object_iter_key_len(at));
        entry->value = jj_import(r, json_object_iter_value(at));
    }
    r->input_width = MAX(r->input_width, dict.dict->count);
    dict.lasting = true;
    return dict;
}

static struct value import_array(struct render *r, const json_t *json) {
    struct value list = jj_list(r, TYPE_LIST, json_array_size(json));
    for (size_t i = 0; i < list.list->count; i++)
        list.list->items[i] = jj_import(r, json_array_get(json, i));
    r->input_width = MAX(r->input_width, list.list->count);
    list.lasting = true;
    return list;
}

// The strings of the input are borrowed; those of r->parsed are copied.
struct value jj_import(struct render *r, const json_t *json) {
    jj_descend(r);
    r->input_bytes++;
    switch (json_typeof(json)) {
    case JSON_OBJECT:
        return import_object(r, (json_t *)json); // jansson's iterators only read, but take no const
    case JSON_ARRAY:
        return import_array(r, json);
    case JSON_STRING:
        return import_string(r, json_string_value(json), json_string_length(json));
    case JSON_INTEGER:
        return jj_integer(json_integer_value(json));
    case JSON_REAL:
        return jj_float(json_real_value(json));
    case JSON_NULL:
        return NONE;
    default:
        return jj_boolean(json_is_true(json));
    }
}
