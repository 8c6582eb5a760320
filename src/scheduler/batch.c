// One round of decoding: the next token of every reply, and a batch of some prompt.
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
    bool warming;    // it is then the only span
    int read_tokens; // those of `tokens` that belong to prompts
};

static void add_span(struct batch *batch, const struct slot *slot, struct batch_end end) {
    const struct task *task = slot->task;
    int count = end.position - slot->tokens.count;
    batch->ends[batch->count] = end;
    batch->spans[batch->count++] =
        (struct span){slot->id, task->tokens.ids + slot->tokens.count, count, end.position == task->tokens.count};
    batch->warming = task->warming;
    batch->tokens += count;
    batch->read_tokens += task_is_reading(slot) ? count : 0;
}

static bool in_batch(const struct batch *batch, const struct slot *slot) {
    for (int i = 0; i < batch->count; i++)
        if (batch->spans[i].slot == slot->id)
            return true;
    return false;
}

static void add_replies(struct scheduler *scheduler, struct batch *batch) {
    FOR_EACH_SLOT (slot, scheduler) {
        if (slot->task && !task_is_reading(slot) && batch->tokens < scheduler->shape->call_tokens)
            add_span(batch, slot, (struct batch_end){.position = slot->tokens.count + 1});
    }
}

static struct slot *next_reader(struct scheduler *scheduler, const struct batch *batch) {
    struct slot *best = NULL;
    FOR_EACH_SLOT (slot, scheduler) {
        if (!task_is_reading(slot) || in_batch(batch, slot))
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

static void add_prompts(struct scheduler *scheduler, struct batch *batch) {
    int limit =
        MIN(scheduler->shape->call_tokens, batch->tokens + costs_batch_limit(&scheduler->costs, company(scheduler)));
    for (struct slot *slot; batch->tokens < limit && (slot = next_reader(scheduler, batch));) {
        const struct reading *reading = &slot->task->reading;
        struct batch_end end = {.position = MIN(reading->end, slot->tokens.count + limit - batch->tokens)};
        if (slot->cached && !slot->task->warming && scheduler->shape->layout.kind != MEMORY_DENSE)
            end = placement_next(reading, &scheduler->costs, slot->tokens.count, limit - batch->tokens);
        add_span(batch, slot, end);
        if (!scheduler->shape->mixes_lengths)
            break;
    }
}

static void count_batch(struct scheduler *scheduler, const struct batch *batch, double seconds) {
    struct scheduler_status *status = &scheduler->status;
    costs_note_batch(&scheduler->costs, batch->tokens, seconds);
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

static void accept_batch(struct scheduler *scheduler, const struct batch *batch) {
    for (int i = 0; i < batch->count; i++) {
        const struct span *span = &batch->spans[i];
        struct slot *slot = &scheduler->slots[span->slot];
        tokens_append(&slot->tokens, span->tokens, span->count);
        scheduler->status.longest_sequence = MAX(scheduler->status.longest_sequence, slot->tokens.count);
        task_report_progress(slot);
        if (span->wants_logits) {
            task_advance(scheduler, slot, engine_logits(scheduler->engine, slot->id));
            continue;
        }
        bool due = !batch->warming && persist_is_due(scheduler, slot);
        if (batch->ends[i].checkpoint || due)
            slot_save_checkpoint(scheduler, slot,
                                 due ? MAX(batch->ends[i].kind, CHECKPOINT_MESSAGE) : batch->ends[i].kind, NULL);
        int unsaved = slot->tokens.count - MAX(slot->rows_offered, slot->task->reading.start);
        if (due || (scheduler->shape->unified && unsaved >= UNSAVED_ROWS))
            slot_save_rows(scheduler, slot);
        if (due)
            persist_slot(scheduler, slot, true);
    }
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

static void recover(struct scheduler *scheduler, const struct batch *batch) {
    log_line(LOG_WARNING, "the engine failed on a batch of %d tokens; its requests go on from the cache",
             batch->tokens);
    FOR_EACH_SLOT (slot, scheduler) {
        if (engine_length(scheduler->engine, slot->id) == slot->tokens.count && !in_batch(batch, slot))
            continue;
        slot_clear(scheduler, slot);
        if (slot->task)
            retry_task(scheduler, slot);
    }
}

static void run(struct scheduler *scheduler, const struct batch *batch) {
    if (batch->count == 0)
        return;
    double start = clock_now();
    switch (engine_decode(scheduler->engine, batch->spans, batch->count)) {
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
}

void batch_run(struct scheduler *scheduler) {
    struct batch batch; // too large to zero for every token
    batch.count = batch.tokens = batch.read_tokens = 0;
    add_replies(scheduler, &batch);
    if (!scheduler->shape->mixes_lengths) {
        run(scheduler, &batch);
        batch.count = batch.tokens = batch.read_tokens = 0;
    }
    scheduler->shortest_first = !scheduler->shortest_first;
    add_prompts(scheduler, &batch);
    run(scheduler, &batch);
}
