// What happens to a task in its slot: it gets logits, ends, or goes back to wait.
#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cache/suffix.h"
#include "scheduler/internal.h"

struct task *task_new(struct job *job) {
    struct task *task = alloc_zeroed(1, sizeof *task);
    task->job = job;
    task->stored = (struct store_match){job->stored_resume, job->stored_rows};
    tokens_append(&task->tokens, job->prompt, job->prompt_count);
    return task;
}

struct cache_key task_key(const struct task *task) {
    return (struct cache_key){&task->job->tenant, task->tokens.ids, task->tokens.count};
}

int task_unread(const struct slot *slot) {
    return slot->task->tokens.count - slot->tokens.count;
}

// Whether it has a prompt to read, or after a swap its own reply, rather than just its latest tokens.
bool task_is_reading(const struct slot *slot) {
    return slot->task && slot->tokens.count < slot->task->reading.end;
}

void task_report_progress(const struct slot *slot) {
    struct task *task = slot->task;
    struct job *job = task->job;
    if (task->tokens.count > job->prompt_count)
        return;
    job->report.slot = slot->id;
    job->report.read_tokens = MAX(job->report.read_tokens, slot->tokens.count - job->report.cached_tokens);
    job->report.prompt_seconds = clock_now() - task->admitted_at;
    if (job->listener->progress)
        job->listener->progress(job);
}

static void free_task(struct scheduler *scheduler, struct task *task) {
    images_drop(scheduler, task);
    reading_free(&task->reading);
    tokens_free(&task->tokens);
    tokens_free(&task->round.span);
    suffix_free(task->suffix);
    free(task);
}

void task_end(struct scheduler *scheduler, struct task *task, enum job_end end) {
    persist_drop_load(scheduler, task);
    task->job->listener->done(task->job, end);
    free_task(scheduler, task);
}

// Keeps the work done, so that the next turn, a retry or the task itself can go on from here.
static void leave_slot(struct scheduler *scheduler, struct slot *slot) {
    struct task *task = slot->task;
    slot_save_checkpoint(scheduler, slot, task->warming ? CHECKPOINT_STABLE : CHECKPOINT_REPLY_END, NULL);
    slot_save_rows(scheduler, slot);
    if (task->warming) { // a guess reaches the disk with the request that proves it right
        persist_publish(scheduler, slot);
    } else {
        persist_slot(scheduler, slot, task->opens || persist_is_due(scheduler, slot));
        slot->owes_rows = true;
        task->stored = slot->stored;
    }
    slot->task = NULL;
    if (!slot->cached)
        slot_clear(scheduler, slot);
}

// A reply that ended inside a draft may have taken its slot back to a mark, and the next turn starts at its end.
static void read_rest(struct scheduler *scheduler, struct slot *slot) {
    struct span span = {slot->id, slot->task->tokens.ids + slot->tokens.count, task_unread(slot), false, 0};
    if (!slot->cached || slot->tokens.count == 0 || span.count == 0)
        return;
    enum decode_result result = engine_decode(scheduler->engine, &span, 1);
    if (result == DECODE_DONE)
        tokens_append(&slot->tokens, span.tokens, span.count);
    else if (result == DECODE_FAILED)
        slot_clear(scheduler, slot);
}

// `logits` are those of the prompt's end if they are still to be saved. The client is answered before any copy.
static void finish(struct scheduler *scheduler, struct slot *slot, enum job_end end, const float *logits) {
    struct task *task = slot->task;
    scheduler_publish(scheduler); // a client that has its answer finds it counted
    struct job *job = task->job;
    bool hands_over = job->hands_over && end == JOB_STOPPED;
    if (!hands_over)
        job->listener->done(job, end);
    task->job = NULL;
    if (logits && !task->warming)
        slot_save_checkpoint(scheduler, slot, CHECKPOINT_PROMPT_END, logits);
    if (end == JOB_STOPPED || end == JOB_CONTEXT_FULL)
        read_rest(scheduler, slot);
    leave_slot(scheduler, slot);
    if (hands_over)
        persist_hand_over(scheduler, slot, job);
    free_task(scheduler, task);
}

void task_finish(struct scheduler *scheduler, struct slot *slot, enum job_end end) {
    finish(scheduler, slot, end, NULL);
}

// Ends the task without a copy, for a request that is waiting. The slot keeps what was read.
void task_interrupt(struct scheduler *scheduler, struct slot *slot) {
    slot_hold(scheduler, slot);
    task_end(scheduler, slot->task, JOB_CANCELLED);
    slot->task = NULL;
}

void task_requeue(struct scheduler *scheduler, struct slot *slot) {
    struct task *task = slot->task;
    leave_slot(scheduler, slot);
    slot_clear(scheduler, slot);
    images_drop(scheduler, task);
    task->load_tried = false;
    task->checkpoint_at = 0;
    reading_free(&task->reading);
    struct task **link = &scheduler->waiting;
    while (*link && (*link)->number < task->number)
        link = &(*link)->next;
    task->next = *link;
    *link = task;
}

// Gives the listener the logits after all the task's tokens, and appends its choice unless the task ends.
struct verdict task_sample(struct scheduler *scheduler, struct slot *slot, const float *logits) {
    struct task *task = slot->task;
    struct job *job = task->job;
    int position = task->tokens.count;
    if (position == job->prompt_count)
        task->answering_since = clock_now();
    job->report.generation_seconds = clock_now() - task->answering_since;
    task->failures = 0;
    struct job_step step = job->listener->next(job, logits);
    if (!task->warming) {
        scheduler->status.generated_tokens++;
        scheduler->status.slots[slot->id].generated_tokens = position - job->prompt_count + 1;
    }
    if (step.stop || position + 1 >= scheduler->shape->context)
        return (struct verdict){position, .ends = true, .end = step.stop ? JOB_STOPPED : JOB_CONTEXT_FULL};
    assert(0 <= step.token && step.token < scheduler->shape->vocab_size);
    tokens_append(&task->tokens, &step.token, 1);
    bool keeps = step.boundary && slot->cached && scheduler->shape->layout.kind != MEMORY_DENSE;
    return (struct verdict){
        position, .checkpoint = keeps && placement_without_split(&scheduler->costs,
                                                                 position - task->reading.last_checkpoint, true)};
}

// Ends the task or saves its state, as the verdict asks. `logits` are needed only at the end of the prompt.
void task_conclude(struct scheduler *scheduler, struct slot *slot, struct verdict verdict, const float *logits) {
    struct task *task = slot->task;
    bool first = verdict.position == task->job->prompt_count;
    if (verdict.ends)
        finish(scheduler, slot, verdict.end, first ? logits : NULL);
    else if (first)
        slot_save_checkpoint(scheduler, slot, CHECKPOINT_PROMPT_END, logits);
    else if (slot->tokens.count < verdict.position)
        task->checkpoint_at = verdict.checkpoint ? verdict.position : 0;
    else if (verdict.checkpoint ||
             placement_without_split(&scheduler->costs, verdict.position - task->reading.last_checkpoint, false))
        slot_save_checkpoint(scheduler, slot, verdict.checkpoint ? CHECKPOINT_REPLY_PART : CHECKPOINT_EDGE, NULL);
}

void task_advance(struct scheduler *scheduler, struct slot *slot, const float *logits) {
    assert(task_unread(slot) == 0);
    task_conclude(scheduler, slot, task_sample(scheduler, slot, logits), logits);
}
