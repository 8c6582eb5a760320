// Owns a grammar's lifetime, and prepares the parsed graph for matching: dead ends are cut and bytes are grouped.
#include "engine/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

// Twice the grammar of a thousand tools.
enum { TEXT_LIMIT = 16 << 20 };

// The two nodes that `node` depends on to reach the end of its rule. Returns how many of them must do so.
static int needs_of(const struct grammar *grammar, const struct grammar_node *node, int needs[2]) {
    needs[0] = needs[1] = node->next;
    if (node->op == OP_FORK || node->op == OP_CALL)
        needs[1] = node->other;
    if (node->op == OP_REPEAT && node->low > 0)
        needs[1] = grammar->nodes[node->other].other;
    if (node->op == OP_FAIL || node->op == OP_RETURN)
        return 3; // never: node 0 is where the search starts
    return node->op == OP_FORK ? 1 : 2;
}

// Works back from the end of the rules, and turns each node that is not reached into OP_FAIL.
static void cut_dead_ends(struct grammar *grammar) {
    size_t count = (size_t)grammar->count;
    int *missing = alloc_zeroed(count, sizeof(int));
    int *first_user = alloc_zeroed(count, sizeof(int)); // lists of 2 * node + which need; 0 ends one
    int *next_user = alloc_zeroed(2 * count, sizeof(int));
    for (int i = 1; i < grammar->count; i++) {
        int needs[2];
        missing[i] = needs_of(grammar, &grammar->nodes[i], needs);
        for (int which = 0; which < 2; which++) {
            next_user[2 * i + which] = first_user[needs[which]];
            first_user[needs[which]] = 2 * i + which;
        }
    }
    int *reached = alloc_zeroed(count, sizeof(int));
    for (int done = 0, found = 1; done < found; done++)
        for (int user = first_user[reached[done]]; user; user = next_user[user])
            if (--missing[user / 2] == 0)
                reached[found++] = user / 2;
    for (int i = 1; i < grammar->count; i++)
        if (missing[i] > 0)
            grammar->nodes[i] = (struct grammar_node){.op = OP_FAIL};
    free(missing);
    free(first_user);
    free(next_user);
    free(reached);
}

// Points `link` past OP_PASS nodes, and shortens their chain for the next caller. With dead ends cut, none is a loop.
static void skip_passes(struct grammar_node *nodes, int *link) {
    int target = *link;
    while (nodes[target].op == OP_PASS)
        target = nodes[target].next;
    while (*link != target) {
        int *following = &nodes[*link].next;
        *link = target;
        link = following;
    }
}

static void group_bytes(struct grammar *grammar) {
    bool starts_class[257] = {true};
    for (int i = 0; i < grammar->count; i++)
        if (grammar->nodes[i].op == OP_BYTE)
            starts_class[grammar->nodes[i].low] = starts_class[grammar->nodes[i].high + 1] = true;
    for (int byte = 0; byte < 256; byte++) {
        grammar->class_count += starts_class[byte];
        grammar->byte_class[byte] = (uint8_t)(grammar->class_count - 1);
    }
}

static bool prepare(struct grammar *grammar, struct error *error) {
    cut_dead_ends(grammar);
    if (grammar->nodes[grammar->root].op == OP_FAIL)
        return fail(error, ERROR_INVALID, "grammar: no finite text matches the rule root");
    for (int i = 0; i < grammar->count; i++) {
        skip_passes(grammar->nodes, &grammar->nodes[i].next);
        skip_passes(grammar->nodes, &grammar->nodes[i].other);
    }
    group_bytes(grammar);
    struct matcher *trial = matcher_new(grammar);
    bool starts = matcher_accept_text(trial, TEXT(""));
    matcher_free(trial);
    return starts || fail(error, ERROR_INVALID, "grammar: the rule root can start in too many ways, or in none");
}

struct grammar *grammar_new(const struct vocab *vocab, const char *gbnf, struct error *error) {
    if (strlen(gbnf) > TEXT_LIMIT) {
        fail(error, ERROR_INVALID, "grammar: it is longer than %d MiB", TEXT_LIMIT >> 20);
        return NULL;
    }
    struct grammar *grammar = alloc_zeroed(1, sizeof *grammar);
    atomic_init(&grammar->owners, 1);
    grammar->vocab = vocab;
    if (grammar_parse(grammar, text_of(gbnf), error) && prepare(grammar, error))
        return grammar;
    grammar_free(grammar);
    return NULL;
}

struct grammar *grammar_retain(const struct grammar *grammar) {
    struct grammar *shared = (struct grammar *)grammar;
    atomic_fetch_add(&shared->owners, 1);
    return shared;
}

void grammar_free(struct grammar *grammar) {
    if (!grammar || atomic_fetch_sub(&grammar->owners, 1) > 1)
        return;
    free(grammar->nodes);
    free(grammar);
}
