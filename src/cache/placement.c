#include "cache/placement.h"

#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    FEW_TOKENS = 8,       // a batch this small costs one pass over the weights
    LARGE_BATCH = 128,    // from here on the tokens outweigh the pass
    SPARE_GAP_MIN = 32,   // between checkpoints that only guard against an edit
    REPLY_INTERVAL = 256, // between checkpoints in a long reply
    // Two prompts often agree for a few tokens past the point where their texts really part ("Wh|at", "Wh|y"). A second
    // checkpoint this far before a fork serves the third prompt that parts sooner.
    FORK_MARGIN = 24,
    FORK_MARGIN_GAP = 128, // and it is taken only when it would spare this many tokens
    // A long system prompt or document most often differs from the next one in its last lines: a date, a question.
    LONG_MESSAGE = 256,
    MESSAGE_TAIL = 48,
};

// Of the 3% that checkpoints may add to a cold prompt, the part for those that only guard against an edit.
static const double SPARE_SHARE = 0.02;

// Nobody notices this much on a whole prompt, nor the second figure on one checkpoint.
static const double UNNOTICED_SECONDS = 0.03;
static const double FREE_SECONDS = 0.002;

// For each kind of company: how long a batch may keep it waiting, and the fewest tokens worth a batch. libllama keeps
// a batch of under 32 tokens on the CPU if the experts are there.
static const struct {
    double seconds;
    int tokens_min;
} BATCH_BOUNDS[] = {[COMPANY_NONE] = {2, 512}, [COMPANY_PRESENT] = {0.25, 32}, [COMPANY_EXPECTED] = {0.05, 16}};

// A busy machine only ever adds time, so an estimate follows a lower sample quickly and a higher one slowly.
static void note(double *estimate, double sample) {
    if (*estimate <= 0)
        *estimate = sample;
    else
        *estimate = sample < *estimate ? (*estimate + sample) / 2 : MIN(sample, *estimate * 1.2);
}

void costs_note_batch(struct costs *costs, int tokens, double seconds) {
    if (tokens <= FEW_TOKENS)
        note(&costs->pass, seconds);
    else if (tokens >= LARGE_BATCH || costs->token <= 0)
        note(&costs->token, seconds / tokens);
    else
        note(&costs->setup, MAX(costs->pass, seconds - tokens * costs->token));
}

void costs_note_copy(struct costs *costs, double seconds) {
    note(&costs->copy, seconds);
}

static double split_seconds(const struct costs *costs) {
    return MAX(costs->pass, costs->setup);
}

int costs_batch_limit(const struct costs *costs, enum company company) {
    int least = BATCH_BOUNDS[company].tokens_min;
    if (costs->token <= 0)
        return company == COMPANY_NONE ? INT_MAX / 2 : LARGE_BATCH;
    // Where a split is dear, short batches would slow the reading more than they help. Idle work can afford that.
    double splits = company == COMPANY_NONE ? 100 : company == COMPANY_PRESENT ? 4 : 1;
    double tokens = MAX(BATCH_BOUNDS[company].seconds, splits * split_seconds(costs)) / costs->token;
    return (int)MAX(least, MIN(tokens, INT_MAX / 2));
}

static int compare_places(const void *left, const void *right) {
    const struct place *a = left;
    const struct place *b = right;
    return a->position != b->position ? a->position - b->position : (int)b->kind - (int)a->kind;
}

static void add_place(struct reading *reading, int position, enum checkpoint_kind kind) {
    if (reading->start < position && position < reading->end)
        reading->places[reading->place_count++] = (struct place){position, kind};
}

// Only in a prompt that is mostly new: a conversation that goes on has its own checkpoints at the end.
static void add_tail(struct reading *reading, int message_start, int message_end) {
    if (2 * reading->start < reading->end && message_end - MAX(message_start, reading->start) >= LONG_MESSAGE)
        add_place(reading, message_end - MESSAGE_TAIL, CHECKPOINT_TURN);
}

struct reading reading_new(const struct mark *marks, int mark_count, int fork, int start, int end) {
    struct reading reading = {.start = start, .end = end, .last_checkpoint = start};
    reading.places = alloc_zeroed(2 * (size_t)mark_count + 3, sizeof *reading.places);
    int message_start = 0;
    for (const struct mark *mark = marks; mark_count && mark < marks + mark_count; mark++) {
        add_place(&reading, mark->position, checkpoint_kind_at(mark->kind));
        if (mark->kind == MARK_PREAMBLE)
            add_tail(&reading, message_start, mark->position);
        message_start = mark->kind == MARK_STABLE ? message_start : mark->position;
    }
    add_tail(&reading, message_start, end);
    add_place(&reading, fork, CHECKPOINT_FORK);
    if (fork - start >= FORK_MARGIN_GAP)
        add_place(&reading, fork - FORK_MARGIN, CHECKPOINT_TURN);
    qsort(reading.places, reading.place_count, sizeof *reading.places, compare_places);
    return reading;
}

void reading_free(struct reading *reading) {
    free(reading->places);
    *reading = (struct reading){0};
}

// Whether a checkpoint that a later request is likely to use spares more than it costs.
static bool pays(const struct costs *costs, double cost, int gap, double chance) {
    return cost <= FREE_SECONDS || chance * gap * costs->token >= cost;
}

// Whether checkpoints of this cost, `gap` tokens apart, stay within the allowance of the whole prompt.
static bool affordable(const struct reading *reading, const struct costs *costs, double cost, int gap) {
    double per_token = MAX(SPARE_SHARE * costs->token, UNNOTICED_SECONDS / (reading->end - reading->start));
    return gap >= SPARE_GAP_MIN && cost <= gap * per_token;
}

static bool worth_a_split(const struct reading *reading, const struct costs *costs, struct place place) {
    double cost = split_seconds(costs) + costs->copy;
    int gap = place.position - reading->last_checkpoint;
    if (place.kind == CHECKPOINT_MESSAGE)
        return affordable(reading, costs, cost, gap);
    // These are what the store keeps and eviction spares, so a checkpoint just before cannot stand in for one. They
    // are judged by all that was read to reach them.
    if (place.kind >= CHECKPOINT_STABLE)
        return pays(costs, cost, place.position - reading->start, place.kind == CHECKPOINT_PREAMBLE ? 0.25 : 1);
    return pays(costs, cost, gap, 0.25);
}

struct batch_end placement_next(const struct reading *reading, const struct costs *costs, int position, int limit) {
    struct batch_end end = {.position = MIN(position + limit, reading->end)};
    if (position < reading->awaited && reading->awaited <= end.position)
        end = (struct batch_end){reading->awaited, true, CHECKPOINT_FORK};
    int boundary = 0; // the last one in the batch
    for (size_t i = 0; i < reading->place_count && reading->places[i].position <= end.position; i++) {
        struct place place = reading->places[i];
        if (place.position <= position)
            continue;
        if (worth_a_split(reading, costs, place))
            return (struct batch_end){place.position, true, place.kind};
        boundary = place.position;
    }
    if (end.checkpoint || end.position == reading->end)
        return end;
    // The batch must end somewhere near here, so a boundary in its last quarter costs next to no extra split.
    bool moves = boundary >= end.position - limit / 4 && boundary > position;
    int at = moves ? boundary : end.position;
    if (affordable(reading, costs, costs->copy, at - reading->last_checkpoint))
        return (struct batch_end){at, true, moves ? CHECKPOINT_MESSAGE : CHECKPOINT_EDGE};
    return end;
}

bool placement_without_split(const struct costs *costs, int gap, bool boundary) {
    if (boundary)
        return gap > 0 && pays(costs, costs->copy, gap, 0.5);
    return gap >= REPLY_INTERVAL && costs->copy <= SPARE_SHARE * gap * costs->pass;
}
