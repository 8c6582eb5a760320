// The filters that give text.
#include "jinja/builtins.h"

enum marking { KEEP, MARK_SAFE, ESCAPE, FORCE_ESCAPE };

static struct value mark(struct render *r, const struct call *call) {
    struct value string = call->self;
    if (call->variant == MARK_SAFE || call->variant == FORCE_ESCAPE)
        string.markup = call->variant == MARK_SAFE;
    return call->variant >= ESCAPE ? jj_escape(r, string) : string;
}

static struct value replace(struct render *r, const struct call *call) {
    struct value args[] = {jj_to_string(r, call->args[0]), jj_to_string(r, call->args[1]),
                           jj_given(call->args[2]) ? call->args[2] : MISSING};
    return jj_replace(r, &(struct call){.self = jj_string(jj_text(call->self)), .args = args});
}

static struct value format(struct render *r, const struct call *call) {
    if (call->count && call->named)
        jj_fail(r, "'format' takes arguments with names or without, not both");
    struct value arguments = jj_list_of(r, TYPE_TUPLE, call->args, call->count);
    if (call->named) {
        arguments = jj_dict(r, call->named->count);
        jj_update(r, arguments.dict, call);
    }
    return jj_format_percent(r, call->self, arguments);
}

// A width is a string, or a number of spaces.
static struct text indentation(struct render *r, struct value width) {
    return jj_text(width.type == TYPE_STRING ? width : jj_operate(r, MULTIPLY, jj_string(TEXT(" ")), width));
}

static struct value indent(struct render *r, const struct call *call) {
    struct text margin = call->args[0].type == TYPE_MISSING ? TEXT("    ") : indentation(r, call->args[0]);
    struct value parts[] = {jj_string(jj_need_string(r, call->self)), jj_string(TEXT("\n"))};
    const struct list *lines =
        jj_split_lines(r, &(struct call){.self = jj_join_strings(r, parts, 2), .args = &NONE}).list;
    size_t start = r->out->size;
    for (size_t i = 0; i < lines->count; i++) {
        if (i)
            jj_write(r, TEXT("\n"));
        if (i ? lines->items[i].size || jj_truth(call->args[2]) : jj_truth(call->args[1]))
            jj_write(r, margin);
        jj_write(r, jj_text(lines->items[i]));
    }
    return jj_take(r, start);
}

static struct value truncate_text(struct render *r, const struct call *call) {
    enum { LENGTH = 255, LEEWAY = 5 }; // Jinja2's defaults
    struct value end = call->args[2].type == TYPE_MISSING ? jj_string(TEXT("...")) : call->args[2];
    int64_t length = jj_integer_or(r, call->args[0], LENGTH), end_length = (int64_t)jj_length(r, end);
    int64_t leeway = jj_given(call->args[3]) ? jj_need_integer(r, call->args[3]) : LEEWAY;
    if (length < end_length || leeway < 0)
        jj_fail(r, "'truncate' needs room for its end and a leeway that is not negative");
    if ((int64_t)jj_length(r, call->self) - length <= leeway)
        return call->self;
    jj_need_string(r, call->self);
    struct value kept = jj_slice(r, call->self, (struct value[]){NONE, jj_integer(length - end_length), NONE});
    for (uint32_t at = kept.size; !jj_truth(call->args[1]) && at--;) {
        if (kept.data[at] == ' ') {
            kept.size = at;
            break;
        }
    }
    return jj_operate(r, ADD, kept, end);
}

static struct value count_words(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    jj_spend(r, text.size);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.size;) {
        uint32_t character = jj_next_character(text, &at);
        bool is_word = character == '_' || jj_in_class(character, CLASS_WORD);
        count += is_word && !in_word;
        in_word = is_word;
    }
    return jj_integer(count);
}

// The parameters are those of Hugging Face's filter, not Jinja2's.
static struct value to_json(struct render *r, const struct call *call) {
    struct json_style style = JSON_STYLE_PLAIN;
    style.ascii = jj_truth(call->args[0]);
    style.sorted = jj_truth(call->args[3]);
    if (jj_given(call->args[1]) && call->self.type != TYPE_STRING) {
        style.indent = indentation(r, call->args[1]);
        style.comma = TEXT(",");
    }
    if (jj_given(call->args[2])) {
        const struct list *separators = jj_items(r, call->args[2]);
        if (separators->count != 2)
            jj_fail(r, "'tojson' needs two separators");
        style.comma = jj_need_string(r, separators->items[0]);
        style.colon = jj_need_string(r, separators->items[1]);
    }
    size_t start = r->out->size;
    jj_print_json(r, call->self, &style, 0);
    return jj_take(r, start);
}

const struct builtin jj_text_filters[] = {
    {"tojson", to_json, .parameters = {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"string", mark, .variant = KEEP, .stringifies = true},
    {"safe", mark, .variant = MARK_SAFE, .stringifies = true},
    {"escape", mark, .variant = ESCAPE, .stringifies = true},
    {"e", mark, .variant = ESCAPE, .stringifies = true},
    {"forceescape", mark, .variant = FORCE_ESCAPE, .stringifies = true},
    {"trim", jj_strip, {"chars"}, .variant = SIDE_BOTH, .stringifies = true},
    {"lower", jj_recase, .variant = CASE_LOWER, .stringifies = true, .keeps_markup = true},
    {"upper", jj_recase, .variant = CASE_UPPER, .stringifies = true, .keeps_markup = true},
    {"capitalize", jj_recase, .variant = CASE_CAPITAL, .stringifies = true, .keeps_markup = true},
    {"title", jj_recase, .variant = CASE_WORDS, .stringifies = true},
    {"center", jj_justify, {"width"}, .variant = SIDE_BOTH, .stringifies = true, .keeps_markup = true},
    {"replace", replace, {"old", "new", "count"}, .required = 2, .stringifies = true},
    {"format", format, .variadic = true, .stringifies = true},
    {"indent", indent, {"width", "first", "blank"}, .keeps_markup = true},
    {"truncate", truncate_text, .parameters = {"length", "killwords", "end", "leeway"}},
    {"wordcount", count_words, .stringifies = true},
    {0},
};
