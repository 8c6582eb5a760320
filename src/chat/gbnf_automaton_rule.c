// Writes an automaton as GBNF, one rule for each state that can still accept. A maximum length is kept by the matcher's
// step counter (@N), so it adds no rules. NUL is never written: few programs can take it in a string.
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/gbnf_automaton.h"

struct writer {
    struct gbnf *gbnf;
    const struct automaton *automaton;
    char quote;
    int longest;
    int *distances;     // owned; characters from each state to acceptance, or UNBOUNDED
    const char **names; // owned; of the rule for each state
};

static bool needs_escape(uint32_t c, char quote) {
    return quote != NO_QUOTE && (c < ' ' || c == '\\' || c == (uint32_t)quote);
}

void append_quoted_character(struct buffer *out, uint32_t c, char quote) {
    static const char named[] = "\b\f\n\r\t";
    const char *name = c && c < ' ' ? strchr(named, (int)c) : NULL;
    if (!needs_escape(c, quote))
        utf8_append(out, c);
    else if (name || c >= ' ')
        buffer_printf(out, "\\%c", name ? "bfnrt"[name - named] : (char)c);
    else
        buffer_printf(out, "\\u%04x", c);
}

static bool is_writable(struct edge edge) {
    return edge.high > 0 && !(edge.low >= 0xD800 && edge.high <= 0xDFFF);
}

// A search back from the accepting states.
static int *measure_distances(const struct automaton *automaton) {
    int *distances = alloc_zeroed((size_t)automaton->count, sizeof(int));
    int *queue = alloc_zeroed((size_t)automaton->count, sizeof(int));
    int *first_arrival = alloc_zeroed((size_t)automaton->count, sizeof(int));
    struct arrival {
        int from, next;
    } *arrivals = alloc_zeroed((size_t)automaton->edge_count + 1, sizeof *arrivals); // lists that end in 0
    int queued = 0;
    for (int i = 0; i < automaton->count; i++) {
        const struct automaton_state *state = &automaton->states[i];
        distances[i] = state->accepts ? 0 : UNBOUNDED;
        if (state->accepts)
            queue[queued++] = i;
        for (int e = state->first_edge; e < state->first_edge + state->edge_count; e++) {
            if (!is_writable(automaton->edges[e]))
                continue;
            arrivals[e + 1] = (struct arrival){i, first_arrival[automaton->edges[e].to]};
            first_arrival[automaton->edges[e].to] = e + 1;
        }
    }
    for (int done = 0; done < queued; done++) {
        for (int e = first_arrival[queue[done]]; e; e = arrivals[e].next) {
            if (distances[arrivals[e].from] != UNBOUNDED)
                continue;
            distances[arrivals[e].from] = distances[queue[done]] + 1;
            queue[queued++] = arrivals[e].from;
        }
    }
    free(queue);
    free(first_arrival);
    free(arrivals);
    return distances;
}

static void append_class_member(struct buffer *out, uint32_t c) {
    if (c >= ' ' && c <= '~' && !strchr("\\[]^-", (int)c))
        buffer_append_byte(out, (char)c);
    else
        buffer_printf(out, c <= 0xFF ? "\\x%02X" : "\\U%08X", c);
}

static void append_range(struct buffer *out, uint32_t low, uint32_t high) {
    if (low > high)
        return;
    append_class_member(out, low);
    if (high > low) {
        buffer_append_byte(out, '-');
        append_class_member(out, high);
    }
}

// An expression for one character of these edges.
static const char *character_rule(const struct writer *writer, const struct edge *edges, int count) {
    struct buffer class = {0};
    struct buffer escapes = {0};
    struct buffer escape = {0};
    buffer_append_byte(&class, '[');
    for (int i = 0; i < count; i++) {
        uint32_t low = MAX(edges[i].low, 1);
        for (uint32_t c = low; c <= MIN(edges[i].high, '\\'); c++) {
            if (!needs_escape(c, writer->quote))
                continue;
            append_range(&class, low, c - 1);
            low = c + 1;
            buffer_truncate(&escape, 0);
            append_quoted_character(&escape, c, writer->quote);
            buffer_printf(&escapes, " | \"\\\\%s%s\"", c == '"' || c == '\\' ? "\\" : "", escape.data + 1);
        }
        append_range(&class, low, edges[i].high);
    }
    const char *rule = escapes.size ? gbnf_rule(writer->gbnf, "%s]%s", class.data, escapes.data)
                                    : gbnf_format(writer->gbnf, "%s]", class.data);
    buffer_free(&class);
    buffer_free(&escapes);
    buffer_free(&escape);
    return rule;
}

static int compare_edges(const void *left, const void *right) {
    const struct edge *a = left;
    const struct edge *b = right;
    return a->to != b->to ? a->to - b->to : (int)a->low - (int)b->low;
}

static void write_state(const struct writer *writer, int index) {
    const struct automaton_state *state = &writer->automaton->states[index];
    struct edge *edges = alloc_zeroed((size_t)state->edge_count, sizeof *edges);
    for (int i = 0; i < state->edge_count; i++)
        edges[i] = writer->automaton->edges[state->first_edge + i];
    qsort(edges, (size_t)state->edge_count, sizeof *edges, compare_edges);
    struct buffer body = {0};
    buffer_append_string(&body, state->accepts ? "\"\"" : "");
    for (int from = 0, to = 0; from < state->edge_count; from = to) {
        int target = edges[from].to;
        while (to < state->edge_count && edges[to].to == target)
            to++;
        if (!writer->names[target])
            continue;
        buffer_append_string(&body, body.size ? " | " : "");
        if (writer->longest != UNBOUNDED)
            buffer_printf(&body, "@%d ", writer->longest - writer->distances[target]);
        buffer_printf(&body, "%s %s", character_rule(writer, edges + from, to - from), writer->names[target]);
    }
    gbnf_define(writer->gbnf, writer->names[index], "%s", body.data);
    buffer_free(&body);
    free(edges);
}

static const char *write_states(struct writer *writer) {
    int count = writer->automaton->count;
    writer->distances = measure_distances(writer->automaton);
    writer->names = alloc_zeroed((size_t)count, sizeof *writer->names);
    for (int i = 0; i < count; i++)
        if (writer->distances[i] != UNBOUNDED && writer->distances[i] <= writer->longest)
            writer->names[i] = gbnf_declare(writer->gbnf);
    const char *start = writer->names[0];
    for (int i = 0; start && i < count; i++)
        if (writer->names[i])
            write_state(writer, i);
    free(writer->distances);
    free(writer->names);
    return start;
}

const char *automaton_rule(struct gbnf *gbnf, const struct automaton *automaton, char quote, int longest) {
    struct buffer key = {0};
    buffer_printf(&key, "automaton %d %d %d ", quote, longest, automaton->count);
    buffer_append(&key, automaton->states, (size_t)automaton->count * sizeof *automaton->states);
    if (automaton->edge_count)
        buffer_append(&key, automaton->edges, (size_t)automaton->edge_count * sizeof *automaton->edges);
    const char **rule = gbnf_memo(gbnf, buffer_text(&key));
    buffer_free(&key);
    if (!*rule)
        *rule =
            write_states(&(struct writer){.gbnf = gbnf, .automaton = automaton, .quote = quote, .longest = longest});
    return *rule;
}
