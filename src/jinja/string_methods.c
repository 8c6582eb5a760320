// The methods of strings. Parts of a string point into it rather than copy it.
#include "jinja/builtins.h"

static struct value part_of(struct value string, size_t from, size_t to) {
    string.data += from;
    string.size = (uint32_t)(to - from);
    return string;
}

static bool in_set(struct render *r, struct text set, uint32_t character) {
    for (size_t at = 0; at < set.size;) {
        jj_spend(r, 1);
        if (jj_next_character(set, &at) == character)
            return true;
    }
    return false;
}

struct value jj_strip(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    if (!jj_given(call->args[0])) {
        struct text kept = jj_strip_space(text, call->variant);
        size_t from = (size_t)(kept.data - text.data);
        jj_spend(r, text.size - kept.size);
        return part_of(call->self, from, from + kept.size);
    }
    struct text set = jj_need_string(r, call->args[0]);
    size_t from = 0, to = text.size;
    for (size_t at = from; call->variant & SIDE_LEFT && at < to && in_set(r, set, jj_next_character(text, &at));)
        from = at;
    for (size_t at = to; call->variant & SIDE_RIGHT && at > from && in_set(r, set, jj_previous_character(text, &at));)
        to = at;
    return part_of(call->self, from, to);
}

struct value jj_recase(struct render *r, const struct call *call) {
    size_t start = r->out->size;
    jj_write_cased(r, jj_text(call->self), call->variant);
    return jj_take(r, start);
}

// The offset of the last `needle`, or TEXT_NOT_FOUND.
static size_t search_back(struct render *r, struct text text, struct text needle) {
    for (size_t end = text.size + 1; end-- > needle.size;) {
        jj_spend(r, 1);
        jj_spend_bulk(r, needle.size);
        if (text_ends_with(text_slice(text, 0, end), needle))
            return end - needle.size;
    }
    return TEXT_NOT_FOUND;
}

static size_t search_from(struct render *r, struct text text, struct text needle, enum sides side) {
    return side == SIDE_LEFT ? jj_search(r, text, needle, 0) : search_back(r, text, needle);
}

// The offset of the white space character nearest to `side`, or TEXT_NOT_FOUND. Its end goes to `*end`.
static size_t search_space(struct render *r, struct text text, enum sides side, size_t *end) {
    for (size_t at = side == SIDE_LEFT ? 0 : text.size; side == SIDE_LEFT ? at < text.size : at > 0;) {
        size_t before = at;
        jj_spend(r, 1);
        if (jj_in_class(side == SIDE_LEFT ? jj_next_character(text, &at) : jj_previous_character(text, &at),
                        CLASS_SPACE)) {
            *end = MAX(before, at);
            return MIN(before, at);
        }
    }
    return TEXT_NOT_FOUND;
}

static struct text need_separator(struct render *r, struct value value) {
    if (!jj_need_string(r, value).size)
        jj_fail(r, "the separator is empty");
    return jj_text(value);
}

static struct value split(struct render *r, const struct call *call) {
    enum sides side = call->variant;
    bool at_spaces = !jj_given(call->args[0]);
    struct text separator = at_spaces ? TEXT("") : need_separator(r, call->args[0]);
    struct value rest = call->self, parts = jj_list(r, TYPE_LIST, 0);
    for (uint64_t cuts = (uint64_t)jj_integer_or(r, call->args[1], -1);; cuts--) {
        if (at_spaces)
            rest = jj_strip(r, &(struct call){.self = rest, .args = &NONE, .variant = side});
        size_t end = 0, found = TEXT_NOT_FOUND;
        if (cuts)
            found =
                at_spaces ? search_space(r, jj_text(rest), side, &end) : search_from(r, jj_text(rest), separator, side);
        if (found == TEXT_NOT_FOUND)
            break;
        struct value before = part_of(rest, 0, found);
        struct value after = part_of(rest, at_spaces ? end : found + separator.size, rest.size);
        jj_push(r, parts.list, side == SIDE_LEFT ? before : after);
        rest = side == SIDE_LEFT ? after : before;
    }
    if (rest.size || !at_spaces)
        jj_push(r, parts.list, rest);
    return side == SIDE_LEFT ? parts : jj_slice(r, parts, (struct value[]){NONE, NONE, jj_integer(-1)});
}

static bool ends_line(uint32_t c) {
    return (c >= '\n' && c <= '\r') || (c >= 0x1c && c <= 0x1e) || c == 0x85 || c == 0x2028 || c == 0x2029;
}

struct value jj_split_lines(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    struct value lines = jj_list(r, TYPE_LIST, 0);
    size_t start = 0;
    jj_spend(r, text.size);
    for (size_t at = 0; at < text.size;) {
        size_t end = at;
        uint32_t character = jj_next_character(text, &at);
        if (!ends_line(character))
            continue;
        at += character == '\r' && at < text.size && text.data[at] == '\n';
        jj_push(r, lines.list, part_of(call->self, start, jj_truth(call->args[0]) ? at : end));
        start = at;
    }
    if (start < text.size)
        jj_push(r, lines.list, part_of(call->self, start, text.size));
    return lines;
}

static struct value partition(struct render *r, const struct call *call) {
    struct value self = call->self;
    struct text separator = need_separator(r, call->args[0]);
    size_t from = search_from(r, jj_text(self), separator, call->variant), to = from + separator.size;
    if (from == TEXT_NOT_FOUND)
        from = to = call->variant == SIDE_LEFT ? self.size : 0;
    struct value parts[] = {part_of(self, 0, from), part_of(self, from, to), part_of(self, to, self.size)};
    return jj_list_of(r, TYPE_TUPLE, parts, COUNT_OF(parts));
}

// Where the search goes on after a match: an empty needle matches between all characters.
static size_t next_match(struct render *r, struct text text, struct text needle, size_t found) {
    if (needle.size)
        return jj_search(r, text, needle, found + needle.size);
    if (found == text.size)
        return TEXT_NOT_FOUND;
    jj_spend(r, 1);
    jj_next_character(text, &found);
    return found;
}

struct value jj_replace(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self), old = jj_need_string(r, call->args[0]);
    struct text new = jj_need_string(r, call->self.markup ? jj_escape(r, call->args[1]) : call->args[1]);
    uint64_t left = (uint64_t)jj_integer_or(r, call->args[2], -1);
    size_t found = jj_search(r, text, old, 0), start = r->out->size, written = 0;
    if (found == TEXT_NOT_FOUND)
        return call->self;
    for (; left && found != TEXT_NOT_FOUND; left--, found = next_match(r, text, old, found)) {
        jj_write(r, text_slice(text, written, found));
        jj_write(r, new);
        written = found + old.size;
    }
    jj_write(r, text_slice(text, written, text.size));
    return jj_take(r, start);
}

// The part between the optional second and third arguments. Its data is NULL if they enclose not even an empty one.
static struct text window(struct render *r, const struct call *call) {
    struct value start = call->args[1];
    struct text part = jj_text(jj_slice(r, call->self, (struct value[]){start, call->args[2], NONE}));
    if (part.size || !jj_given(start))
        return part;
    struct value head = jj_slice(r, call->self, (struct value[]){NONE, call->args[2], NONE});
    bool past_end = start.integer > 0 && jj_character_offset(r, jj_text(call->self), start.integer) == TEXT_NOT_FOUND;
    return past_end || part.data > head.data + head.size ? (struct text){0} : part;
}

static struct value has_affix(struct render *r, const struct call *call) {
    struct text text = window(r, call);
    bool several = call->args[0].type == TYPE_TUPLE;
    for (size_t i = 0; i < (several ? call->args[0].list->count : 1); i++) {
        struct text affix = jj_need_string(r, several ? call->args[0].list->items[i] : call->args[0]);
        jj_spend(r, 1);
        jj_spend_bulk(r, affix.size);
        if (text.data && (call->variant == SIDE_LEFT ? text_starts_with(text, affix) : text_ends_with(text, affix)))
            return jj_boolean(true);
    }
    return jj_boolean(false);
}

static struct value remove_affix(struct render *r, const struct call *call) {
    size_t size = jj_need_string(r, call->args[0]).size, whole = call->self.size;
    if (!has_affix(r, call).integer)
        return call->self;
    return call->variant == SIDE_LEFT ? part_of(call->self, size, whole) : part_of(call->self, 0, whole - size);
}

static struct value find(struct render *r, const struct call *call) {
    struct text text = window(r, call), needle = jj_need_string(r, call->args[0]);
    size_t found = text.data ? search_from(r, text, needle, call->variant) : TEXT_NOT_FOUND;
    if (found == TEXT_NOT_FOUND)
        return jj_integer(-1);
    struct text before = text_slice(jj_text(call->self), 0, (size_t)(text.data - call->self.data) + found);
    return jj_integer((int64_t)jj_count_characters(r, before));
}

static struct value index_of(struct render *r, const struct call *call) {
    struct value found = find(r, call);
    if (found.integer < 0)
        jj_fail(r, "the substring was not found");
    return found;
}

static struct value count_matches(struct render *r, const struct call *call) {
    struct text text = window(r, call), needle = jj_need_string(r, call->args[0]);
    int64_t count = 0;
    size_t found = text.data ? jj_search(r, text, needle, 0) : TEXT_NOT_FOUND;
    for (; found != TEXT_NOT_FOUND; found = next_match(r, text, needle, found))
        count++;
    return jj_integer(count);
}

static struct value join(struct render *r, const struct call *call) {
    const struct list *list = jj_items(r, call->args[0]);
    size_t start = r->out->size;
    for (size_t i = 0; i < list->count; i++) {
        if (i)
            jj_write(r, jj_text(call->self));
        jj_write(r, jj_need_string(r, call->self.markup ? jj_escape(r, list->items[i]) : list->items[i]));
    }
    return jj_take(r, start);
}

static int64_t padding_for(struct render *r, struct value string, int64_t width) {
    return MAX(MAX(width, 0) - (int64_t)jj_length(r, string), 0);
}

// The variant is the side that the text keeps to.
struct value jj_justify(struct render *r, const struct call *call) {
    enum { CENTER_WIDTH = 80 }; // the center filter's default
    int64_t width = jj_integer_or(r, call->args[0], CENTER_WIDTH), padding = padding_for(r, call->self, width);
    struct text fill = call->args[1].type == TYPE_MISSING ? TEXT(" ") : jj_need_string(r, call->args[1]);
    if (jj_count_characters(r, fill) != 1)
        jj_fail(r, "the fill must be one character");
    int64_t left = call->variant == SIDE_BOTH   ? padding / 2 + (padding & width & 1)
                   : call->variant == SIDE_LEFT ? 0
                                                : padding;
    size_t start = r->out->size;
    jj_write_repeated(r, fill, left);
    jj_write(r, jj_text(call->self));
    jj_write_repeated(r, fill, padding - left);
    return jj_take(r, start);
}

static struct value zero_fill(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    size_t start = r->out->size, sign = text.size && (text.data[0] == '-' || text.data[0] == '+');
    jj_write(r, text_slice(text, 0, sign));
    jj_write_repeated(r, TEXT("0"), padding_for(r, call->self, jj_need_integer(r, call->args[0])));
    jj_write(r, text_slice(text, sign, text.size));
    return jj_take(r, start);
}

// For a case, characters that have none do not count.
static struct value is_of_class(struct render *r, const struct call *call) {
    struct text text = jj_text(call->self);
    bool is_case = call->variant == CLASS_UPPER || call->variant == CLASS_LOWER, any = false;
    for (size_t at = 0; at < text.size;) {
        jj_spend(r, 1);
        uint32_t character = jj_next_character(text, &at);
        if (jj_in_class(character, call->variant))
            any = true;
        else if (!is_case || jj_in_class(character, call->variant == CLASS_UPPER ? CLASS_LOWER : CLASS_UPPER))
            return jj_boolean(false);
    }
    return jj_boolean(any);
}

// Rows for a method that gives text, and for one that searches a part of the string.
#define EDITS(name, run, kind, needs, ...)                                                                             \
    { name, run, {__VA_ARGS__}, needs, kind, .keeps_markup = true }
#define SEARCHES(name, run, side)                                                                                      \
    { name, run, {"sub", "start", "end"}, .required = 1, .variant = (side) }

const struct builtin jj_string_methods[] = {
    EDITS("strip", jj_strip, SIDE_BOTH, 0, "chars"),
    EDITS("lstrip", jj_strip, SIDE_LEFT, 0, "chars"),
    EDITS("rstrip", jj_strip, SIDE_RIGHT, 0, "chars"),
    EDITS("split", split, SIDE_LEFT, 0, "sep", "maxsplit"),
    EDITS("rsplit", split, SIDE_RIGHT, 0, "sep", "maxsplit"),
    EDITS("splitlines", jj_split_lines, 0, 0, "keepends"),
    EDITS("partition", partition, SIDE_LEFT, 1, "sep"),
    EDITS("rpartition", partition, SIDE_RIGHT, 1, "sep"),
    EDITS("replace", jj_replace, 0, 2, "old", "new", "count"),
    EDITS("removeprefix", remove_affix, SIDE_LEFT, 1, "prefix"),
    EDITS("removesuffix", remove_affix, SIDE_RIGHT, 1, "suffix"),
    EDITS("join", join, 0, 1, "items"),
    EDITS("ljust", jj_justify, SIDE_LEFT, 1, "width", "fillchar"),
    EDITS("rjust", jj_justify, SIDE_RIGHT, 1, "width", "fillchar"),
    EDITS("center", jj_justify, SIDE_BOTH, 1, "width", "fillchar"),
    EDITS("zfill", zero_fill, 0, 1, "width"),
    EDITS("lower", jj_recase, CASE_LOWER, 0, NULL),
    EDITS("casefold", jj_recase, CASE_LOWER, 0, NULL),
    EDITS("upper", jj_recase, CASE_UPPER, 0, NULL),
    EDITS("capitalize", jj_recase, CASE_CAPITAL, 0, NULL),
    EDITS("title", jj_recase, CASE_TITLE, 0, NULL),
    EDITS("swapcase", jj_recase, CASE_SWAP, 0, NULL),
    SEARCHES("startswith", has_affix, SIDE_LEFT),
    SEARCHES("endswith", has_affix, SIDE_RIGHT),
    SEARCHES("find", find, SIDE_LEFT),
    SEARCHES("rfind", find, SIDE_RIGHT),
    SEARCHES("index", index_of, SIDE_LEFT),
    SEARCHES("rindex", index_of, SIDE_RIGHT),
    SEARCHES("count", count_matches, SIDE_LEFT),
    {"isspace", is_of_class, .variant = CLASS_SPACE},
    {"isalpha", is_of_class, .variant = CLASS_LETTER},
    {"isalnum", is_of_class, .variant = CLASS_WORD},
    {"isdigit", is_of_class, .variant = CLASS_DIGIT},
    {"isdecimal", is_of_class, .variant = CLASS_DIGIT},
    {"isnumeric", is_of_class, .variant = CLASS_DIGIT},
    {"isupper", is_of_class, .variant = CLASS_UPPER},
    {"islower", is_of_class, .variant = CLASS_LOWER},
    {"format", jj_format_braces, .variadic = true, .keeps_markup = true},
    {0},
};
