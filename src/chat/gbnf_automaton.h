// Deterministic automata over code points. GBNF cannot say "both of these" or "anything but", so such conditions are
// combined as automata, and only the result is written as rules. State 0 is the start.
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/intern.h"
#include "chat/gbnf.h"

enum { LAST_CODE_POINT = 0x10FFFF, UNBOUNDED = INT32_MAX, NO_QUOTE = 0 };

struct edge {
    uint32_t low, high;
    int to;
};

struct automaton {
    struct automaton_state {
        int first_edge, edge_count; // ascending and disjoint
        int accepts;
    } * states; // owned
    int count;
    struct edge *edges; // owned
    int edge_count;
    size_t capacity, edge_capacity;
    bool too_large; // it is unfinished and must not be used; whatever is made from it is too large as well
};

// Builds an automaton by visiting states, which the caller names with any bytes.
struct explorer {
    struct automaton automaton;
    struct intern names;
    long *budget;
};

// Returns whether the state accepts, after adding its edges in ascending order.
typedef bool visit_state(struct explorer *explorer, struct text name, void *context);

struct automaton automaton_explore(struct text start, visit_state *visit, void *context, long *budget);
void explorer_add_edge(struct explorer *explorer, uint32_t low, uint32_t high, struct text to);
void automaton_free(struct automaton *automaton);

#define BYTES_OF(value) ((struct text){(const char *)&(value), sizeof(value)})

struct automaton automaton_at_least(int length, long *budget);
struct automaton automaton_without(struct text delimiter);

// Exactly the keys of `words`.
struct automaton automaton_words(const struct intern *words, long *budget);

// These keep in `automaton` only what `other` accepts, or rejects. They free `other`.
void automaton_intersect(struct automaton *automaton, struct automaton other, long *budget);
void automaton_subtract(struct automaton *automaton, struct automaton other, long *budget);

bool automaton_accepts(const struct automaton *automaton, struct text text);

// The texts in which an ECMAScript regular expression finds a match. If `longest` is given, a maximum length may be
// taken off the pattern and put there instead. On failure nothing needs freeing.
bool automaton_from_pattern(struct automaton *automaton, struct text pattern, int *longest, long *budget,
                            struct error *error);

// A rule for the accepted texts of at most `longest` characters, escaped to stand between `quote`s. NULL if none is.
const char *automaton_rule(struct gbnf *gbnf, const struct automaton *automaton, char quote, int longest);

// Appends the character as it is written between `quote`s, in JSON and in Python alike.
void append_quoted_character(struct buffer *out, uint32_t c, char quote);
