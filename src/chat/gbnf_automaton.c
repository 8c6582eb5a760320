#include "chat/gbnf_automaton.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    STATE_LIMIT = 16384, // each state becomes a rule; a date and time takes about a hundred
    EDGE_COST = 4,       // in units of the budget
};

void explorer_add_edge(struct explorer *explorer, uint32_t low, uint32_t high, struct text to) {
    struct automaton *automaton = &explorer->automaton;
    struct automaton_state *state = &automaton->states[automaton->count - 1];
    struct edge edge = {low, high, intern_add(&explorer->names, to)};
    *explorer->budget -= EDGE_COST + (long)to.size / 4;
    struct edge *last = state->edge_count ? &automaton->edges[automaton->edge_count - 1] : NULL;
    if (last && last->to == edge.to && last->high + 1 == low) {
        last->high = high;
        return;
    }
    automaton->edges =
        alloc_grow(automaton->edges, &automaton->edge_capacity, (size_t)automaton->edge_count + 1, sizeof edge);
    automaton->edges[automaton->edge_count++] = edge;
    state->edge_count++;
}

struct automaton automaton_explore(struct text start, visit_state *visit, void *context, long *budget) {
    struct explorer explorer = {.budget = budget};
    struct automaton *automaton = &explorer.automaton;
    intern_add(&explorer.names, start);
    for (int i = 0; i < explorer.names.count && !automaton->too_large; i++) {
        automaton->states =
            alloc_grow(automaton->states, &automaton->capacity, (size_t)i + 1, sizeof *automaton->states);
        automaton->states[automaton->count++] = (struct automaton_state){.first_edge = automaton->edge_count};
        automaton->states[i].accepts = visit(&explorer, explorer.names.keys[i], context);
        automaton->too_large = explorer.names.count > STATE_LIMIT || *budget < 0;
    }
    intern_free(&explorer.names);
    return *automaton;
}

void automaton_free(struct automaton *automaton) {
    free(automaton->states);
    free(automaton->edges);
    *automaton = (struct automaton){0};
}

static bool visit_length(struct explorer *explorer, struct text name, void *context) {
    (void)context;
    int missing = *(const int *)name.data;
    int next = MAX(missing - 1, 0);
    explorer_add_edge(explorer, 0, LAST_CODE_POINT, BYTES_OF(next));
    return missing == 0;
}

struct automaton automaton_at_least(int length, long *budget) {
    if (length > STATE_LIMIT)
        return (struct automaton){.too_large = true};
    return automaton_explore(BYTES_OF(length), visit_length, NULL, budget);
}

// Reads the character at `*at` and moves past it. A stray byte stands for itself.
static uint32_t next_character(struct text text, size_t *at) {
    uint32_t c = 0;
    int size = utf8_decode(text_slice(text, *at, text.size), &c);
    c = size > 0 ? c : (uint8_t)text.data[*at];
    *at += (size_t)MAX(size, 1);
    return c;
}

// A state is named by the longest start of the delimiter that the text ends in.
static bool visit_partial_delimiter(struct explorer *explorer, struct text name, void *context) {
    struct text delimiter = *(const struct text *)context;
    struct buffer seen = {0};
    for (uint32_t low = 0; low <= LAST_CODE_POINT;) {
        uint32_t nearest = LAST_CODE_POINT + 1;
        for (size_t at = 0; at < delimiter.size;) {
            uint32_t c = next_character(delimiter, &at);
            nearest = c >= low ? MIN(nearest, c) : nearest;
        }
        if (nearest > low) {
            explorer_add_edge(explorer, low, nearest - 1, TEXT(""));
            low = nearest;
            continue;
        }
        buffer_truncate(&seen, 0);
        buffer_append_text(&seen, name);
        utf8_append(&seen, low);
        struct text tail = buffer_text(&seen);
        while (!text_starts_with(delimiter, tail))
            tail = text_slice(tail, 1, tail.size);
        if (tail.size < delimiter.size)
            explorer_add_edge(explorer, low, low, tail);
        low++;
    }
    buffer_free(&seen);
    return true;
}

struct automaton automaton_without(struct text delimiter) {
    long budget = INT32_MAX; // delimiters are our own, and short
    return automaton_explore(TEXT(""), visit_partial_delimiter, &delimiter, &budget);
}

// Sorted words that share their first `depth` bytes.
struct word_span {
    size_t from, to, depth;
};

static bool visit_words(struct explorer *explorer, struct text name, void *context) {
    const struct text *words = context;
    struct word_span span = *(const struct word_span *)name.data;
    bool accepts = span.from < span.to && words[span.from].size == span.depth;
    for (struct word_span next = {.to = span.from + accepts}; next.to < span.to;) {
        next = (struct word_span){next.to, next.to, span.depth};
        uint32_t c = next_character(words[next.from], &next.depth);
        while (next.to < span.to && text_starts_with(words[next.to], text_slice(words[next.from], 0, next.depth)))
            next.to++;
        explorer_add_edge(explorer, c, c, BYTES_OF(next));
    }
    return accepts;
}

static int compare_words(const void *left, const void *right) {
    const struct text *a = left;
    const struct text *b = right;
    int order = memcmp(a->data, b->data, MIN(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

struct automaton automaton_words(const struct intern *words, long *budget) {
    struct word_span all = {0, (size_t)words->count, 0};
    struct text *sorted = alloc_copy(words->keys, all.to * sizeof *sorted);
    qsort(sorted, all.to, sizeof *sorted, compare_words);
    struct automaton automaton = automaton_explore(BYTES_OF(all), visit_words, sorted, budget);
    free(sorted);
    return automaton;
}

// The first edge of `state` that ends at or after `c`, or NULL.
static const struct edge *edge_from(const struct automaton *automaton, int state, uint32_t c) {
    int low = automaton->states[state].first_edge;
    int end = low + automaton->states[state].edge_count;
    for (int high = end; low < high;) {
        int middle = (low + high) / 2;
        if (automaton->edges[middle].high < c)
            low = middle + 1;
        else
            high = middle;
    }
    return low < end ? &automaton->edges[low] : NULL;
}

struct product {
    const struct automaton *left, *right;
    bool subtract;
};

// A state is a pair of states. The second is -1 once the right automaton has given up.
static bool visit_pair(struct explorer *explorer, struct text name, void *context) {
    const struct product *product = context;
    const int *pair = (const int *)name.data;
    const struct automaton_state *left = &product->left->states[pair[0]];
    for (int i = 0; i < left->edge_count; i++) {
        struct edge edge = product->left->edges[left->first_edge + i];
        for (uint32_t low = edge.low, high; low <= edge.high; low = high + 1) {
            const struct edge *other = pair[1] < 0 ? NULL : edge_from(product->right, pair[1], low);
            bool shared = other && other->low <= low;
            high = other ? MIN(edge.high, shared ? other->high : other->low - 1) : edge.high;
            int next[2] = {edge.to, shared ? other->to : -1};
            --*explorer->budget;
            if (shared || product->subtract)
                explorer_add_edge(explorer, low, high, BYTES_OF(next));
        }
    }
    return left->accepts && product->subtract != (pair[1] >= 0 && product->right->states[pair[1]].accepts);
}

static void combine(struct automaton *automaton, struct automaton other, bool subtract, long *budget) {
    struct product product = {automaton, &other, subtract};
    struct automaton result = {.too_large = true};
    int start[2] = {0, 0};
    if (!automaton->too_large && !other.too_large)
        result = automaton_explore(BYTES_OF(start), visit_pair, &product, budget);
    automaton_free(automaton);
    automaton_free(&other);
    *automaton = result;
}

void automaton_intersect(struct automaton *automaton, struct automaton other, long *budget) {
    combine(automaton, other, false, budget);
}

void automaton_subtract(struct automaton *automaton, struct automaton other, long *budget) {
    combine(automaton, other, true, budget);
}

bool automaton_accepts(const struct automaton *automaton, struct text text) {
    int state = 0;
    for (size_t at = 0; at < text.size;) {
        uint32_t c = next_character(text, &at);
        const struct edge *edge = edge_from(automaton, state, c);
        if (!edge || edge->low > c)
            return false;
        state = edge->to;
    }
    return automaton->states[state].accepts;
}
