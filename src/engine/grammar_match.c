// An Earley parser whose item sets are interned and whose steps are cached, so that it runs as an automaton built on
// demand: checking a token costs one table look-up for each byte. Ambiguity and left recursion cost polynomial time.
//
// An item names its origin by the number of an interned set, which is always lower than the number of its own set.
// Work and memory are bounded. Past a bound a step counts as forbidden, so no output ever leaves the grammar.
#include <stdlib.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "engine/grammar.h"

enum {
    ITEM_LIMIT = 1 << 16,     // in one set: an enum of 20,000 values fits
    WORK_LIMIT = 1 << 21,     // items visited for one token: tens of milliseconds, and 100 times what JSON needs
    TIDY_BYTES = 8 << 20,     // sets that the text so far does not need are dropped once they fill this
    MEMORY_LIMIT = 128 << 20, // for those that it does need
};

enum { DEAD = 0, UNKNOWN = -1 };              // in place of a state
enum { ORIGIN_HERE = -1, ORIGIN_START = -2 }; // in place of an origin

struct item {
    int node;
    int count;  // of OP_REPEAT trips or OP_STEPs
    int origin; // the state that holds the calls waiting for this rule
    int rule;   // the node that they called
};

// The key of a state: the items at an OP_CALL, then those at an OP_BYTE, each sorted.
struct set {
    int calls, total;
    int complete;
    struct item items[];
};

struct items {
    struct item *at; // owned
    size_t count, capacity;
};

struct matcher {
    struct grammar *grammar; // one share is owned
    struct intern states;
    int *steps; // owned; for each state, the next one by byte class: first for text, then for control tokens
    size_t step_capacity;
    size_t width;
    int state;
    long work;
    size_t tidy_at;

    // Scratch for building one set. A mark counts if it equals `round`.
    struct items found, calls, reads;
    struct seen {
        uint32_t round;
        uint32_t index; // into `found`
    } * seen;           // owned; a hash table
    size_t seen_count;
    uint32_t *matched_empty; // owned; marks by node, for rules that matched nothing here
    uint32_t round;
    struct buffer key;
};

static const struct set *set_of(const struct intern *states, int state) {
    return (const struct set *)states->keys[state].data;
}

static void push(struct items *items, struct item item) {
    if (items->count == items->capacity)
        items->at = alloc_grow(items->at, &items->capacity, items->count + 1, sizeof item);
    items->at[items->count++] = item;
}

static struct seen *seen_slot(const struct matcher *matcher, struct item item) {
    const uint64_t spread = 0x9E3779B97F4A7C15U;
    uint64_t hash = ((uint64_t)item.node << 32 | (uint32_t)item.count) * spread;
    hash = (hash ^ hash >> 32 ^ ((uint64_t)item.rule << 32 | (uint32_t)item.origin)) * spread;
    for (size_t at = hash >> 40;; at++) {
        struct seen *slot = &matcher->seen[at & (matcher->seen_count - 1)];
        if (slot->round != matcher->round || memcmp(&matcher->found.at[slot->index], &item, sizeof item) == 0)
            return slot;
    }
}

// Adds `item`, moved to `node`, unless the set has it.
static void add(struct matcher *matcher, struct item item, int node) {
    item.node = node;
    matcher->work++;
    if (2 * matcher->found.count >= matcher->seen_count) {
        free(matcher->seen);
        matcher->seen_count = MAX(4 * matcher->seen_count, 256);
        matcher->seen = alloc_zeroed(matcher->seen_count, sizeof *matcher->seen);
        for (uint32_t i = 0; i < matcher->found.count; i++)
            *seen_slot(matcher, matcher->found.at[i]) = (struct seen){matcher->round, i};
    }
    struct seen *slot = seen_slot(matcher, item);
    if (slot->round == matcher->round)
        return;
    *slot = (struct seen){matcher->round, (uint32_t)matcher->found.count};
    push(&matcher->found, item);
}

// An item of `state`, as a later set must hold it.
static struct item carried(struct item item, int state) {
    item.origin = item.origin == ORIGIN_HERE ? state : item.origin;
    return item;
}

static void call_rule(struct matcher *matcher, struct item item, const struct grammar_node *node) {
    const struct grammar_node *nodes = matcher->grammar->nodes;
    if (nodes[node->next].op == OP_RETURN) {
        // A call in last place is a jump, so right recursion keeps no stack and carries its steps along.
        item.count = nodes[node->other].op == OP_REPEAT ? 0 : item.count;
        add(matcher, item, node->other);
        return;
    }
    push(&matcher->calls, item);
    add(matcher, (struct item){.origin = ORIGIN_HERE, .rule = node->other}, node->other);
    if (matcher->matched_empty[node->other] == matcher->round)
        add(matcher, item, node->next);
}

static void end_rule(struct matcher *matcher, struct item item) {
    const struct item *calls = matcher->calls.at;
    size_t count = matcher->calls.count;
    if (item.origin == ORIGIN_HERE) {
        matcher->matched_empty[item.rule] = matcher->round;
    } else {
        calls = set_of(&matcher->states, item.origin)->items;
        count = (size_t)set_of(&matcher->states, item.origin)->calls;
    }
    matcher->work += (long)count;
    for (size_t i = 0; i < count; i++) {
        const struct grammar_node *call = &matcher->grammar->nodes[calls[i].node];
        if (call->other == item.rule)
            add(matcher, carried(calls[i], item.origin), call->next);
    }
}

static void repeat(struct matcher *matcher, struct item item, const struct grammar_node *node) {
    if (item.count >= node->low)
        add(matcher, (struct item){.origin = item.origin, .rule = item.rule}, node->next);
    if (item.count >= node->high)
        return;
    // With no maximum, counts past the minimum are alike, and the automaton stays finite.
    item.count += node->high != REPEAT_FOREVER || item.count < node->low;
    add(matcher, item, node->other);
}

// Adds what follows from `item` without reading. Returns whether it ends the whole grammar.
static bool expand(struct matcher *matcher, struct item item) {
    const struct grammar_node *node = &matcher->grammar->nodes[item.node];
    switch (node->op) {
    case OP_FORK:
        add(matcher, item, node->other);
        __attribute__((fallthrough));
    case OP_PASS:
        add(matcher, item, node->next);
        break;
    case OP_BYTE:
        push(&matcher->reads, item);
        break;
    case OP_CALL:
        call_rule(matcher, item, node);
        break;
    case OP_RETURN:
        if (item.origin == ORIGIN_START)
            return true;
        end_rule(matcher, item);
        break;
    case OP_REPEAT:
        repeat(matcher, item, node);
        break;
    case OP_STEP:
        if (item.count++ < node->high)
            add(matcher, item, node->next);
        break;
    default:
        break;
    }
    return false;
}

static int compare_items(const void *a, const void *b) {
    return memcmp(a, b, sizeof(struct item));
}

static void append_sorted(struct buffer *key, struct items *items) {
    if (!items->count)
        return;
    qsort(items->at, items->count, sizeof *items->at, compare_items);
    buffer_append(key, items->at, items->count * sizeof *items->at);
}

static int intern_key(struct matcher *matcher) {
    int known = matcher->states.count;
    int state = intern_add(&matcher->states, buffer_text(&matcher->key));
    if (state == known) {
        size_t from = (size_t)state * matcher->width;
        matcher->steps = alloc_grow(matcher->steps, &matcher->step_capacity, from + matcher->width, sizeof(int));
        memset(matcher->steps + from, UNKNOWN, matcher->width * sizeof(int));
    }
    return state;
}

static void begin_set(struct matcher *matcher) {
    matcher->round++;
    matcher->found.count = matcher->calls.count = matcher->reads.count = 0;
}

// The state that the items added since begin_set lead to, or UNKNOWN if this token's work has run out.
static int finish_set(struct matcher *matcher) {
    bool complete = false;
    for (size_t i = 0; i < matcher->found.count; i++) {
        if (matcher->found.count > ITEM_LIMIT)
            return DEAD;
        if (matcher->work > WORK_LIMIT)
            return UNKNOWN;
        complete |= expand(matcher, matcher->found.at[i]);
    }
    if (!matcher->reads.count)
        matcher->calls.count = 0;
    struct set head = {(int)matcher->calls.count, (int)(matcher->calls.count + matcher->reads.count), complete};
    buffer_truncate(&matcher->key, 0);
    buffer_append(&matcher->key, &head, sizeof head);
    append_sorted(&matcher->key, &matcher->calls);
    append_sorted(&matcher->key, &matcher->reads);
    return intern_key(matcher);
}

static size_t memory_used(const struct matcher *matcher) {
    return matcher->states.arena.bytes + (size_t)matcher->states.count * matcher->width * sizeof(int);
}

static int compute_step(struct matcher *matcher, int state, uint8_t byte, bool control) {
    if (matcher->work > WORK_LIMIT || memory_used(matcher) > MEMORY_LIMIT)
        return UNKNOWN;
    const struct set *set = set_of(&matcher->states, state);
    begin_set(matcher);
    matcher->work += (set->total - set->calls) / 8; // a comparison costs far less than a new item
    for (int i = set->calls; i < set->total; i++) {
        const struct grammar_node *node = &matcher->grammar->nodes[set->items[i].node];
        if (byte >= node->low && byte <= node->high && (node->literal || !control))
            add(matcher, carried(set->items[i], state), node->next);
    }
    return matcher->found.count ? finish_set(matcher) : DEAD;
}

static int walk(struct matcher *matcher, struct text text, bool control) {
    const uint8_t *byte_class = matcher->grammar->byte_class;
    size_t column = control ? matcher->width / 2 : 0;
    int state = matcher->state;
    for (size_t i = 0; i < text.size && state > DEAD; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        size_t cell = (size_t)state * matcher->width + column + byte_class[byte];
        if (matcher->steps[cell] == UNKNOWN) {
            int next = compute_step(matcher, state, byte, control);
            matcher->steps[cell] = next;
        }
        state = matcher->steps[cell];
    }
    return MAX(state, DEAD);
}

// Keeps only the current state and those that its items come from, in their order.
static void tidy(struct matcher *matcher) {
    struct intern old = matcher->states;
    matcher->states = (struct intern){0};
    int *renamed = alloc_zeroed((size_t)old.count, sizeof(int)); // at first, whether the state is needed
    renamed[DEAD] = renamed[matcher->state] = true;
    for (int state = matcher->state; state > DEAD; state--)
        for (int i = 0; renamed[state] && i < set_of(&old, state)->total; i++)
            renamed[MAX(set_of(&old, state)->items[i].origin, DEAD)] = true;
    for (int state = DEAD; state <= matcher->state; state++) {
        if (!renamed[state])
            continue;
        buffer_truncate(&matcher->key, 0);
        buffer_append_text(&matcher->key, old.keys[state]);
        struct set *set = (struct set *)matcher->key.data;
        for (int i = 0; i < set->total; i++)
            if (set->items[i].origin > DEAD)
                set->items[i].origin = renamed[set->items[i].origin];
        renamed[state] = intern_key(matcher);
    }
    matcher->state = renamed[matcher->state];
    matcher->tidy_at = 2 * memory_used(matcher) + TIDY_BYTES;
    free(renamed);
    intern_free(&old);
}

static bool move_to(struct matcher *matcher, int state) {
    matcher->work = 0;
    if (state == DEAD)
        return false;
    matcher->state = state;
    if (memory_used(matcher) > matcher->tidy_at)
        tidy(matcher);
    return true;
}

struct matcher *matcher_new(const struct grammar *grammar) {
    struct matcher *matcher = alloc_zeroed(1, sizeof *matcher);
    matcher->grammar = grammar_retain(grammar);
    matcher->width = 2 * (size_t)grammar->class_count;
    matcher->tidy_at = TIDY_BYTES;
    matcher->matched_empty = alloc_zeroed((size_t)grammar->count, sizeof *matcher->matched_empty);
    begin_set(matcher);
    finish_set(matcher); // the empty set comes first, as DEAD
    add(matcher, (struct item){.origin = ORIGIN_START}, grammar->root);
    int start = finish_set(matcher);
    move_to(matcher, MAX(start, DEAD));
    return matcher;
}

void matcher_free(struct matcher *matcher) {
    if (!matcher)
        return;
    grammar_free(matcher->grammar);
    intern_free(&matcher->states);
    free(matcher->steps);
    free(matcher->found.at);
    free(matcher->calls.at);
    free(matcher->reads.at);
    free(matcher->seen);
    free(matcher->matched_empty);
    buffer_free(&matcher->key);
    free(matcher);
}

bool matcher_complete(const struct matcher *matcher) {
    return set_of(&matcher->states, matcher->state)->complete;
}

static int after_token(struct matcher *matcher, token_id id) {
    const struct vocab *vocab = matcher->grammar->vocab;
    struct text piece = vocab_piece(vocab, id);
    if (!vocab_ends_generation(vocab, id))
        return piece.size ? walk(matcher, piece, vocab_is_control(vocab, id)) : DEAD;
    // An end token follows a whole match, or is itself the literal that completes one.
    int state = matcher_complete(matcher) ? matcher->state : walk(matcher, piece, true);
    return set_of(&matcher->states, state)->complete ? state : DEAD;
}

bool matcher_allows(struct matcher *matcher, token_id id) {
    return after_token(matcher, id) != DEAD;
}

bool matcher_accept_token(struct matcher *matcher, token_id id) {
    return move_to(matcher, after_token(matcher, id));
}

bool matcher_accept_text(struct matcher *matcher, struct text text) {
    return move_to(matcher, walk(matcher, text, false));
}
