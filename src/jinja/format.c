// Python's two ways to format a string: the % operator and str.format. Both read a field into one `spec`.
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "jinja/builtins.h"

enum {
    MAX_PRECISION = 400, // of a number; more than a double has
    MAX_WIDTH = 1 << 30, // past the limit on text, yet far from overflow
};

struct spec {
    struct text fill;
    char align; // one of < > ^ =, or 0 for the type's own
    char sign;  // + or a space for numbers that are not negative, or 0
    char grouping;
    char type;
    bool alternate, zeros;
    int64_t width, precision; // the precision is negative if absent
};

// Takes the first byte off `text` and returns it, if it is one of `choices`.
static char take(struct text *text, const char *choices) {
    if (!text->size || !text->data[0] || !strchr(choices, text->data[0]))
        return 0;
    *text = text_slice(*text, 1, text->size);
    return text->data[-1];
}

static int64_t take_number(struct text *text, int64_t fallback) {
    int64_t number = -1;
    for (char digit; (digit = take(text, "0123456789"));)
        number = MIN(MAX(number, 0) * 10 + (digit - '0'), MAX_WIDTH);
    return number < 0 ? fallback : number;
}

static struct text take_until(struct text *text, const char *stops) {
    size_t size = 0;
    while (size < text->size && (!text->data[size] || !strchr(stops, text->data[size])))
        size++;
    struct text taken = text_slice(*text, 0, size);
    *text = text_slice(*text, size, text->size);
    return taken;
}

static void write_padded(struct render *r, const struct spec *spec, char own_align, struct text prefix,
                         struct text body) {
    int align = spec->align ? spec->align : spec->zeros && own_align == '>' ? '=' : own_align;
    struct text fill = spec->fill.size ? spec->fill : spec->zeros ? TEXT("0") : TEXT(" ");
    int64_t padding = spec->width ? spec->width - (int64_t)(prefix.size + jj_count_characters(r, body)) : 0;
    jj_write_repeated(r, fill, align == '>' ? padding : align == '^' ? padding / 2 : 0);
    jj_write(r, prefix);
    jj_write_repeated(r, fill, align == '=' ? padding : 0);
    jj_write(r, body);
    jj_write_repeated(r, fill, align == '<' ? padding : align == '^' ? padding - padding / 2 : 0);
}

static void write_string(struct render *r, const struct spec *spec, struct value string) {
    if (spec->precision >= 0)
        string = jj_slice(r, string, (struct value[]){NONE, jj_integer(spec->precision), NONE});
    write_padded(r, spec, '<', TEXT(""), jj_text(string));
}

static unsigned base_of(char type) {
    return type == 'x' || type == 'X' ? 16 : type == 'o' ? 8 : type == 'b' ? 2 : 10;
}

static void write_digits(struct render *r, const struct spec *spec, int64_t integer) {
    char digits[64];
    size_t at = sizeof digits;
    uint64_t rest = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do
        digits[--at] = (spec->type == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[rest % base_of(spec->type)];
    while (rest /= base_of(spec->type));
    jj_write_repeated(r, TEXT("0"), spec->precision - (int64_t)(sizeof digits - at));
    jj_write(r, (struct text){digits + at, sizeof digits - at});
}

static void write_magnitude(struct render *r, const struct spec *spec, double real) {
    char digits[2 * MAX_PRECISION];
    int precision = spec->precision < 0 ? 6 : (int)spec->precision, type = tolower(spec->type);
    if (type == 'e')
        (void)snprintf(digits, sizeof digits, "%.*e", precision, real);
    else if (type == 'f' || type == '%')
        (void)snprintf(digits, sizeof digits, "%.*f", precision, type == '%' ? real * 100 : real);
    else
        (void)snprintf(digits, sizeof digits, "%.*g", precision, real);
    for (char *at = digits; isupper(spec->type) && *at; at++)
        *at = (char)toupper(*at);
    jj_spend(r, 8 * strlen(digits));
    jj_write(r, text_of(digits));
    jj_write(r, text_of(type == '%' ? "%" : !type && !strpbrk(digits, ".en") ? ".0" : ""));
}

static struct text grouped(struct render *r, struct text digits, const struct spec *spec) {
    struct text rest = digits;
    size_t whole = take_until(&rest, base_of(spec->type) == 10 ? ".eE%in" : "").size, start = r->out->size;
    for (size_t i = 0; i < whole; i++) {
        if (i && (whole - i) % (base_of(spec->type) == 10 ? 3 : 4) == 0)
            jj_write(r, (struct text){&spec->grouping, 1});
        jj_write(r, text_slice(digits, i, i + 1));
    }
    jj_write(r, rest);
    return jj_text(jj_take(r, start));
}

static void write_number(struct render *r, const struct spec *spec, struct value number) {
    double real = jj_need_real(r, number);
    if (spec->precision > MAX_PRECISION)
        jj_fail(r, "a precision cannot be more than %d", MAX_PRECISION);
    size_t start = r->out->size;
    if (spec->type ? strchr("diuxXob", spec->type) != NULL : jj_is_integer(number))
        write_digits(r, spec, jj_need_integer(r, number));
    else if (!spec->type && spec->precision < 0)
        jj_print(r, jj_float(fabs(real)));
    else
        write_magnitude(r, spec, fabs(real));
    struct text digits = jj_text(jj_take(r, start));
    char prefix[] = {(char)(signbit(real) && !isnan(real) ? '-' : spec->sign), '0', spec->type};
    struct text shown = {prefix, spec->alternate && base_of(spec->type) != 10 ? sizeof prefix : 1};
    write_padded(r, spec, '>', text_slice(shown, !prefix[0], shown.size),
                 spec->grouping ? grouped(r, digits, spec) : digits);
}

static struct value repr_of(struct render *r, struct value value) {
    size_t start = r->out->size;
    jj_print_repr(r, value);
    return jj_take(r, start);
}

static struct value character_of(struct render *r, struct value value) {
    if (value.type == TYPE_STRING && jj_length(r, value) == 1)
        return value;
    if (jj_need_integer(r, value) < 0 || value.integer >= STRAY_BYTE)
        jj_fail(r, "no character has that number");
    size_t start = r->out->size;
    jj_write_character(r, (uint32_t)value.integer);
    return jj_take(r, start);
}

static struct value next_argument(struct render *r, struct list *arguments) {
    if (!arguments->count)
        jj_fail(r, "the format string needs more arguments");
    arguments->count--;
    return *arguments->items++;
}

static int64_t take_size(struct render *r, struct text *text, struct list *arguments) {
    int64_t size = take(text, "*") ? jj_need_integer(r, next_argument(r, arguments)) : take_number(text, 0);
    return MAX(MIN(size, MAX_WIDTH), -MAX_WIDTH);
}

static struct spec take_percent_spec(struct render *r, struct text *text, struct list *arguments) {
    struct spec spec = {0};
    bool left = false;
    for (char flag; (flag = take(text, "-+ #0"));) {
        left |= flag == '-';
        spec.alternate |= flag == '#';
        spec.zeros |= flag == '0';
        if (flag == '+' || (flag == ' ' && !spec.sign))
            spec.sign = flag;
    }
    spec.width = take_size(r, text, arguments);
    left |= spec.width < 0;
    spec.width = MAX(spec.width, -spec.width);
    spec.precision = take(text, ".") ? take_size(r, text, arguments) : -1;
    take(text, "hlL");
    spec.type = take(text, "srcdiuxXoeEfFgG");
    if (!spec.type)
        jj_fail(r, "the format string has an unknown or unfinished conversion");
    spec.zeros &= !left && !strchr("src", spec.type);
    spec.align = (char)(left ? '<' : spec.zeros ? '=' : '>');
    return spec;
}

static void write_percent_field(struct render *r, const struct spec *spec, struct value value, bool escape) {
    if (strchr("src", spec->type)) {
        value = spec->type == 'r' ? repr_of(r, value) : spec->type == 'c' ? character_of(r, value) : value;
        write_string(r, spec, escape ? jj_escape(r, value) : jj_to_string(r, value));
    } else {
        write_number(r, spec, value.type == TYPE_FLOAT && strchr("diu", spec->type) ? jj_whole(r, value.real) : value);
    }
}

static struct value need_entry(struct render *r, const struct dict *dict, struct text name) {
    const struct entry *entry = dict ? jj_find(r, dict, jj_string(name)) : NULL;
    if (!entry)
        jj_fail(r, "the format string needs the argument '%.*s'", SHOWN(name));
    return entry->value;
}

struct value jj_format_percent(struct render *r, struct value format, struct value arguments) {
    struct list left = arguments.type == TYPE_TUPLE ? *arguments.list : (struct list){.items = &arguments, .count = 1};
    size_t start = r->out->size;
    jj_spend(r, format.size);
    for (struct text text = jj_text(format); jj_write(r, take_until(&text, "%")), take(&text, "%");) {
        if (take(&text, "%")) {
            jj_write(r, TEXT("%"));
            continue;
        }
        struct value named = MISSING;
        if (take(&text, "(")) {
            named = need_entry(r, arguments.type == TYPE_DICT ? arguments.dict : NULL, take_until(&text, ")"));
            take(&text, ")");
            left.count = 0;
        }
        struct spec spec = take_percent_spec(r, &text, &left);
        write_percent_field(r, &spec, named.type == TYPE_MISSING ? next_argument(r, &left) : named, format.markup);
    }
    // Python lets anything with subscripts, other than a string or tuple, go unused.
    enum type type = arguments.type;
    if (left.count && type != TYPE_DICT && type != TYPE_LIST && type != TYPE_RANGE && type != TYPE_UNDEFINED)
        jj_fail(r, "the format string leaves arguments unused");
    struct value result = jj_take(r, start);
    result.markup = format.markup;
    return result;
}

static struct spec read_brace_spec(struct render *r, struct text text) {
    struct spec spec = {0};
    size_t fill_size = 0;
    if (text.size)
        jj_next_character(text, &fill_size);
    struct text after_fill = text_slice(text, fill_size, text.size);
    spec.align = take(&after_fill, "<>^=");
    if (spec.align) {
        spec.fill = text_slice(text, 0, fill_size);
        text = after_fill;
    } else {
        spec.align = take(&text, "<>^=");
    }
    if (!take(&text, "-"))
        spec.sign = take(&text, "+ ");
    spec.alternate = take(&text, "#");
    spec.zeros = take(&text, "0");
    spec.width = take_number(&text, 0);
    spec.grouping = take(&text, ",_");
    spec.precision = take(&text, ".") ? take_number(&text, 0) : -1;
    spec.type = take(&text, "scdxXobeEfFgG%");
    if (text.size)
        jj_fail(r, "the format string has an invalid specification");
    return spec;
}

static void write_brace_field(struct render *r, struct text specification, struct value value) {
    if (!specification.size) {
        jj_print(r, value);
        return;
    }
    struct spec spec = read_brace_spec(r, specification);
    if (spec.type == 'c')
        write_padded(r, &spec, '>', TEXT(""), jj_text(character_of(r, value)));
    else if (spec.type == 's' || (!spec.type && value.type == TYPE_STRING))
        write_string(r, &spec, jj_string(jj_need_string(r, value)));
    else
        write_number(r, &spec, value);
}

// Reads `name.attribute[key]`. `*next` counts the fields that have no name.
static struct value take_field(struct render *r, struct text *text, const struct call *call, int64_t *next) {
    struct text name = take_until(text, ".[!:}"), rest = name;
    int64_t index = name.size ? take_number(&rest, -1) : (*next)++;
    if (!rest.size && (size_t)index >= call->count)
        jj_fail(r, "the format string needs more arguments");
    struct value value = rest.size ? need_entry(r, call->named, name) : call->args[index];
    for (char opener; (opener = take(text, ".["));) {
        rest = name = take_until(text, opener == '.' ? ".[!:}" : "]");
        take(text, "]");
        index = take_number(&rest, -1);
        value = jj_item(r, value, rest.size ? jj_string(name) : jj_integer(index));
    }
    if (take(text, "!"))
        value = take(text, "r") ? repr_of(r, value) : take(text, "s") ? jj_to_string(r, value) : MISSING;
    if (value.type == TYPE_MISSING)
        jj_fail(r, "the format string has an unknown conversion");
    return value;
}

static void need_closing_brace(struct render *r, struct text *text) {
    if (!take(text, "}"))
        jj_fail(r, "the format string has a brace without a partner");
}

// A specification may hold fields of its own, as in `{:>{width}}`.
static struct text take_specification(struct render *r, struct text *text, const struct call *call, int64_t *next) {
    size_t start = r->out->size;
    while (jj_write(r, take_until(text, "{}")), take(text, "{")) {
        jj_print(r, take_field(r, text, call, next));
        need_closing_brace(r, text);
    }
    return jj_text(jj_take(r, start));
}

struct value jj_format_braces(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    size_t start = r->out->size;
    int64_t next = 0;
    jj_spend(r, text.size);
    while (jj_write(r, take_until(&text, "{}")), text.size) {
        if (take(&text, "{}") == '}') {
            need_closing_brace(r, &text);
            jj_write(r, TEXT("}"));
        } else if (take(&text, "{")) {
            jj_write(r, TEXT("{"));
        } else {
            struct value value = take_field(r, &text, call, &next);
            struct text specification = take(&text, ":") ? take_specification(r, &text, call, &next) : TEXT("");
            need_closing_brace(r, &text);
            write_brace_field(r, specification,
                              call->self.markup && !jj_is_number(value) ? jj_escape(r, value) : value);
        }
    }
    return jj_take(r, start);
}
