// Compiles the first line as a pattern, and checks that its automaton and its grammar agree about the rest.
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/gbnf_automaton.h"
#include "engine/grammar.h"

static bool grammar_matches(const struct automaton *automaton, struct text text) {
    struct gbnf *gbnf = gbnf_new();
    const char *rule = automaton_rule(gbnf, automaton, NO_QUOTE, UNBOUNDED);
    bool matches = false;
    if (rule) {
        struct error error;
        gbnf_define(gbnf, "root", "%s", rule);
        struct grammar *grammar = grammar_new(NULL, gbnf_text(gbnf), &error);
        assert(grammar);
        struct matcher *matcher = matcher_new(grammar);
        matches = matcher_accept_text(matcher, text) && matcher_complete(matcher);
        matcher_free(matcher);
        grammar_free(grammar);
    }
    gbnf_free(gbnf);
    return matches;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct text input = {(const char *)data, size};
    size_t line_end = MIN(text_find(input, TEXT("\n"), 0), size);
    struct text text = text_slice(input, MIN(line_end + 1, size), size);
    long budget = 100000;
    struct error error;
    struct automaton automaton;
    if (!automaton_from_pattern(&automaton, text_slice(input, 0, line_end), NULL, &budget, &error))
        return 0;
    if (utf8_valid(text) && !memchr(text.data, 0, text.size))
        assert(grammar_matches(&automaton, text) == automaton_accepts(&automaton, text));
    automaton_free(&automaton);
    return 0;
}
