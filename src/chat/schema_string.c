// Strings: lengths, patterns and formats, and the quotes and escapes of each spelling.
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/schema_compiler.h"

#define GEMMA_QUOTE "<|\"|>"
#define GEMMA_KEY "^[\\w.$@/\\u0080-\\u{10FFFF}-]+$"

#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                                           \
    "(" YEAR "-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|(\\d\\d" BY_FOUR    \
    "|" BY_FOUR "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define DURATION_TIME "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)"
#define LABEL "[A-Za-z0-9](-?[A-Za-z0-9])*"
#define HOST LABEL "(\\." LABEL ")*"
#define EMAIL "[\\w%+'-]+(\\.[\\w%+'-]+)*@" LABEL "(\\." LABEL ")+"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9A-Fa-f]"
#define GROUP HEX "{1,4}"
#define SHORT_IPV6(before, after) "(" GROUP ":){" before "}:(" GROUP "(:" GROUP "){0," after "})?"
#define IPV6                                                                                                           \
    "(" GROUP ":){7}" GROUP                                                                                            \
    "|:" SHORT_IPV6("0", "6") "|" SHORT_IPV6("1", "5") "|" SHORT_IPV6("2", "4") "|" SHORT_IPV6(                        \
        "3", "3") "|" SHORT_IPV6("4", "2") "|" SHORT_IPV6("5", "1") "|" SHORT_IPV6("6", "0") "|(" GROUP ":){7}:"
#define URI_CHARACTER "([\\w.~!$&'()*+,;=:@-]|%" HEX HEX ")"
#define URI_END "(\\?(" URI_CHARACTER "|[/?])*)?(#(" URI_CHARACTER "|[/?])*)?"
#define URI_PATH URI_CHARACTER "+(/" URI_CHARACTER "*)*"
#define URI "[A-Za-z][A-Za-z0-9+.-]*:(//([\\w.~-]*)(:\\d{1,5})?(/" URI_CHARACTER "*)*|/?" URI_PATH ")" URI_END
#define URI_REFERENCE URI "|(/(" URI_PATH ")?|[\\w.~-]+(/" URI_CHARACTER "*)*)?" URI_END
#define POINTER "(/([^~/]|~[01])*)*"

// The standard's formats. Any other is an annotation.
static const struct format {
    const char *name;
    const char *pattern; // NULL if none can express it
    int longest;
} formats[] = {
#define WHOLE(pattern) "^(" pattern ")$"
    {"date", WHOLE(DATE), UNBOUNDED},
    {"time", WHOLE(TIME), UNBOUNDED},
    {"date-time", WHOLE(DATE "T" TIME), UNBOUNDED},
    {"duration", WHOLE("P((\\d+Y(\\d+M(\\d+D)?)?|\\d+M(\\d+D)?|\\d+D)(" DURATION_TIME ")?|" DURATION_TIME "|\\d+W)"),
     32},
    {"email", WHOLE(EMAIL), 64}, // so that no part can pass its own limit
    {"idn-email", WHOLE(EMAIL), 64},
    {"hostname", WHOLE(HOST), 63},
    {"idn-hostname", WHOLE(HOST), 63},
    {"ipv4", WHOLE(OCTET "(\\." OCTET "){3}"), UNBOUNDED},
    {"ipv6", WHOLE(IPV6), UNBOUNDED},
    {"uuid", WHOLE(HEX "{8}(-" HEX "{4}){3}-" HEX "{12}"), UNBOUNDED},
    {"uri", WHOLE(URI), UNBOUNDED},
    {"iri", WHOLE(URI), UNBOUNDED},
    {"uri-reference", WHOLE(URI_REFERENCE), UNBOUNDED},
    {"iri-reference", WHOLE(URI_REFERENCE), UNBOUNDED},
    {"json-pointer", WHOLE(POINTER), UNBOUNDED},
    {"relative-json-pointer", WHOLE("(0|[1-9]\\d*)(#|" POINTER ")"), UNBOUNDED},
    {"uri-template", NULL, 0},
    {"regex", NULL, 0},
};

bool pattern_compile(struct compiler *compiler, const json_t *place, struct text pattern, int *longest,
                     struct automaton *out) {
    if (!schema_spend(compiler, 1))
        return false;
    // One pattern gets a part of what is left, so that a lenient grammar can still afford the rest.
    long share = *compiler->budget / 4;
    long left = share;
    struct error error;
    bool ok = automaton_from_pattern(out, pattern, longest, &left, &error);
    *compiler->budget -= share - left;
    if (!ok)
        schema_refuse(compiler, place, "the pattern %.*s cannot be enforced: %.200s", (int)MIN(pattern.size, 100),
                      pattern.data, error.message);
    return ok;
}

bool pattern_matches(struct compiler *compiler, const json_t *place, struct text pattern, struct text text,
                     bool unknown) {
    struct automaton automaton;
    if (!pattern_compile(compiler, place, pattern, NULL, &automaton))
        return unknown;
    bool matches = automaton_accepts(&automaton, text);
    automaton_free(&automaton);
    return matches;
}

bool string_fits(struct compiler *compiler, const struct shape *shape, struct text text) {
    struct counts counts = shape_counts(shape, "minLength", "maxLength");
    int length = 0;
    for (size_t i = 0; i < text.size; i++)
        length += !utf8_continues(text.data[i]);
    schema_spend(compiler, text.size / 4);
    bool fits = length >= counts.least && length <= counts.most;
    for (int i = 0; fits && i < shape->part_count; i++) {
        const json_t *pattern = schema_keyword(shape->parts[i], "pattern");
        fits = !pattern || pattern_matches(compiler, shape->parts[i], schema_text(pattern), text, true);
    }
    return fits;
}

static bool is_empty(const struct automaton *automaton) {
    return !automaton->count && !automaton->too_large;
}

// An empty `language` stands for all strings.
static void narrow(struct compiler *compiler, struct automaton *language, struct automaton other) {
    if (is_empty(language))
        *language = other;
    else
        automaton_intersect(language, other, compiler->budget);
}

static void narrow_to_pattern(struct compiler *compiler, const json_t *place, struct text pattern,
                              struct automaton *language, int *longest) {
    struct automaton matching;
    if (pattern_compile(compiler, place, pattern, longest, &matching))
        narrow(compiler, language, matching);
}

static void narrow_to_part(struct compiler *compiler, const json_t *part, struct automaton *language, int *longest) {
    const json_t *pattern = schema_keyword(part, "pattern");
    if (pattern)
        narrow_to_pattern(compiler, part, schema_text(pattern), language, longest);
    const char *name = json_string_value(schema_keyword(part, "format"));
    for (const struct format *format = formats; name && format < formats + COUNT_OF(formats); format++) {
        if (strcmp(name, format->name) != 0)
            continue;
        if (!format->pattern) {
            schema_refuse(compiler, part, "the format %s cannot be enforced", name);
            return;
        }
        narrow_to_pattern(compiler, part, text_of(format->pattern), language, longest);
        *longest = MIN(*longest, format->longest);
    }
}

// The quotes that a string may have. Without any it is raw.
static const char *quotes_of(const struct compiler *compiler) {
    static const char *const quotes[] = {[SPELLING_JSON] = "\"", [SPELLING_PYTHON] = "'\"", [SPELLING_GEMMA] = ""};
    return compiler->raw_until ? "" : quotes[compiler->options.spelling];
}

static struct text delimiter_of(const struct compiler *compiler) {
    return compiler->raw_until ? *compiler->raw_until : TEXT(GEMMA_QUOTE);
}

static const char *quoted(struct compiler *compiler, const char *inside, char quote, bool key) {
    if (!inside || (quote == NO_QUOTE && (key || compiler->raw_until)))
        return inside;
    const char *mark = gbnf_literal(compiler->gbnf, quote == NO_QUOTE ? TEXT(GEMMA_QUOTE) : (struct text){&quote, 1});
    return gbnf_format(compiler->gbnf, "%s %s %s", mark, inside, mark);
}

// Any characters, with each escape that stands for a whole character other than NUL.
static const char *free_text_rule(struct compiler *compiler, char quote, struct counts counts) {
    struct gbnf *gbnf = compiler->gbnf;
    bool json = compiler->options.spelling == SPELLING_JSON;
    const char *unit = gbnf_rule(gbnf,
                                 "\"000\" [1-9A-Fa-f] | \"00\" [1-9A-Fa-f] " HEX " | \"0\" [1-9A-Fa-f] " HEX HEX
                                 " | [1-9A-CEFa-cef] " HEX HEX HEX " | [Dd] [0-7] " HEX HEX "%s",
                                 json ? " | [Dd] [89ABab] " HEX HEX " \"\\\\u\" [Dd] [C-Fc-f] " HEX HEX : "");
    const char *character =
        gbnf_rule(gbnf, "[^%c\\\\\\x00-\\x1F] | \"\\\\\" ([\"\\\\bfnrt%c] | \"u\" %s)", quote, json ? '/' : '\'', unit);
    if (counts.most == UNBOUNDED)
        return gbnf_format(gbnf, "%s{%d,}", character, counts.least);
    return gbnf_format(gbnf, "%s{%d,%d}", character, counts.least, counts.most);
}

// All that the shape and the spelling ask of the characters, apart from the maximum length.
static void build_language(struct compiler *compiler, const struct shape *shape, bool key, struct automaton *language,
                           struct counts *counts) {
    for (int i = 0; i < shape->part_count; i++)
        narrow_to_part(compiler, shape->parts[i], language, &counts->most);
    bool raw = !*quotes_of(compiler);
    if (raw && key)
        narrow_to_pattern(compiler, NULL, TEXT(GEMMA_KEY), language, NULL);
    else if (raw)
        narrow(compiler, language, automaton_without(delimiter_of(compiler)));
    if (counts->least && !is_empty(language))
        narrow(compiler, language, automaton_at_least(counts->least, compiler->budget));
    if (language->too_large) {
        schema_refuse(compiler, shape_place(shape), "minLength, patterns and names are too complex together");
        automaton_free(language);
    }
    if (raw && is_empty(language))
        *language = automaton_without(key ? TEXT(":") : delimiter_of(compiler));
}

const char *string_rule(struct compiler *compiler, const struct shape *shape, struct automaton within, bool key) {
    struct counts counts = shape_counts(shape, "minLength", "maxLength");
    if (counts.least <= counts.most)
        build_language(compiler, shape, key, &within, &counts);
    struct buffer alternatives = {0};
    const char *quotes = quotes_of(compiler);
    for (size_t i = 0; i < MAX(strlen(quotes), 1) && counts.least <= counts.most; i++) {
        const char *inside = is_empty(&within) ? free_text_rule(compiler, quotes[i], counts)
                                               : automaton_rule(compiler->gbnf, &within, quotes[i], counts.most);
        alternatives_add(&alternatives, quoted(compiler, inside, quotes[i], key));
    }
    automaton_free(&within);
    schema_never(compiler, shape_place(shape), "no string meets minLength, maxLength, pattern and format together");
    return alternatives_rule(compiler, &alternatives);
}

const char *string_literal_rule(struct compiler *compiler, struct text text, bool key) {
    const char *quotes = quotes_of(compiler);
    if (!*quotes) {
        struct text delimiter = delimiter_of(compiler);
        if (delimiter.size && text_find(text, delimiter, 0) != TEXT_NOT_FOUND)
            return schema_never(compiler, NULL, "a string holds the mark that ends strings");
        return quoted(compiler, gbnf_literal(compiler->gbnf, text), NO_QUOTE, key);
    }
    struct buffer alternatives = {0};
    struct buffer spelled = {0};
    for (; *quotes; quotes++) {
        buffer_truncate(&spelled, 0);
        buffer_append_byte(&spelled, *quotes);
        for (size_t i = 0; i < text.size; i++)
            if (text.data[i] & 0x80)
                buffer_append_byte(&spelled, text.data[i]);
            else
                append_quoted_character(&spelled, (uint32_t)text.data[i], *quotes);
        buffer_append_byte(&spelled, *quotes);
        alternatives_add(&alternatives, gbnf_literal(compiler->gbnf, buffer_text(&spelled)));
    }
    const char *rule = gbnf_format(compiler->gbnf, "(%s)", alternatives.data);
    buffer_free(&spelled);
    buffer_free(&alternatives);
    return rule;
}
