// The tokens say where the prompts part. Only a difference between the requests that lies there can be the cause, so
// one that the template hides is passed over, and if there is none the template made the change itself.
#include "explain/change.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    HEADING_TOKENS = 16, // before a message's text, that name its role
    TURNS_SAMPLED = 8,   // from the first that differs on, for text that is known although its turn has changed
    EXCERPT_TOKENS = 96, // as many as an excerpt has bytes
};

struct hashed_turn {
    uint64_t hash;
    int index;
};

static int compare_hashes(const void *left, const void *right) {
    const struct hashed_turn *a = left, *b = right;
    return a->hash != b->hash ? (a->hash > b->hash) - (a->hash < b->hash) : a->index - b->index;
}

struct comparer comparer_new(const struct visit *visit) {
    size_t count = (size_t)visit->turn_count;
    struct comparer comparer = {visit, alloc_zeroed(count + 1, sizeof *comparer.sorted),
                                alloc_zeroed(count + 1, sizeof *comparer.repeated)};
    for (int i = 0; i < visit->turn_count; i++)
        comparer.sorted[i] = (struct hashed_turn){visit->turns[i].hash, i};
    qsort(comparer.sorted, count, sizeof *comparer.sorted, compare_hashes);
    return comparer;
}

void comparer_free(struct comparer *comparer) {
    free(comparer->sorted);
    free(comparer->repeated);
}

// The first turn from `least` on that has this hash, or -1.
static int find_turn(const struct comparer *comparer, uint64_t hash, int least) {
    struct hashed_turn wanted = {hash, least};
    int low = 0, count = comparer->visit->turn_count;
    for (int high = count; low < high;) {
        int middle = (low + high) / 2;
        if (compare_hashes(&comparer->sorted[middle], &wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && comparer->sorted[low].hash == hash ? comparer->sorted[low].index : -1;
}

// Marks the turns that `old` has too, in the same order. A turn such as "ok" may occur many times in either.
static void mark_repeats(struct comparer *comparer, const struct visit *old) {
    const struct visit *visit = comparer->visit;
    memset(comparer->repeated, 0, (size_t)visit->turn_count);
    for (int i = 0, next = 0; i < old->turn_count; i++) {
        int found = find_turn(comparer, old->turns[i].hash, next);
        if (found < 0)
            continue;
        comparer->repeated[found] = true;
        next = found - next > 1 && old->turns[i].size < NEGLIGIBLE_TOKENS ? next : found + 1;
    }
}

int comparer_overlap(struct comparer *comparer, const struct visit *old, int parted) {
    const struct visit *visit = comparer->visit;
    mark_repeats(comparer, old);
    int overlap = parted;
    for (int i = 0; i < visit->turn_count; i++)
        overlap += comparer->repeated[i] ? MAX(0, visit->turns[i].to - MAX(visit->turns[i].from, parted)) : 0;
    return overlap;
}

// Two visits, and the first turn at which they differ in a way that can show in the prompt.
struct pair {
    const struct visit *old, *new;
    const bool *repeated;
    int parted;
    int index;
    const struct turn *was, *is; // both NULL if one visit's turns end first
    bool similar;
};

static struct likeness turn_likeness(const struct turn *was, const struct turn *is) {
    struct likeness total = {0};
    for (int part = 0; part < PART_COUNT && was->kind == is->kind; part++) {
        struct likeness likeness = likeness_of(was->parts[part], is->parts[part]);
        total.before += likeness.before;
        total.after += likeness.after;
    }
    return total;
}

static struct pair pair_up(const struct comparer *comparer, const struct visit *old, int parted) {
    const struct visit *new = comparer->visit;
    struct pair pair = {.old = old, .new = new, .repeated = comparer->repeated, .parted = parted};
    int count = MIN(old->turn_count, new->turn_count);
    while (pair.index < count &&
           (old->turns[pair.index].hash == new->turns[pair.index].hash || new->turns[pair.index].to <= parted))
        pair.index++;
    if (pair.index == count)
        return pair;
    pair.was = &old->turns[pair.index];
    pair.is = &new->turns[pair.index];
    struct likeness likeness = turn_likeness(pair.was, pair.is);
    size_t shared = likeness.before + likeness.after;
    pair.similar = shared > 0 && 2 * shared >= pair.is->size;
    return pair;
}

static bool has_answer(const struct visit *visit, int turns) {
    for (int i = 0; i < turns; i++)
        if (visit->turns[i].kind == TURN_ASSISTANT)
            return true;
    return false;
}

static bool tools_differ(const struct pair *pair) {
    return pair->old->tool_list_hash != pair->new->tool_list_hash;
}

// A request for a title repeats the user's first message, under other instructions and without the tools.
static bool is_side_request(const struct pair *pair) {
    return pair->is && pair->index == 0 && !pair->similar && tools_differ(pair) &&
           (pair->was->kind == TURN_INSTRUCTION || pair->is->kind == TURN_INSTRUCTION) &&
           !has_answer(pair->new, pair->new->turn_count);
}

// New conversations of one client also start alike, so a common start counts only if it holds an answer.
static bool goes_on(const struct pair *pair) {
    if (pair->index >= pair->old->prompt_turns || !pair->is || has_answer(pair->new, pair->index))
        return true;
    size_t later = 0, repeated = 0;
    for (int i = pair->index + 1; i < pair->old->prompt_turns; i++)
        later += pair->old->turns[i].kind == TURN_INSTRUCTION ? 0 : pair->old->turns[i].size;
    for (int i = pair->index; i < pair->new->turn_count; i++)
        repeated += pair->repeated[i] && pair->new->turns[i].kind != TURN_INSTRUCTION ? pair->new->turns[i].size : 0;
    return repeated > 0 && 2 * repeated >= later;
}

static int preamble_end(const struct visit *visit) {
    int first = 0;
    while (first < visit->turn_count - 1 && visit->turns[first].kind == TURN_INSTRUCTION)
        first++;
    return visit->turns[first].from;
}

// Roughly how many tokens of a turn that is no repeat are known text past the parting.
static int alike_tokens(const struct pair *pair, int index) {
    if (index < pair->index || index >= MIN(pair->index + TURNS_SAMPLED, pair->old->turn_count))
        return 0;
    const struct turn *is = &pair->new->turns[index];
    struct likeness likeness = turn_likeness(&pair->old->turns[index], is);
    size_t alike = likeness.after + (index > pair->index ? likeness.before : 0);
    return alike ? (int)MIN(alike, alike * (size_t)(is->to - is->from) / is->size) : 0;
}

static void measure_known(const struct pair *pair, struct change *change) {
    const struct visit *new = pair->new;
    if (pair->parted >= pair->old->tokens.count)
        return;
    if (new->tool_count &&new->tool_set_hash == pair->old->tool_set_hash)
        change->known = MAX(change->known, preamble_end(new));
    for (int i = 0, fresh = 0; i < new->turn_count; i++) {
        int from = MAX(new->turns[i].from, pair->parted), span = new->turns[i].to - from;
        if (span <= 0)
            continue;
        // Any two conversations may both say "ok".
        bool repeated = pair->repeated[i] && (change->goes_on || new->turns[i].size >= NEGLIGIBLE_TOKENS);
        int alike = repeated ? span : MIN(span, alike_tokens(pair, i));
        if (repeated || alike >= NEGLIGIBLE_TOKENS) {
            change->known = MAX(change->known, from + alike);
            change->fresh = fresh;
        }
        fresh += span - alike;
    }
}

// Another last message is just another question, unless most of it is the same.
static bool is_another_question(const struct pair *pair) {
    return pair->is && !pair->similar && pair->index == pair->old->prompt_turns - 1 &&
           pair->index == pair->new->prompt_turns - 1;
}

// Whether the prompts part within the turn that differs, or in its heading.
static bool parts_in_turn(const struct pair *pair) {
    if (!pair->is)
        return false;
    if (pair->index == pair->old->prompt_turns)
        return pair->parted >= pair->old->prompt_count;
    return pair->parted >= pair->is->from - (pair->was->kind == pair->is->kind ? 1 : HEADING_TOKENS);
}

static void locate(struct change *change, const struct turn *turn, enum turn_part part) {
    change->field = turn->origin.field;
    change->message = turn->origin.index[part];
    change->part = part;
}

static void blame_turn(const struct pair *pair, struct change *change) {
    enum turn_part part = PART_REASONING;
    while (part < PART_COUNT && text_equal(pair->was->parts[part], pair->is->parts[part]))
        part++;
    part = part == PART_COUNT || pair->was->kind != pair->is->kind ? PART_CONTENT : part;
    locate(change, pair->is, part);
    change->difference = difference_find(pair->was->parts[part], pair->is->parts[part]);
    bool reply = pair->index == pair->old->prompt_turns, last = pair->index == pair->old->prompt_turns - 1;
    change->kind = reply                                ? CHANGE_REPLY
                   : pair->is->kind != TURN_INSTRUCTION ? CHANGE_MESSAGE
                   : change->difference.in_number       ? CHANGE_CLOCK
                                                        : CHANGE_INSTRUCTION;
    bool answered = pair->index < pair->new->prompt_turns - 1;
    change->evident = change->goes_on && !reply && (!last || (answered && pair->similar));
}

static void blame_tools(const struct pair *pair, struct change *change) {
    static const struct listed_tool absent = {{"", 0}, {"", 0}};
    const struct listed_tool *was, *is;
    int index = 0;
    do {
        was = index < pair->old->tool_count ? &pair->old->tools[index] : &absent;
        is = index < pair->new->tool_count ? &pair->new->tools[index] : &absent;
    } while (text_equal(was->definition, is->definition) && index++ < pair->new->tool_count);
    change->kind = pair->old->tool_set_hash == pair->new->tool_set_hash ? CHANGE_TOOL_ORDER : CHANGE_TOOLS;
    change->field = "tools";
    change->evident = change->goes_on;
    change->difference = difference_find(was->definition, is->definition);
    snprintf(change->tool, sizeof change->tool, "%s", (is == &absent ? was : is)->name.data);
}

static void append_near(struct buffer *out, const struct vocab *vocab, const struct tokens *tokens, int position) {
    struct buffer raw = {0};
    for (int i = MAX(0, position - EXCERPT_TOKENS); i < MIN(tokens->count, position + EXCERPT_TOKENS); i++)
        buffer_append_text(&raw, image_spell_token(vocab, tokens->ids, i));
    utf8_append_repaired(out, buffer_text(&raw), true);
    buffer_free(&raw);
}

static void blame_template(const struct pair *pair, const struct vocab *vocab, struct change *change) {
    struct buffer was = {0}, is = {0};
    append_near(&was, vocab, &pair->old->tokens, pair->parted);
    append_near(&is, vocab, &pair->new->tokens, pair->parted);
    change->kind = CHANGE_TEMPLATE;
    change->difference = difference_find(buffer_text(&was), buffer_text(&is));
    change->difference.offset = -1; // the difference lies in no text of the client's
    buffer_free(&was);
    buffer_free(&is);
    for (int i = 0; i < pair->new->turn_count; i++) {
        const struct turn *turn = &pair->new->turns[i];
        if (turn->from > pair->parted || pair->parted >= turn->to)
            continue;
        bool reasoned = turn->parts[PART_REASONING].size > 0;
        locate(change, turn, reasoned ? PART_REASONING : PART_CONTENT);
        change->evident = reasoned && pair->repeated[i];
    }
}

struct change comparer_explain(struct comparer *comparer, const struct visit *old, int parted,
                               const struct vocab *vocab) {
    const struct visit *new = comparer->visit;
    struct change change = {.parted = parted, .known = parted, .message = -1};
    if (!old->turn_count || !new->turn_count) {
        change.goes_on = parted >= old->prompt_count;
        return change;
    }
    mark_repeats(comparer, old);
    struct pair pair = pair_up(comparer, old, parted);
    if (is_side_request(&pair))
        return change;
    change.goes_on = goes_on(&pair);
    measure_known(&pair, &change);
    if (parted == MIN(old->tokens.count, new->tokens.count))
        return change;
    bool in_turn = parts_in_turn(&pair) && !(tools_differ(&pair) && pair.is->from > parted);
    if (in_turn && is_another_question(&pair))
        return change;
    if (in_turn)
        blame_turn(&pair, &change);
    else if (tools_differ(&pair))
        blame_tools(&pair, &change);
    else
        blame_template(&pair, vocab, &change);
    return change;
}
