// Turns a regular expression into an automaton: first into steps that may be in several places at once, then into one
// state for each set of places that some text leads to.
#include <stdlib.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "chat/gbnf_pattern.h"

// Repetitions are unrolled. More steps than this could not make an automaton within its limit on states.
enum { STEP_LIMIT = 1 << 16 };

// Step 0 is the end of a match.
struct step {
    const struct pattern *test; // a set or an anchor; NULL for a fork to `next` and `other`
    int next, other;
};

struct numbers {
    int *at; // owned
    size_t count, capacity;
};

struct machine {
    struct step *steps; // owned
    size_t count, capacity;
    int *visited; // owned; `round`, by place: twice a step, plus one if a $ was passed
    int round;
    struct numbers pending, name, cuts;
    long *budget;
};

static const struct code_range every_character = {0, LAST_CODE_POINT};
static const struct pattern anything = {.kind = PATTERN_SET, .ranges = &every_character, .range_count = 1};

static void push(struct numbers *numbers, int number) {
    numbers->at = alloc_grow(numbers->at, &numbers->capacity, numbers->count + 1, sizeof number);
    numbers->at[numbers->count++] = number;
}

static int compare_numbers(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static int add_step(struct machine *machine, const struct pattern *test, int next, int other) {
    machine->steps = alloc_grow(machine->steps, &machine->capacity, machine->count + 1, sizeof *machine->steps);
    machine->steps[machine->count] = (struct step){test, next, other};
    return (int)machine->count++;
}

static bool has_room(const struct machine *machine) {
    return machine->count < STEP_LIMIT && --*machine->budget >= 0;
}

static int add_steps(struct machine *machine, const struct pattern *pattern, int next);

static int add_repeat(struct machine *machine, const struct pattern *body, int least, int most, int next) {
    int first = next;
    if (most == UNBOUNDED) {
        first = add_step(machine, NULL, next, 0);
        int again = add_steps(machine, body, first);
        machine->steps[first].other = again;
    }
    for (int i = least; most != UNBOUNDED && i < most && has_room(machine); i++)
        first = add_step(machine, NULL, next, add_steps(machine, body, first));
    for (int i = 0; i < least && has_room(machine); i++)
        first = add_step(machine, NULL, add_steps(machine, body, first), -1);
    return first;
}

// Returns the first step of `pattern`, which goes on to `next`.
static int add_steps(struct machine *machine, const struct pattern *pattern, int next) {
    if (pattern->kind == PATTERN_REPEAT)
        return add_repeat(machine, pattern->last, pattern->least, pattern->most, next);
    if (pattern->kind != PATTERN_SEQUENCE && pattern->kind != PATTERN_CHOICE)
        return add_step(machine, pattern, next, 0);
    int first = pattern->kind == PATTERN_SEQUENCE ? next : -1;
    for (const struct pattern *part = pattern->last; part && has_room(machine); part = part->previous)
        first = pattern->kind == PATTERN_SEQUENCE ? add_steps(machine, part, first)
                                                  : add_step(machine, NULL, add_steps(machine, part, next), first);
    return first;
}

// What a state's name starts with. The steps that can read a character follow.
enum verdict { REJECTS, ACCEPTS, ACCEPTS_ALL };

// Follows the pending places as far as they go without reading, and names the state.
static struct text settle(struct machine *machine, bool at_start) {
    struct numbers *name = &machine->name;
    enum verdict verdict = REJECTS;
    machine->round++;
    name->count = 0;
    push(name, REJECTS);
    while (machine->pending.count) {
        int place = machine->pending.at[--machine->pending.count];
        if (place < 0 || machine->visited[place] == machine->round)
            continue;
        machine->visited[place] = machine->round;
        *machine->budget -= 2;
        const struct step *step = &machine->steps[place / 2];
        int ended = place % 2;
        if (place / 2 == 0) {
            verdict = MAX(verdict, ended ? ACCEPTS : ACCEPTS_ALL);
        } else if (!step->test) {
            push(&machine->pending, 2 * step->next + ended);
            push(&machine->pending, 2 * step->other + ended);
        } else if (step->test->kind == PATTERN_END || (step->test->kind == PATTERN_START && at_start)) {
            push(&machine->pending, 2 * step->next + (ended || step->test->kind == PATTERN_END));
        } else if (step->test->kind == PATTERN_SET && !ended) {
            push(name, place / 2);
        }
    }
    name->at[0] = (int)verdict;
    name->count = verdict == ACCEPTS_ALL ? 1 : name->count;
    qsort(name->at + 1, name->count - 1, sizeof(int), compare_numbers);
    return (struct text){(const char *)name->at, name->count * sizeof(int)};
}

static bool set_has(const struct pattern *set, uint32_t c) {
    int i = 0;
    while (i < set->range_count && set->ranges[i].high < c)
        i++;
    return i < set->range_count && set->ranges[i].low <= c;
}

static bool visit_places(struct explorer *explorer, struct text name, void *context) {
    struct machine *machine = context;
    const int *steps = (const int *)name.data;
    size_t count = name.size / sizeof(int);
    if (steps[0] == ACCEPTS_ALL)
        explorer_add_edge(explorer, 0, LAST_CODE_POINT, name);
    // Between two neighbouring cuts, all characters lead to the same places.
    struct numbers *cuts = &machine->cuts;
    cuts->count = 0;
    push(cuts, 0);
    for (size_t i = 1; i < count && *machine->budget >= 0; i++) {
        const struct pattern *set = machine->steps[steps[i]].test;
        for (int r = 0; r < set->range_count; r++) {
            push(cuts, (int)set->ranges[r].low);
            push(cuts, (int)set->ranges[r].high + 1);
        }
        *machine->budget -= 8L * set->range_count;
    }
    qsort(cuts->at, cuts->count, sizeof(int), compare_numbers);
    for (size_t cut = 1; cut < cuts->count && *machine->budget >= 0; cut++) {
        uint32_t low = (uint32_t)cuts->at[cut - 1];
        if (low == (uint32_t)cuts->at[cut])
            continue;
        for (size_t i = 1; i < count; i++)
            if (set_has(machine->steps[steps[i]].test, low))
                push(&machine->pending, 2 * machine->steps[steps[i]].next);
        *machine->budget -= (long)(count + cuts->count / 8);
        if (machine->pending.count)
            explorer_add_edge(explorer, low, (uint32_t)cuts->at[cut] - 1, settle(machine, false));
    }
    return steps[0] != REJECTS;
}

static bool is_anchored(const struct pattern *pattern) {
    const struct pattern *part = pattern->last;
    if (pattern->kind == PATTERN_CHOICE) {
        while (part && is_anchored(part))
            part = part->previous;
        return !part;
    }
    while (part && part->previous)
        part = part->previous;
    return pattern->kind == PATTERN_SEQUENCE ? part && is_anchored(part) : pattern->kind == PATTERN_START;
}

static struct automaton determinize(const struct pattern *pattern, long *budget) {
    struct machine machine = {.budget = budget};
    int first = add_steps(&machine, pattern, add_step(&machine, NULL, 0, 0));
    if (!is_anchored(pattern))
        first = add_repeat(&machine, &anything, 0, UNBOUNDED, first);
    struct automaton automaton = {.too_large = true};
    if (has_room(&machine)) {
        machine.visited = alloc_zeroed(2 * machine.count, sizeof(int));
        push(&machine.pending, 2 * first);
        automaton = automaton_explore(settle(&machine, true), visit_places, &machine, budget);
    }
    free(machine.steps);
    free(machine.visited);
    free(machine.pending.at);
    free(machine.name.at);
    free(machine.cuts.at);
    return automaton;
}

// The maximum in ^[...]{least,most}$ is a length, which needs no states.
static void lift_length(struct pattern *choice, int *longest) {
    struct pattern *end = choice->last->previous ? NULL : choice->last->last;
    struct pattern *repeat = end && end->kind == PATTERN_END ? end->previous : NULL;
    if (!repeat || repeat->kind != PATTERN_REPEAT || repeat->last->kind != PATTERN_SET || !repeat->previous ||
        repeat->previous->kind != PATTERN_START)
        return;
    *longest = MIN(*longest, repeat->most);
    repeat->most = UNBOUNDED;
}

bool automaton_from_pattern(struct automaton *automaton, struct text pattern, int *longest, long *budget,
                            struct error *error) {
    struct arena arena = {0};
    struct pattern *lookaheads = NULL;
    *budget -= 8 * (long)pattern.size;
    struct pattern *tree = pattern_parse(pattern, &lookaheads, &arena, error);
    if (tree && longest)
        lift_length(tree, longest);
    *automaton = tree ? determinize(tree, budget) : (struct automaton){0};
    for (; tree && lookaheads; lookaheads = lookaheads->previous)
        (lookaheads->negative ? automaton_subtract : automaton_intersect)(automaton, determinize(lookaheads, budget),
                                                                          budget);
    arena_free(&arena);
    if (!automaton->too_large)
        return tree != NULL;
    automaton_free(automaton);
    return fail(error, ERROR_INVALID, "it is too complex");
}
