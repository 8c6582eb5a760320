// One round of decoding: the next tokens of every reply, and a batch of some prompt.
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "scheduler/internal.h"

enum {
    FAILURES_MAX = 3,    // in a row, before a task is given up; a neighbour may have caused the first
    UNSAVED_ROWS = 2048, // a long prompt's rows are copied in steps of this many, so that no one copy stalls its reply
};

struct batch {
    struct span spans[SCHEDULER_MAX_SLOTS];
    struct batch_end ends[SCHEDULER_MAX_SLOTS];
    int count;
    int tokens;
    bool warming;            // it is then the only span
    int read_tokens;         // those of `tokens` that belong to prompts
    int drafted;             // and those that are guesses
    struct image_rows image; // of the only span, if that has cells
};

static void empty(struct batch *batch) {
    batch->count = batch->tokens = batch->read_tokens = batch->drafted = 0;
    batch->image = (struct image_rows){0};
}

static void add_span(struct batch *batch, const struct slot *slot, struct span span, struct batch_end end) {
    batch->ends[batch->count] = end;
    batch->spans[batch->count++] = span;
    batch->warming = slot->task->warming;
    batch->tokens += span.count;
    batch->drafted += span.drafted;
    batch->read_tokens += task_is_reading(slot) ? span.count : 0;
}

static bool in_batch(const struct batch *batch, const struct slot *slot) {
    for (int i = 0; i < batch->count; i++)
        if (batch->spans[i].slot == slot->id)
            return true;
    return false;
}

static bool joins(const struct engine_shape *shape, const struct batch *batch, const struct span *span) {
    if (batch->count == 0)
        return true;
    const struct span *last = &batch->spans[batch->count - 1];
    bool drafts = batch->drafted || span->drafted;
    int limit = drafts ? MIN(shape->call_tokens, shape->draft_limits.call_tokens) : shape->call_tokens;
    bool neighbours = span->slot - batch->spans[0].slot == batch->count;
    return batch->tokens + span->count <= limit && (shape->mixes_lengths || span->count == last->count) &&
           (!drafts || shape->unified || neighbours);
}

// Fills an empty batch with replies that are due. Returns whether some are left for another call.
static bool add_replies(struct scheduler *scheduler, struct batch *batch) {
    bool left = false;
    FOR_EACH_SLOT (slot, scheduler) {
        if (!slot->task || !slot->task->round.due)
            continue;
        struct round *round = &slot->task->round;
        int end = slot->tokens.count + round->span.count;
        struct span span = {slot->id, round->span.ids, round->span.count, end >= slot->task->tokens.count,
                            round->drafted};
        if (!joins(scheduler->shape, batch, &span)) {
            left = true;
        } else if (draft_prepare(scheduler, &span)) {
            round->due = false;
            add_span(batch, slot, span, (struct batch_end){end, !span.wants_logits, CHECKPOINT_REPLY_PART});
        } else {
            round->span.count -= round->drafted;
            round->drafted = 0;
            left = true;
        }
    }
    return left;
}

static struct slot *next_reader(struct scheduler *scheduler, const struct batch *batch) {
    struct slot *best = NULL;
    FOR_EACH_SLOT (slot, scheduler) {
        if (!task_is_reading(slot) || slot->task->stalled || in_batch(batch, slot))
            continue;
        if (!best || (scheduler->shortest_first ? task_unread(slot) < task_unread(best)
                                                : slot->task->number < best->task->number))
            best = slot;
    }
    return best;
}

static enum company company(const struct scheduler *scheduler) {
    int running = 0;
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && slot->task->warming)
            return COMPANY_EXPECTED;
        running += slot->task != NULL;
    }
    return running > 1 ? COMPANY_PRESENT : COMPANY_NONE;
}

static bool is_at_image(const struct slot *slot) {
    return slot && token_is_cell(slot->task->tokens.ids[slot->tokens.count]);
}

// A batch ends at each edge of an image anyway, and reading one is dear, so a likely place there needs no weighing.
static struct batch_end at_edge(const struct reading *reading, struct batch_end end, int edge) {
    for (size_t i = 0; end.position == edge && !end.checkpoint && i < reading->place_count; i++)
        if (reading->places[i].position == edge && reading->places[i].kind > CHECKPOINT_MESSAGE)
            end = (struct batch_end){edge, true, reading->places[i].kind};
    return end;
}

// No checkpoint is possible before the end of an image.
static struct batch_end image_end(struct scheduler *scheduler, const struct slot *slot, int limit, bool places) {
    const struct task *task = slot->task;
    int end = cells_end(task->tokens.ids, slot->tokens.count, task->reading.end);
    int most = scheduler->encoder.causal ? slot->tokens.count + MAX(limit, CELLS_HEAD) : end;
    if (most < end || !places)
        return (struct batch_end){.position = MIN(most, end)};
    return at_edge(&task->reading, placement_next(&task->reading, &scheduler->costs, end - 1, 1), end);
}

// A span is all text or all cells.
static struct batch_end prompt_end(struct scheduler *scheduler, const struct slot *slot, int limit) {
    const struct task *task = slot->task;
    int from = slot->tokens.count;
    bool places = slot->cached && !task->warming && scheduler->shape->layout.kind != MEMORY_DENSE;
    int text_end = cells_next(task->tokens.ids, from, MIN(task->reading.end, from + limit));
    if (text_end == from)
        return image_end(scheduler, slot, limit, places);
    if (!places)
        return (struct batch_end){.position = text_end};
    if (text_end == MIN(task->reading.end, from + limit))
        return placement_next(&task->reading, &scheduler->costs, from, limit);
    return at_edge(&task->reading, placement_next(&task->reading, &scheduler->costs, from, text_end - from), text_end);
}

static void add_prompts(struct scheduler *scheduler, struct batch *batch) {
    int limit =
        MIN(scheduler->shape->call_tokens, batch->tokens + costs_batch_limit(&scheduler->costs, company(scheduler)));
    for (struct slot *slot; batch->tokens < limit && (slot = next_reader(scheduler, batch));) {
        bool image = is_at_image(slot);
        if (image && batch->count)
            break;
        struct batch_end end = prompt_end(scheduler, slot, limit - batch->tokens);
        struct span span = {slot->id, slot->task->tokens.ids + slot->tokens.count, end.position - slot->tokens.count,
                            end.position == slot->task->tokens.count, 0};
        add_span(batch, slot, span, end);
        if (image)
            batch->image = images_rows(scheduler, slot);
        if (image || !scheduler->shape->mixes_lengths)
            break;
    }
}

static void count_batch(struct scheduler *scheduler, const struct batch *batch, double seconds) {
    struct scheduler_status *status = &scheduler->status;
    if (!batch->drafted && (batch->read_tokens || batch->tokens == batch->count))
        costs_note_batch(&scheduler->costs, batch->tokens, seconds);
    if (!batch->read_tokens && (batch->drafted || batch->tokens == batch->count))
        draft_note_call(&scheduler->draft_costs, batch->tokens, batch->drafted, seconds);
    if (batch->warming) {
        status->warmed_tokens += (uint64_t)batch->tokens;
        return;
    }
    double read_share = (double)batch->read_tokens / batch->tokens;
    status->decode_calls++;
    status->decoded_spans += (uint64_t)batch->count;
    status->read_tokens += (uint64_t)batch->read_tokens;
    status->read_seconds += seconds * read_share;
    status->generation_seconds += seconds * (1 - read_share);
}

static void accept_span(struct scheduler *scheduler, const struct span *span, struct batch_end end) {
    struct slot *slot = &scheduler->slots[span->slot];
    tokens_append(&slot->tokens, span->tokens, span->count);
    scheduler->status.longest_sequence = MAX(scheduler->status.longest_sequence, slot->tokens.count);
    task_report_progress(slot);
    if (span->wants_logits) {
        task_advance(scheduler, slot, engine_logits(scheduler->engine, slot->id));
        return;
    }
    bool due =
        !slot->task->warming && !cells_inside(slot->tokens.ids, slot->tokens.count) && persist_is_due(scheduler, slot);
    if (end.checkpoint || due)
        slot_save_checkpoint(scheduler, slot, due ? MAX(end.kind, CHECKPOINT_MESSAGE) : end.kind, NULL);
    int unsaved = slot->tokens.count - MAX(slot->rows_offered, slot->task->reading.start);
    if (due || (scheduler->shape->unified && unsaved >= UNSAVED_ROWS))
        slot_save_rows(scheduler, slot);
    if (due)
        persist_slot(scheduler, slot, true);
}

static void retry_task(struct scheduler *scheduler, struct slot *slot) {
    if (!slot->task->warming && ++slot->task->failures < FAILURES_MAX) {
        task_requeue(scheduler, slot);
        return;
    }
    fail(&slot->task->job->report.error, ERROR_INTERNAL, "the engine failed %d times to compute this request",
         FAILURES_MAX);
    task_finish(scheduler, slot, JOB_FAILED);
}

// Frees cells: an idle slot's, or else those of the youngest task, which waits in the tree for the others to end.
static void relieve(struct scheduler *scheduler) {
    struct slot *idle = slot_stalest(scheduler, NULL, NULL);
    if (idle) {
        slot_clear(scheduler, idle);
        return;
    }
    struct slot *youngest = NULL;
    int running = 0;
    FOR_EACH_SLOT (slot, scheduler) {
        running += slot->task != NULL;
        if (slot->task && (!youngest || slot->task->number > youngest->task->number))
            youngest = slot;
    }
    if (running > 1)
        task_requeue(scheduler, youngest);
    else if (youngest)
        retry_task(scheduler, youngest);
}

static bool was_emptied(struct scheduler *scheduler, const struct slot *slot) {
    return engine_length(scheduler->engine, slot->id) != slot->tokens.count;
}

static void restart(struct scheduler *scheduler, struct slot *slot) {
    slot_clear(scheduler, slot);
    if (slot->task)
        retry_task(scheduler, slot);
}

static void recover(struct scheduler *scheduler, const struct batch *batch) {
    log_line(LOG_WARNING, "the engine failed on a batch of %d tokens; its requests go on from the cache",
             batch->tokens);
    FOR_EACH_SLOT (slot, scheduler) {
        if (was_emptied(scheduler, slot) || in_batch(batch, slot))
            restart(scheduler, slot);
    }
}

// Drafts are checked first and concluded last: a reply that ends inside one may decode again, which ends the life of
// the logits and of the means to take a draft back.
static void accept_batch(struct scheduler *scheduler, const struct batch *batch) {
    struct verdict verdicts[SCHEDULER_MAX_SLOTS];
    const int count = batch->count;
    for (int i = 0; i < count; i++)
        if (batch->spans[i].drafted)
            verdicts[i] = draft_check(scheduler, &scheduler->slots[batch->spans[i].slot], &batch->spans[i]);
    for (int i = 0; i < count; i++)
        if (!batch->spans[i].drafted)
            accept_span(scheduler, &batch->spans[i], batch->ends[i]);
    if (!batch->drafted)
        return;
    for (int i = 0; i < count; i++) {
        struct slot *slot = &scheduler->slots[batch->spans[i].slot];
        if (!batch->spans[i].drafted || (was_emptied(scheduler, slot) && !verdicts[i].ends))
            continue;
        if (was_emptied(scheduler, slot))
            slot_clear(scheduler, slot);
        task_conclude(scheduler, slot, verdicts[i], NULL);
    }
    FOR_EACH_SLOT (slot, scheduler) {
        if (was_emptied(scheduler, slot))
            restart(scheduler, slot);
    }
}

// Leaves the batch empty.
static void run(struct scheduler *scheduler, struct batch *batch) {
    if (batch->count == 0)
        return;
    double start = clock_now();
    switch (batch->image.values ? engine_decode_image(scheduler->engine, batch->spans, batch->image)
                                : engine_decode(scheduler->engine, batch->spans, batch->count)) {
    case DECODE_DONE:
        count_batch(scheduler, batch, clock_now() - start);
        accept_batch(scheduler, batch);
        break;
    case DECODE_NO_ROOM:
        relieve(scheduler);
        break;
    case DECODE_FAILED:
        recover(scheduler, batch);
        break;
    }
    empty(batch);
}

void batch_run(struct scheduler *scheduler) {
    struct batch batch; // too large to zero for every token
    empty(&batch);
    draft_plan(scheduler);
    while (add_replies(scheduler, &batch))
        run(scheduler, &batch);
    scheduler->shortest_first = !scheduler->shortest_first;
    if (!scheduler->shape->mixes_lengths ||
        is_at_image(next_reader(scheduler, &batch))) // cells need a call of their own
        run(scheduler, &batch);
    add_prompts(scheduler, &batch);
    run(scheduler, &batch);
}
