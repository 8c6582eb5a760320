#include "scheduler/handover.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"

enum { EXPORT_BYTES = 64 << 20 }; // rows that the tree has no room for go to the store in pieces of this size

// A publication that is under way.
struct handover {
    struct handover *next;           // an older one
    struct publication *publication; // owned
    struct slot *slot;
    struct tenant tenant;
    struct tokens tokens; // owned
    struct job *job;      // the submitter's, if it waits for this; or NULL
    uint64_t task_number;
};

int handover_export_end(const struct scheduler *scheduler, const struct slot *slot, int first) {
    int piece = (int)MAX(1, EXPORT_BYTES / scheduler->shape->layout.row_bytes);
    // Without a unified cache each export copies the whole sequence, so there is just one.
    return scheduler->shape->unified ? MIN(slot->tokens.count, first + piece) : slot->tokens.count;
}

void handover_start(struct scheduler *scheduler, struct slot *slot) {
    struct cache_key key = slot_key(slot);
    struct shared_checkpoint chosen[SHARED_CHECKPOINTS_MAX];
    struct store_offer offer = {.key = key, .count = cache_worth_sharing(scheduler->cache, slot->id, chosen)};
    if (scheduler->shape->layout.kind != MEMORY_DENSE) // its rows are of no use beyond a checkpoint
        offer.key.count = offer.count ? chosen[0].length : 0;
    if (!offer.key.count)
        return;
    offer.rows = cache_read_rows(scheduler->cache, offer.key, 0);
    for (size_t i = 0; i < offer.count; i++) {
        key.count = chosen[i].length;
        offer.checkpoints[i].snapshot = cache_read(scheduler->cache, key, key.count);
        offer.checkpoints[i].lasting = chosen[i].lasting;
    }
    struct handover *handover = alloc_zeroed(1, sizeof *handover);
    *handover = (struct handover){
        .next = scheduler->handovers, .slot = slot, .tenant = slot->tenant, .task_number = slot->task->number};
    tokens_append(&handover->tokens, offer.key.tokens, offer.key.count);
    handover->publication = store_publish(scheduler->store, &offer, scheduler_wake, scheduler);
    scheduler->handovers = handover;
}

void persist_hand_over(struct scheduler *scheduler, struct slot *slot, struct job *job) {
    struct handover *handover = scheduler->handovers; // the job's, if it has just left one
    if (!handover || handover->task_number != scheduler->status.slots[slot->id].job_number) {
        job->listener->done(job, JOB_STOPPED);
        return;
    }
    handover->job = job;
    // After as long as reading takes, the other server might as well read for itself.
    store_await_publication(scheduler->store, handover->publication,
                            MAX(SHARED_SILENCE_SECONDS, handover->tokens.count * scheduler->costs.token));
    scheduler_wake(scheduler);
}

static void answer(struct handover *handover, enum job_end end) {
    if (handover->job)
        handover->job->listener->done(handover->job, end);
    handover->job = NULL;
}

static void end_handover(struct scheduler *scheduler, struct handover **link) {
    struct handover *handover = *link;
    *link = handover->next;
    store_end_publication(scheduler->store, handover->publication);
    tokens_free(&handover->tokens);
    free(handover);
}

// Fails if the slot has gone on to another conversation.
static bool supply_rows(struct scheduler *scheduler, const struct handover *handover, int first) {
    struct slot *slot = handover->slot;
    const struct tokens *tokens = &handover->tokens;
    struct cache_key key = slot_key(slot);
    int end = MIN(tokens->count, handover_export_end(scheduler, slot, first));
    struct snapshot rows = {.length = slot->tokens.count};
    if (!tenant_equal(key.tenant, &handover->tenant) ||
        tokens_common(key.tokens, key.count, tokens->ids, tokens->count) < tokens->count ||
        !slot_export_rows(scheduler, slot, first, end, &rows)) {
        snapshot_free(&rows);
        return false;
    }
    store_supply_publication(scheduler->store, handover->publication, &rows);
    return true;
}

bool handover_step(struct scheduler *scheduler) {
    bool copied = false;
    for (struct handover **link = &scheduler->handovers, *handover; (handover = *link);) {
        struct publication_status status = store_publication_status(scheduler->store, handover->publication);
        bool over = status.state == PUBLISHED || status.state == UNPUBLISHED;
        if (status.state == PUBLICATION_LACKS_ROWS && !copied) {
            copied = true;
            over = !supply_rows(scheduler, handover, status.first_row);
        }
        if (handover->job && atomic_load(&handover->job->cancelled))
            answer(handover, JOB_CANCELLED);
        if (handover->job && (over || status.late) && status.state != PUBLISHED)
            log_line(LOG_WARNING, "answering a request for zero tokens although the shared cache lacks its prompt");
        if (over || status.late)
            answer(handover, JOB_STOPPED);
        if (over)
            end_handover(scheduler, link);
        else
            link = &handover->next;
    }
    return copied;
}

void handover_stop(struct scheduler *scheduler) {
    for (struct handover *handover; (handover = scheduler->handovers); end_handover(scheduler, &scheduler->handovers)) {
        if (handover->job)
            fail(&handover->job->report.error, ERROR_UNAVAILABLE, "the server is shutting down");
        answer(handover, JOB_FAILED);
    }
}
