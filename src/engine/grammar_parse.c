// Reads GBNF into a graph of nodes. The graph grows in step with the text: repetition is counted, never unrolled.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "engine/grammar.h"

enum {
    NESTING_LIMIT = 256,  // of parentheses; it bounds the recursion here
    NODE_LIMIT = 4 << 20, // 80 MiB, and a thousand times the grammar of an agent's tool
    LAST_CODE_POINT = 0x10FFFF,
};

// A part of the graph that is entered at `first`, and left by the `next` of `last`, which is not yet set.
struct fragment {
    int first, last;
};

struct range {
    uint32_t low, high;
};

struct parser {
    struct grammar *grammar;
    struct text text; // followed by a NUL
    const char *at;
    struct intern names;
    int *entries; // owned; for each name, a node that is OP_FAIL until the rule is defined
    size_t entry_capacity;
    struct range *ranges; // owned; the class being read
    size_t range_count, range_capacity;
    struct buffer scratch;
    struct error *error;
};

static bool syntax_error(struct parser *parser, const char *what) {
    int line = 1;
    const char *line_start = parser->text.data;
    for (const char *at = line_start; at < parser->at; at++) {
        line += *at == '\n';
        line_start = *at == '\n' ? at + 1 : line_start;
    }
    return fail(parser->error, ERROR_INVALID, "grammar, line %d, column %td: %s", line, parser->at - line_start + 1,
                what);
}

static int add_node(struct parser *parser, struct grammar_node node) {
    struct grammar *grammar = parser->grammar;
    grammar->nodes = alloc_grow(grammar->nodes, &grammar->capacity, (size_t)grammar->count + 1, sizeof node);
    grammar->nodes[grammar->count] = node;
    return grammar->count++;
}

static struct fragment single(struct parser *parser, struct grammar_node node) {
    int index = add_node(parser, node);
    return (struct fragment){index, index};
}

static void append(struct parser *parser, struct fragment *whole, struct fragment part) {
    parser->grammar->nodes[whole->last].next = part.first;
    whole->last = part.last;
}

// Adds a branch to a choice that began as `choice_new`.
static void add_branch(struct parser *parser, struct fragment *choice, struct fragment branch) {
    parser->grammar->nodes[branch.last].next = choice->last;
    choice->first =
        choice->first < 0
            ? branch.first
            : add_node(parser, (struct grammar_node){.op = OP_FORK, .next = choice->first, .other = branch.first});
}

static struct fragment choice_new(struct parser *parser) {
    return (struct fragment){-1, add_node(parser, (struct grammar_node){.op = OP_PASS})};
}

static const char *after_space(const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n");
        if (*at != '#')
            return at;
        at += strcspn(at, "\r\n");
    }
}

static bool take(struct parser *parser, char wanted) {
    if (*parser->at != wanted)
        return false;
    parser->at = after_space(parser->at + 1);
    return true;
}

static struct text name_at(const char *at) {
    struct text name = {at, 0};
    while (isalnum((uint8_t)at[name.size]) || at[name.size] == '-' || at[name.size] == '_')
        name.size++;
    return name;
}

static bool at_definition(const struct parser *parser) {
    struct text name = name_at(parser->at);
    return name.size && strncmp(after_space(parser->at + name.size), "::=", 3) == 0;
}

static int entry_of(struct parser *parser, struct text name) {
    int known = parser->names.count;
    int number = intern_add(&parser->names, name);
    if (number == known) {
        parser->entries = alloc_grow(parser->entries, &parser->entry_capacity, (size_t)known + 1, sizeof(int));
        parser->entries[number] = add_node(parser, (struct grammar_node){.op = OP_FAIL});
    }
    return parser->entries[number];
}

static bool read_number(struct parser *parser, int *number) {
    if (!isdigit((uint8_t)*parser->at))
        return syntax_error(parser, "expected a number");
    char *end;
    long long value = strtoll(parser->at, &end, 10);
    if (value >= REPEAT_FOREVER)
        return syntax_error(parser, "the number is too large");
    *number = (int)value;
    parser->at = after_space(end);
    return true;
}

static bool read_escape(struct parser *parser, uint32_t *c) {
    static const char letters[] = "nrt\\\"[]-^";
    static const char meanings[] = "\n\r\t\\\"[]-^";
    char letter = parser->at[1];
    const char *simple = letter ? strchr(letters, letter) : NULL;
    int digits = (letter == 'x') * 2 + (letter == 'u') * 4 + (letter == 'U') * 8;
    if (!simple && !digits)
        return syntax_error(parser, "unknown escape");
    *c = simple ? (uint32_t)meanings[simple - letters] : 0;
    for (parser->at += 2; digits; digits--, parser->at++) {
        int digit = tolower((uint8_t)*parser->at);
        if (!isxdigit(digit))
            return syntax_error(parser, "expected a hexadecimal digit");
        *c = *c << 4 | (uint32_t)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return *c <= LAST_CODE_POINT || syntax_error(parser, "the character is past U+10FFFF");
}

static bool read_character(struct parser *parser, uint32_t *c) {
    if (*parser->at == '\\')
        return read_escape(parser, c);
    if (!*parser->at)
        return syntax_error(parser, "a string or class is not closed");
    int size = utf8_decode(text_slice(parser->text, (size_t)(parser->at - parser->text.data), parser->text.size), c);
    parser->at += MAX(size, 0);
    return size > 0 || syntax_error(parser, "invalid UTF-8");
}

static struct fragment literal_bytes(struct parser *parser, struct text bytes) {
    struct fragment whole = single(parser, (struct grammar_node){.op = OP_PASS});
    for (size_t i = 0; i < bytes.size && parser->grammar->count <= NODE_LIMIT; i++) {
        uint8_t byte = (uint8_t)bytes.data[i];
        append(parser, &whole,
               single(parser, (struct grammar_node){.op = OP_BYTE, .literal = true, .low = byte, .high = byte}));
    }
    return whole;
}

static bool read_literal(struct parser *parser, struct fragment *out) {
    buffer_truncate(&parser->scratch, 0);
    for (parser->at++; !take(parser, '"');) {
        uint32_t c = 0;
        if (!read_character(parser, &c))
            return false;
        if (c >= 0xD800 && c <= 0xDFFF)
            return syntax_error(parser, "a surrogate is not a character");
        utf8_append(&parser->scratch, c);
    }
    *out = literal_bytes(parser, buffer_text(&parser->scratch));
    return true;
}

// <[ID]> or <SPELLING>: the spelling of a token.
static bool read_token(struct parser *parser, struct fragment *out) {
    const struct vocab *vocab = parser->grammar->vocab;
    struct text spelling = {parser->at, strcspn(parser->at, ">") + 1};
    if (!parser->at[spelling.size - 1])
        return syntax_error(parser, "a token is not closed");
    const char *end = parser->at + spelling.size;
    if (parser->at[1] == '[') {
        int id = 0;
        parser->at += 2;
        if (!read_number(parser, &id))
            return false;
        if (*parser->at != ']' || id >= vocab_size(vocab))
            return syntax_error(parser, "no such token");
        spelling = vocab_piece(vocab, id);
    }
    parser->at = after_space(end);
    *out = literal_bytes(parser, spelling);
    return true;
}

// The last code point of the longest run from `low` that is one range of bytes in each place of its encoding.
static uint32_t end_of_block(uint32_t low, uint32_t high) {
    static const uint32_t ends[] = {0x7F, 0x7FF, 0xD7FF, 0xFFFF};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        if (low <= ends[i])
            high = MIN(high, ends[i]);
    for (uint32_t mask = 0x3F; low > 0x7F && (low | mask) < high; mask = mask << 6 | 0x3F) {
        if (low & mask)
            return low | mask;
        high = ((high + 1) & ~mask) - 1;
    }
    return high;
}

static void add_code_points(struct parser *parser, struct fragment *choice, uint32_t low, uint32_t high) {
    while (low <= high && parser->grammar->count <= NODE_LIMIT) {
        if (low >= 0xD800 && low <= 0xDFFF) {
            low = 0xE000;
            continue;
        }
        uint32_t end = end_of_block(low, high);
        buffer_truncate(&parser->scratch, 0);
        utf8_append(&parser->scratch, low);
        utf8_append(&parser->scratch, end);
        const uint8_t *bytes = (const uint8_t *)parser->scratch.data;
        size_t size = parser->scratch.size / 2;
        struct fragment path =
            single(parser, (struct grammar_node){.op = OP_BYTE, .low = bytes[0], .high = bytes[size]});
        for (size_t i = 1; i < size; i++)
            append(parser, &path,
                   single(parser, (struct grammar_node){.op = OP_BYTE, .low = bytes[i], .high = bytes[size + i]}));
        add_branch(parser, choice, path);
        low = end + 1;
    }
}

static int compare_ranges(const void *a, const void *b) {
    return (int)((const struct range *)a)->low - (int)((const struct range *)b)->low;
}

static struct fragment class_fragment(struct parser *parser, bool negated) {
    if (parser->range_count)
        qsort(parser->ranges, parser->range_count, sizeof *parser->ranges, compare_ranges);
    struct fragment choice = choice_new(parser);
    uint32_t next = 0;
    for (size_t i = 0; i < parser->range_count; i++) {
        struct range range = parser->ranges[i];
        if (!negated)
            add_code_points(parser, &choice, MAX(range.low, next), range.high);
        else if (range.low > next)
            add_code_points(parser, &choice, next, range.low - 1);
        next = MAX(next, range.high + 1);
    }
    if (negated)
        add_code_points(parser, &choice, next, LAST_CODE_POINT);
    parser->range_count = 0;
    return choice.first < 0 ? single(parser, (struct grammar_node){.op = OP_FAIL}) : choice;
}

static bool read_class(struct parser *parser, struct fragment *out) {
    bool negated = *++parser->at == '^';
    for (parser->at += negated; !take(parser, ']');) {
        struct range range = {0};
        if (!read_character(parser, &range.low))
            return false;
        range.high = range.low;
        if (parser->at[0] == '-' && parser->at[1] != ']') {
            parser->at++;
            if (!read_character(parser, &range.high))
                return false;
        }
        if (range.high < range.low)
            return syntax_error(parser, "a range runs backwards");
        parser->ranges = alloc_grow(parser->ranges, &parser->range_capacity, parser->range_count + 1, sizeof range);
        parser->ranges[parser->range_count++] = range;
    }
    *out = class_fragment(parser, negated);
    return true;
}

static struct fragment repeated(struct parser *parser, struct fragment body, int low, int high) {
    if (low > 1 || (high != 1 && high != REPEAT_FOREVER)) {
        // The loop and its body become rules, so that each has a counter to itself.
        int trip = add_node(parser, (struct grammar_node){.op = OP_CALL, .other = body.first});
        int loop = add_node(parser, (struct grammar_node){.op = OP_REPEAT, .other = trip, .low = low, .high = high});
        parser->grammar->nodes[trip].next = loop;
        return single(parser, (struct grammar_node){.op = OP_CALL, .other = loop});
    }
    int fork = add_node(parser, (struct grammar_node){.op = OP_FORK, .other = body.first});
    int last = high == 1 ? add_node(parser, (struct grammar_node){.op = OP_PASS}) : fork;
    parser->grammar->nodes[fork].next = high == 1 ? last : 0;
    parser->grammar->nodes[body.last].next = last;
    return (struct fragment){low ? body.first : fork, last};
}

static bool read_counts(struct parser *parser, int *low, int *high) {
    if (*parser->at != ',' && !read_number(parser, low))
        return false;
    if (!take(parser, ','))
        *high = *low;
    else if (*parser->at != '}' && !read_number(parser, high))
        return false;
    if (*high < *low)
        return syntax_error(parser, "a repetition's maximum is below its minimum");
    return take(parser, '}') || syntax_error(parser, "expected }");
}

static bool read_repetitions(struct parser *parser, struct fragment *item) {
    while (parser->grammar->count <= NODE_LIMIT) {
        char sign = *parser->at;
        if (!sign || !strchr("*+?{", sign))
            return true;
        take(parser, sign);
        int low = sign == '+';
        int high = sign == '?' ? 1 : REPEAT_FOREVER;
        if (sign == '{' && !read_counts(parser, &low, &high))
            return false;
        *item = repeated(parser, *item, low, high);
    }
    return syntax_error(parser, "the grammar is too large");
}

static bool read_choice(struct parser *parser, int depth, struct fragment *out);

static bool read_item(struct parser *parser, int depth, struct fragment *out) {
    if (*parser->at == '"')
        return read_literal(parser, out);
    if (*parser->at == '[')
        return read_class(parser, out);
    if (*parser->at == '<')
        return read_token(parser, out);
    if (take(parser, '('))
        return read_choice(parser, depth + 1, out) && (take(parser, ')') || syntax_error(parser, "expected )"));
    if (take(parser, '.')) {
        *out = class_fragment(parser, true);
        return true;
    }
    if (take(parser, '@')) {
        *out = single(parser, (struct grammar_node){.op = OP_STEP});
        return read_number(parser, &parser->grammar->nodes[out->first].high);
    }
    struct text name = name_at(parser->at);
    if (!name.size)
        return syntax_error(parser, *parser->at == '!' ? "negated tokens are not supported" : "unexpected character");
    parser->at = after_space(parser->at + name.size);
    *out = single(parser, (struct grammar_node){.op = OP_CALL, .other = entry_of(parser, name)});
    return true;
}

static bool read_choice(struct parser *parser, int depth, struct fragment *out) {
    if (depth > NESTING_LIMIT)
        return syntax_error(parser, "parentheses nest deeper than 256");
    *out = choice_new(parser);
    do {
        struct fragment sequence = single(parser, (struct grammar_node){.op = OP_PASS});
        while (*parser->at && *parser->at != '|' && *parser->at != ')' && !at_definition(parser)) {
            struct fragment item = {0};
            if (!read_item(parser, depth, &item) || !read_repetitions(parser, &item))
                return false;
            append(parser, &sequence, item);
        }
        if (parser->grammar->count > NODE_LIMIT)
            return syntax_error(parser, "the grammar is too large");
        add_branch(parser, out, sequence);
    } while (take(parser, '|'));
    return true;
}

static bool read_rules(struct parser *parser) {
    parser->grammar->root = entry_of(parser, TEXT("root"));
    while (*parser->at) {
        if (!at_definition(parser))
            return syntax_error(parser, "expected a name and ::=");
        struct text name = name_at(parser->at);
        int entry = entry_of(parser, name);
        parser->at = after_space(after_space(parser->at + name.size) + strlen("::="));
        struct fragment body = {0};
        if (!read_choice(parser, 0, &body))
            return false;
        parser->grammar->nodes[entry] = (struct grammar_node){.op = OP_PASS, .next = body.first};
    }
    for (int i = 0; i < parser->names.count; i++)
        if (parser->grammar->nodes[parser->entries[i]].op == OP_FAIL)
            return fail(parser->error, ERROR_INVALID, "grammar: the rule %.100s is not defined",
                        parser->names.keys[i].data);
    return true;
}

bool grammar_parse(struct grammar *grammar, struct text gbnf, struct error *error) {
    const struct text byte_order_mark = TEXT("\xEF\xBB\xBF");
    if (text_starts_with(gbnf, byte_order_mark))
        gbnf = text_slice(gbnf, byte_order_mark.size, gbnf.size);
    struct parser parser = {.grammar = grammar, .text = gbnf, .at = after_space(gbnf.data), .error = error};
    // A `next` that nothing sets is 0, so the end of each rule leads here.
    add_node(&parser, (struct grammar_node){.op = OP_RETURN});
    bool ok = read_rules(&parser);
    intern_free(&parser.names);
    free(parser.entries);
    free(parser.ranges);
    buffer_free(&parser.scratch);
    return ok;
}
