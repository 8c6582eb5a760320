// Gives each reply's next span a draft, and checks the draft once the span has been read.
//
// Checking is sampling as usual: the listener gets one row of logits after another, for as long as it chooses the
// token that was drafted. So a draft changes only how many tokens one call yields.
#include "base/clock.h"
#include "base/memory.h"
#include "cache/suffix.h"
#include "scheduler/internal.h"

// The most tokens that could follow the slot's unread ones in its span.
static int room_for_draft(struct scheduler *scheduler, const struct slot *slot, int promised) {
    const struct engine_shape *shape = scheduler->shape;
    int room = engine_room(scheduler->engine, slot->id, slot->id, slot->tokens.count);
    room -= engine_pools_cells(shape) ? promised : task_unread(slot);
    return MIN(MIN(room, shape->context - 2 - slot->task->tokens.count),
               MIN(shape->draft_limits.call_tokens, shape->call_tokens) - task_unread(slot));
}

static struct draft_choice choose(const struct scheduler *scheduler, const struct draft_offer *offer) {
    if (scheduler->shape->draft_limits.fixed)
        return (struct draft_choice){offer->count, offer->count > 0};
    return draft_choose_length(&scheduler->draft_costs, offer);
}

static int propose(struct scheduler *scheduler, struct slot *slot, int most, token_id *draft) {
    double start = clock_now();
    int count = engine_propose(scheduler->engine, slot->id, &slot->task->tokens, most, draft);
    if (count)
        draft_note_steps(&scheduler->draft_costs, count, clock_now() - start);
    return count < MIN(most, scheduler->shape->draft_limits.shortest) ? 0 : count;
}

// Writes the better draft of the two sources, and returns its length.
static int find_draft(struct scheduler *scheduler, struct slot *slot, int replies, int room, token_id *draft) {
    const struct draft_limits *limits = &scheduler->shape->draft_limits;
    struct task *task = slot->task;
    float chances[DRAFT_TOKENS_MAX];
    struct draft_offer offer = {
        .chances = chances,
        .unread = task_unread(slot),
        .replies = replies,
        .mixes_lengths = scheduler->shape->mixes_lengths,
        .unmarked_tokens = limits->unmarked_tokens,
    };
    if (limits->suffix_tokens) {
        if (!task->suffix)
            task->suffix = suffix_new(task->job->use_cache ? scheduler->cache : NULL, task_key(task));
        offer.count = suffix_draft(task->suffix, &task->tokens, MIN(room, limits->suffix_tokens), draft, chances);
        offer.count = cells_next(draft, 0, offer.count);
    }
    struct draft_choice suffix = choose(scheduler, &offer);
    offer.from_model = true;
    offer.count = MIN(room, limits->model_tokens);
    for (int i = 0; i < offer.count; i++)
        chances[i] = draft_model_chance(&scheduler->draft_costs);
    struct draft_choice model = choose(scheduler, &offer);
    task->round.from_model = model.gain > suffix.gain;
    return task->round.from_model ? propose(scheduler, slot, model.count, draft) : suffix.count;
}

static void plan_span(struct scheduler *scheduler, struct slot *slot, int replies, int *promised) {
    struct task *task = slot->task;
    struct round *round = &task->round;
    bool pauses = task->checkpoint_at > slot->tokens.count;
    round->due = true;
    round->drafted = round->span.count = 0;
    tokens_append(&round->span, task->tokens.ids + slot->tokens.count,
                  (pauses ? task->checkpoint_at : task->tokens.count) - slot->tokens.count);
    int room = scheduler->shape->drafts && !pauses ? room_for_draft(scheduler, slot, *promised) : 0;
    if (room <= 0)
        return;
    token_id draft[DRAFT_TOKENS_MAX];
    round->drafted = find_draft(scheduler, slot, replies, room, draft);
    tokens_append(&round->span, draft, round->drafted);
    *promised += round->drafted;
}

void draft_plan(struct scheduler *scheduler) {
    double start = clock_now();
    int replies = 0, promised = 0;
    FOR_EACH_SLOT (slot, scheduler) {
        replies += slot->task && !task_is_reading(slot);
        promised += slot->task ? task_unread(slot) : 0;
    }
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && !task_is_reading(slot))
            plan_span(scheduler, slot, replies, &promised);
        else if (slot->task)
            slot->task->round.due = false;
    }
    scheduler->status.generation_seconds += replies ? clock_now() - start : 0;
}

static void note_mark(struct scheduler *scheduler, double start) {
    draft_note_mark(&scheduler->draft_costs, clock_now() - start);
    scheduler->status.generation_seconds += clock_now() - start;
}

bool draft_prepare(struct scheduler *scheduler, const struct span *span) {
    if (!span->drafted || span->count <= scheduler->shape->draft_limits.unmarked_tokens)
        return true;
    double start = clock_now();
    bool marked = engine_mark(scheduler->engine, span->slot);
    note_mark(scheduler, start);
    return marked;
}

static void count_accepted(struct scheduler *scheduler, struct job *job) {
    job->report.accepted++;
    scheduler->status.accepted_tokens++;
}

struct verdict draft_check(struct scheduler *scheduler, struct slot *slot, const struct span *span) {
    struct task *task = slot->task;
    const token_id *draft = span->tokens + span->count - span->drafted;
    task->job->report.drafted += span->drafted;
    scheduler->status.drafted_tokens += (uint64_t)span->drafted;
    scheduler->status.drafts++;
    struct verdict verdict;
    int accepted = 0;
    for (bool goes_on = true; goes_on;) {
        verdict =
            task_sample(scheduler, slot, engine_logits_before(scheduler->engine, slot->id, span->drafted - accepted));
        goes_on = !verdict.ends && accepted < span->drafted && task->tokens.ids[verdict.position] == draft[accepted];
        if (goes_on)
            count_accepted(scheduler, task->job);
        accepted += goes_on;
        goes_on &= !verdict.checkpoint; // the state there is lost once the slot keeps a later token
    }
    if (task->round.from_model)
        draft_note_guesses(&scheduler->draft_costs, span->drafted, accepted);
    double start = clock_now();
    int reached = engine_take_back(scheduler->engine, slot->id, verdict.position);
    if (reached < verdict.position)
        note_mark(scheduler, start);
    tokens_append(&slot->tokens, span->tokens, MAX(0, reached - slot->tokens.count));
    scheduler->status.longest_sequence = MAX(scheduler->status.longest_sequence, verdict.position);
    return verdict;
}
