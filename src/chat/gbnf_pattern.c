#include "chat/gbnf_pattern.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    NESTING_LIMIT = 64,    // as for schemas
    SIZE_LIMIT = 64 << 10, // ten times the longest that people write, for e-mail addresses
    NOT_SINGLE = -1,       // in place of a character: a class such as \d
};

struct reader {
    const char *at, *end;     // a NUL is at `end`
    const char *lookahead_at; // the one place where a lookahead may start, or NULL
    struct pattern *lookaheads;
    struct code_range *ranges; // owned; the set being read
    size_t count, capacity;
    struct arena *arena;
    struct error *error;
};

static bool malformed(struct reader *reader, const char *what) {
    return fail(reader->error, ERROR_INVALID, "%s", what);
}

static bool take(struct reader *reader, const char *wanted) {
    bool found = strncmp(reader->at, wanted, strlen(wanted)) == 0;
    reader->at += found ? strlen(wanted) : 0;
    return found;
}

static struct pattern *node_new(struct reader *reader, enum pattern_kind kind) {
    struct pattern *node = arena_alloc(reader->arena, sizeof *node);
    node->kind = kind;
    return node;
}

static void adopt(struct pattern *parent, struct pattern *child) {
    child->previous = parent->last;
    parent->last = child;
}

static void add_range(struct reader *reader, uint32_t low, uint32_t high) {
    reader->ranges = alloc_grow(reader->ranges, &reader->capacity, reader->count + 1, sizeof *reader->ranges);
    reader->ranges[reader->count++] = (struct code_range){low, high};
}

// Adds ascending ranges, which may overlap, as disjoint ones. With `negated` it adds the gaps between them.
static void add_ranges(struct reader *reader, const struct code_range *ranges, size_t count, bool negated) {
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        if (negated && ranges[i].low > next)
            add_range(reader, next, ranges[i].low - 1);
        if (!negated && ranges[i].high >= next)
            add_range(reader, MAX(ranges[i].low, next), ranges[i].high);
        next = MAX(next, ranges[i].high + 1);
    }
    if (negated && next <= LAST_CODE_POINT)
        add_range(reader, next, LAST_CODE_POINT);
}

static int compare_lows(const void *a, const void *b) {
    return (int)((const struct code_range *)a)->low - (int)((const struct code_range *)b)->low;
}

static struct pattern *finish_set(struct reader *reader, bool negated) {
    size_t count = reader->count;
    struct code_range *sorted = alloc_copy(reader->ranges, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_lows);
    reader->count = 0;
    add_ranges(reader, sorted, count, negated);
    free(sorted);
    struct pattern *set = node_new(reader, PATTERN_SET);
    struct text bytes = {(const char *)reader->ranges, reader->count * sizeof *sorted};
    set->ranges = (const struct code_range *)arena_copy(reader->arena, bytes).data;
    set->range_count = (int)reader->count;
    reader->count = 0;
    return set;
}

static bool add_named_class(struct reader *reader, char letter) {
    static const struct code_range digit[] = {{'0', '9'}};
    static const struct code_range word[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const struct code_range space[] = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                                              {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                                              {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    bool negated = isupper((uint8_t)letter);
    if (letter == 'd' || letter == 'D')
        add_ranges(reader, digit, COUNT_OF(digit), negated);
    else if (letter == 'w' || letter == 'W')
        add_ranges(reader, word, COUNT_OF(word), negated);
    else if (letter == 's' || letter == 'S')
        add_ranges(reader, space, COUNT_OF(space), negated);
    else
        return false;
    return true;
}

static bool read_hexadecimal(struct reader *reader, size_t digits, int *c) {
    char copy[8] = "";
    if (digits < 1 || digits > 6 || strspn(reader->at, "0123456789abcdefABCDEF") < digits)
        return malformed(reader, "an escape lacks its hexadecimal digits");
    memcpy(copy, reader->at, digits);
    reader->at += digits;
    *c = (int)strtol(copy, NULL, 16);
    return *c <= LAST_CODE_POINT || malformed(reader, "a character is past U+10FFFF");
}

static bool read_unicode_escape(struct reader *reader, int *c) {
    if (take(reader, "{"))
        return read_hexadecimal(reader, strcspn(reader->at, "}"), c) &&
               (take(reader, "}") || malformed(reader, "\\u{ is not closed"));
    if (!read_hexadecimal(reader, 4, c))
        return false;
    const char *after = reader->at;
    int trail = 0;
    if (*c >> 10 == 0xD800 >> 10 && take(reader, "\\u") && read_hexadecimal(reader, 4, &trail) &&
        trail >> 10 == 0xDC00 >> 10)
        *c = 0x10000 + ((*c & 0x3FF) << 10 | (trail & 0x3FF));
    else
        reader->at = after;
    return true;
}

// Reads one character into `c`, or adds a named class to the set and gives NOT_SINGLE.
static bool read_member(struct reader *reader, bool in_class, int *c) {
    static const char letters[] = "fnrtv0b";
    static const char meanings[] = "\f\n\r\t\v\0\b";
    bool escaped = take(reader, "\\");
    uint32_t code = 0;
    int size = utf8_decode((struct text){reader->at, (size_t)(reader->end - reader->at)}, &code);
    if (size <= 0)
        return malformed(reader, "it ends inside a class or an escape");
    reader->at += size;
    *c = (int)code;
    if (!escaped || code > 0x7F || !isalnum((int)code))
        return true;
    if (code == 'u' || code == 'x')
        return code == 'u' ? read_unicode_escape(reader, c) : read_hexadecimal(reader, 2, c);
    const char *letter = strchr(letters, (int)code);
    *c = letter ? meanings[letter - letters] : NOT_SINGLE;
    if (letter ? in_class || code != 'b' : add_named_class(reader, (char)code))
        return true;
    return fail(reader->error, ERROR_INVALID, "\\%c is not supported", (char)code);
}

static struct pattern *read_class(struct reader *reader) {
    bool negated = take(reader, "^");
    while (!take(reader, "]")) {
        int low = 0;
        if (!read_member(reader, true, &low))
            return NULL;
        if (low == NOT_SINGLE)
            continue;
        int high = low;
        if (reader->at[0] == '-' && reader->at[1] != ']' && take(reader, "-") && !read_member(reader, true, &high))
            return NULL;
        if (high == NOT_SINGLE) {
            add_range(reader, '-', '-');
            high = low;
        }
        if (high < low) {
            malformed(reader, "a range runs backwards");
            return NULL;
        }
        add_range(reader, (uint32_t)low, (uint32_t)high);
    }
    return finish_set(reader, negated);
}

static struct pattern *read_choice(struct reader *reader, int depth);

static struct pattern *read_enclosed(struct reader *reader, int depth) {
    struct pattern *inside = read_choice(reader, depth + 1);
    return inside && (take(reader, ")") || malformed(reader, "a group is not closed")) ? inside : NULL;
}

static struct pattern *read_group(struct reader *reader, int depth) {
    if (!take(reader, "?") || take(reader, ":"))
        return read_enclosed(reader, depth);
    if ((take(reader, "<") || take(reader, "P<")) && *reader->at != '=' && *reader->at != '!') {
        reader->at += strcspn(reader->at, ">");
        take(reader, ">");
        return read_enclosed(reader, depth);
    }
    malformed(reader, "flags, lookbehind, and lookahead anywhere but after a leading ^ are not supported");
    return NULL;
}

static struct pattern *read_atom(struct reader *reader, int depth) {
    static const struct code_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
    if (take(reader, "^"))
        return node_new(reader, PATTERN_START);
    if (take(reader, "$"))
        return node_new(reader, PATTERN_END);
    if (take(reader, "("))
        return read_group(reader, depth);
    if (take(reader, "["))
        return read_class(reader);
    int c = NOT_SINGLE;
    if (*reader->at && strchr("*+?", *reader->at)) {
        malformed(reader, "there is nothing to repeat");
        return NULL;
    }
    if (take(reader, "."))
        add_ranges(reader, line_ends, COUNT_OF(line_ends), true);
    else if (!read_member(reader, false, &c))
        return NULL;
    if (c != NOT_SINGLE)
        add_range(reader, (uint32_t)c, (uint32_t)c);
    return finish_set(reader, false);
}

static int read_count(const char **at) {
    char *end;
    long long count = strtoll(*at, &end, 10);
    *at = end;
    return (int)MIN(count, UNBOUNDED - 1);
}

// Braces that do not hold counts are ordinary characters.
static bool read_quantifier(struct reader *reader, int *least, int *most) {
    const char *at = reader->at;
    *least = *at == '+';
    *most = *at == '?' ? 1 : UNBOUNDED;
    if (*at == '{' && isdigit((uint8_t)at[1])) {
        at++;
        *least = *most = read_count(&at);
        if (*at == ',')
            *most = isdigit((uint8_t) * ++at) ? read_count(&at) : UNBOUNDED;
        if (*at != '}')
            return false;
    } else if (*at != '*' && *at != '+' && *at != '?') {
        return false;
    }
    reader->at = at + 1;
    take(reader, "?"); // laziness does not change what can match
    return true;
}

static bool read_lookahead(struct reader *reader, bool negative) {
    struct pattern *inside = read_enclosed(reader, 0);
    if (!inside)
        return false;
    struct pattern *anchored = node_new(reader, PATTERN_SEQUENCE);
    adopt(anchored, node_new(reader, PATTERN_START));
    adopt(anchored, inside);
    anchored->negative = negative;
    anchored->previous = reader->lookaheads;
    reader->lookaheads = anchored;
    reader->lookahead_at = reader->at;
    return true;
}

static bool read_term(struct reader *reader, struct pattern *sequence, int depth) {
    if (reader->at == reader->lookahead_at && (take(reader, "(?=") || take(reader, "(?!")))
        return read_lookahead(reader, reader->at[-1] == '!');
    struct pattern *atom = read_atom(reader, depth);
    int least = 0;
    int most = 0;
    if (!atom)
        return false;
    if (!read_quantifier(reader, &least, &most)) {
        adopt(sequence, atom);
        return true;
    }
    struct pattern *repeat = node_new(reader, PATTERN_REPEAT);
    repeat->least = least;
    repeat->most = most;
    adopt(repeat, atom);
    adopt(sequence, repeat);
    return least <= most || malformed(reader, "a repetition's maximum is below its minimum");
}

static struct pattern *read_choice(struct reader *reader, int depth) {
    if (depth > NESTING_LIMIT) {
        malformed(reader, "groups nest deeper than 64");
        return NULL;
    }
    struct pattern *choice = node_new(reader, PATTERN_CHOICE);
    do {
        adopt(choice, node_new(reader, PATTERN_SEQUENCE));
        while (reader->at < reader->end && *reader->at != '|' && *reader->at != ')')
            if (!read_term(reader, choice->last, depth))
                return NULL;
    } while (take(reader, "|"));
    return choice;
}

struct pattern *pattern_parse(struct text text, struct pattern **lookaheads, struct arena *arena, struct error *error) {
    if (text.size > SIZE_LIMIT) {
        fail(error, ERROR_INVALID, "it is longer than %d bytes", SIZE_LIMIT);
        return NULL;
    }
    text = arena_copy(arena, text);
    struct reader reader = {.at = text.data, .end = text.data + text.size, .arena = arena, .error = error};
    reader.lookahead_at = *text.data == '^' ? text.data + 1 : NULL;
    struct pattern *pattern = read_choice(&reader, 0);
    free(reader.ranges);
    *lookaheads = reader.lookaheads;
    bool ok = pattern && (reader.at == reader.end || malformed(&reader, "a ) closes no group")) &&
              (!reader.lookaheads || !pattern->last->previous ||
               malformed(&reader, "lookahead in one branch of a choice is not supported"));
    return ok ? pattern : NULL;
}
