// Python's values as templates see them. They point into the input, the template or the heap, and own nothing.
#pragma once

#include "jinja/render.h"

enum type {
    TYPE_MISSING, // an argument that was not given; templates never see it
    TYPE_NONE,
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_UNDEFINED, // this type and those below it hold pointers
    TYPE_STRING,
    TYPE_LIST,
    TYPE_TUPLE,
    TYPE_VIEW,      // of a dict's keys, values or items
    TYPE_GENERATOR, // what map and select give: always true, without a length, and used up by reading
    TYPE_RANGE,
    TYPE_DICT,
    TYPE_NAMESPACE,
    TYPE_LOOP,
    TYPE_MACRO,
    TYPE_FUNCTION,
};

// Room around a string or list, so that adding to it again need not copy it. Values that share a store never see
// each other's additions, because only the value that touches `low` or `high` may move it.
struct store {
    char *begin, *low, *high, *end;
};

struct value {
    uint8_t type;
    bool markup;   // a string marked safe, which escapes the plain strings that are added to it
    bool lasting;  // no rewind of the heap can release it
    uint32_t size; // of `data`
    union {
        int64_t integer; // and booleans
        double real;
        const char *data; // a string, or the name of what is undefined
        struct list *list;
        struct range *range;
        struct dict *dict; // and namespaces
        struct loop *loop;
        struct closure *macro;
        const struct builtin *function;
    };
    union {
        struct store *store;      // of a string, or NULL
        const struct value *self; // of a function, or NULL
    };
};

struct list {
    struct value *items;
    size_t count;
    struct store *store; // or NULL
    bool shared;         // another list may see the same items
    bool is_group;       // a pair from groupby, whose items are also named grouper and list
    const char *view;    // the Python type of a view
};

struct range {
    int64_t start, stop, step;
    size_t count;
};

// In insertion order.
struct dict {
    struct entry {
        struct value key, value;
    } * entries;
    size_t count;
    size_t capacity;
};

#define MISSING ((struct value){.type = TYPE_MISSING})
#define NONE ((struct value){.type = TYPE_NONE})

static inline struct value jj_boolean(bool truth) {
    return (struct value){.type = TYPE_BOOLEAN, .integer = truth};
}

static inline struct value jj_integer(int64_t integer) {
    return (struct value){.type = TYPE_INTEGER, .integer = integer};
}

static inline struct value jj_float(double real) {
    return (struct value){.type = TYPE_FLOAT, .real = real};
}

static inline struct value jj_string(struct text text) {
    return (struct value){.type = TYPE_STRING, .data = text.data, .size = (uint32_t)text.size};
}

static inline struct value jj_undefined(struct text name) {
    return (struct value){.type = TYPE_UNDEFINED, .data = name.data, .size = (uint32_t)name.size};
}

static inline struct text jj_text(struct value string) {
    return (struct text){string.data, string.size};
}

// Neither missing nor none.
static inline bool jj_given(struct value value) {
    return value.type > TYPE_NONE;
}

static inline bool jj_is_integer(struct value value) {
    return value.type == TYPE_INTEGER || value.type == TYPE_BOOLEAN;
}

static inline bool jj_is_number(struct value value) {
    return jj_is_integer(value) || value.type == TYPE_FLOAT;
}

static inline bool jj_is_array(struct value value) {
    return value.type == TYPE_LIST || value.type == TYPE_TUPLE;
}

static inline double jj_real(struct value number) {
    return number.type == TYPE_FLOAT ? number.real : (double)number.integer;
}

static inline struct value jj_range_item(const struct range *range, size_t index) {
    return jj_integer((int64_t)((uint64_t)range->start + (uint64_t)range->step * index));
}

// Call on storing `value` in something that already exists.
static inline void jj_pin(struct render *r, struct value value) {
    r->pins += value.type >= TYPE_UNDEFINED && !value.lasting;
}

// value.c
const char *jj_type_name(struct value value);
_Noreturn void jj_fail_type(struct render *r, const char *wanted, struct value value);
void jj_need_defined(struct render *r, struct value value);
struct text jj_need_string(struct render *r, struct value value);
int64_t jj_need_integer(struct render *r, struct value value);
int64_t jj_integer_or(struct render *r, struct value value, int64_t fallback);
double jj_need_real(struct render *r, struct value value);
struct value jj_whole(struct render *r, double real);
bool jj_truth(struct value value);
size_t jj_length(struct render *r, struct value value);

// Moves what was written since `start`, an earlier size of r->out, into a string.
struct value jj_take(struct render *r, size_t start);
struct value jj_import(struct render *r, const json_t *json);

// collections.c. A new list has `count` items for the caller to set, or to disown by lowering the count.
struct value jj_list(struct render *r, enum type type, size_t count);
struct value jj_list_of(struct render *r, enum type type, const struct value *items, size_t count);
struct value jj_pair(struct render *r, struct value first, struct value second);
struct value jj_sublist(struct render *r, struct value list, size_t from, size_t count);
struct value jj_join_lists(struct render *r, struct value left, struct value right);
struct value jj_join_strings(struct render *r, const struct value *parts, size_t count);

// jj_push is for a list under construction; the others pin what they must.
void jj_push(struct render *r, struct list *list, struct value item);
void jj_insert(struct render *r, struct list *list, size_t index, struct value item);
struct value jj_remove(struct render *r, struct list *list, size_t index);
struct value jj_range(struct render *r, int64_t start, int64_t stop, int64_t step);
struct value jj_dict(struct render *r, size_t capacity);
struct entry *jj_find(struct render *r, const struct dict *dict, struct value key);

// jj_put is for a dict under construction, and says whether the key is new; jj_assign pins what it must.
bool jj_put(struct render *r, struct dict *dict, struct value key, struct value value);
void jj_assign(struct render *r, struct dict *dict, struct value key, struct value value);

enum view { VIEW_KEYS, VIEW_VALUES, VIEW_ITEMS };
struct value jj_view(struct render *r, const struct dict *dict, enum view view);

// What iterating over `value` gives. It is only to be read.
const struct list *jj_items(struct render *r, struct value value) __attribute__((returns_nonnull));

// compare.c
enum comparison { IS_EQUAL, IS_UNEQUAL, IS_LESS, IS_AT_MOST, IS_GREATER, IS_AT_LEAST, IS_IN, IS_NOT_IN };
bool jj_equal(struct render *r, struct value a, struct value b);
bool jj_compare(struct render *r, enum comparison comparison, struct value a, struct value b);

// Stable, by key.
void jj_sort(struct render *r, struct entry *entries, size_t count, bool reverse);

// operators.c
enum operation { ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, POWER };
struct value jj_operate(struct render *r, enum operation operation, struct value a, struct value b);

// print.c
void jj_print(struct render *r, struct value value);
void jj_print_repr(struct render *r, struct value value);
struct value jj_to_string(struct render *r, struct value value);
struct value jj_escape(struct render *r, struct value value);

// format.c
struct value jj_format_percent(struct render *r, struct value format, struct value arguments);

// json.c
struct json_style {
    struct text comma, colon;
    struct text indent; // NULL data puts everything on one line
    bool ascii, sorted;
};
#define JSON_STYLE_PLAIN ((struct json_style){.comma = TEXT(", "), .colon = TEXT(": ")})
void jj_print_json(struct render *r, struct value value, const struct json_style *style, int64_t depth);
