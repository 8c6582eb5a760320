// The syntax tree of an ECMAScript regular expression, as JSON Schema's `pattern` holds.
#pragma once

#include "chat/gbnf_automaton.h"

enum pattern_kind { PATTERN_SET, PATTERN_SEQUENCE, PATTERN_CHOICE, PATTERN_REPEAT, PATTERN_START, PATTERN_END };

struct code_range {
    uint32_t low, high;
};

struct pattern {
    enum pattern_kind kind;
    struct pattern *last;     // the last part of a sequence or choice, or what is repeated
    struct pattern *previous; // the part before this one
    int least, most;
    const struct code_range *ranges; // ascending and disjoint
    int range_count;
    bool negative; // of a lookahead
};

// Returns a choice of sequences, in `arena`. `lookaheads` gets those that follow a leading ^, linked by `previous`.
struct pattern *pattern_parse(struct text text, struct pattern **lookaheads, struct arena *arena, struct error *error);
