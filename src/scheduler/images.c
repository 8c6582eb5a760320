// Has the embeddings of a task's next images ready by the time that it reads them.
//
// A task claims only those past the point where it resumes, so an image whose state is cached is never encoded. It
// waits for its first claims in the queue, where others pass it, and claims more as it reads.
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"
#include "scheduler/internal.h"

enum {
    CLAIMED_BYTES = 256 << 20, // by one task, unless a single image has more; they may lie outside the budget
    CLAIMANTS_MAX = 2,         // waiting tasks that have images encoded, so that the next is ready when a slot is
};

static struct claim *claim_at(const struct task *task, int position) {
    for (struct claim *claim = task->claims.items; claim && claim < task->claims.items + task->claims.count; claim++)
        if (claim->first <= position && position < claim->end)
            return claim;
    return NULL;
}

// A guess has no files, so it can read only what is kept.
static struct embedding *obtain(struct scheduler *scheduler, struct task *task, int first, bool may_encode) {
    struct job *job = task->job;
    const token_id *run = task->tokens.ids + first;
    struct embedding *kept = job->use_cache ? embeddings_find(scheduler->embeddings, &job->tenant, run) : NULL;
    struct tile tile = kept || !may_encode ? (struct tile){0} : images_find_tile(job->images, run);
    if (!tile.image)
        return kept;
    job->report.encoded_images += tile.index == 0;
    return embeddings_make(scheduler->embeddings, job->use_cache ? &job->tenant : NULL, run, tile);
}

static void release_claims(struct scheduler *scheduler, struct claims *claims) {
    for (size_t i = 0; i < claims->count; i++)
        embeddings_release(scheduler->embeddings, claims->items[i].embedding);
    free(claims->items);
    *claims = (struct claims){0};
}

// Moves the task's claims to the images from `position` on. Returns whether it got all that it has room for.
static bool claim_from(struct scheduler *scheduler, struct task *task, int position, bool may_encode) {
    const token_id *ids = task->tokens.ids;
    int count = task->job->prompt_count, end = cells_whole(ids, position);
    struct claims claims = {0};
    bool complete = true;
    size_t bytes = 0;
    for (int first; complete && (first = cells_next(ids, end, count)) < count;) {
        end = cells_end(ids, first, count);
        bytes += (size_t)(end - first) * scheduler->encoder.row_bytes;
        if (claims.count && bytes > CLAIMED_BYTES)
            break;
        struct claim *held = claim_at(task, first);
        struct embedding *embedding = held ? held->embedding : obtain(scheduler, task, first, may_encode);
        if (held)
            *held = task->claims.items[--task->claims.count];
        complete = embedding != NULL;
        claims.items = alloc_grow(claims.items, &claims.capacity, claims.count + 1, sizeof *claims.items);
        if (complete)
            claims.items[claims.count++] = (struct claim){first, end, embedding};
    }
    release_claims(scheduler, &task->claims);
    task->claims = claims;
    return complete;
}

static void abandon(struct scheduler *scheduler, struct task *task, const struct error *error) {
    task->job->report.error = *error;
    task->failed = true;
    scheduler_wake(scheduler);
}

static bool is_ready(struct scheduler *scheduler, struct task *task, const struct claim *claim) {
    if (!claim->embedding->done)
        return false;
    if (!claim->embedding->rows)
        abandon(scheduler, task, &claim->embedding->error);
    return claim->embedding->rows;
}

bool images_awaited(struct scheduler *scheduler, struct task *task, int resume) {
    if (!scheduler->embeddings)
        return false;
    int claimants = 0;
    for (const struct task *other = scheduler->waiting; other; other = other->next)
        claimants += other != task && other->claims.count > 0;
    bool ready = claim_from(scheduler, task, resume, claimants < CLAIMANTS_MAX || task->claims.count > 0);
    if (!ready)
        release_claims(scheduler, &task->claims);
    for (size_t i = 0; ready && i < task->claims.count; i++)
        ready = is_ready(scheduler, task, &task->claims.items[i]);
    double now = clock_now();
    task->encoding_seconds += task->encoding_since ? now - task->encoding_since : 0;
    task->encoding_since = ready ? 0 : now;
    return !ready;
}

void images_renew(struct scheduler *scheduler, const struct task *task) {
    if (!scheduler->embeddings)
        return;
    const struct tokens *tokens = &task->tokens;
    for (int first, end = 0; (first = cells_next(tokens->ids, end, tokens->count)) < tokens->count;) {
        end = cells_end(tokens->ids, first, tokens->count);
        struct embedding *kept = embeddings_find(scheduler->embeddings, &task->job->tenant, tokens->ids + first);
        if (kept)
            embeddings_release(scheduler->embeddings, kept);
    }
}

void images_step(struct scheduler *scheduler) {
    if (!scheduler->embeddings)
        return;
    FOR_EACH_SLOT (slot, scheduler) {
        struct task *task = slot->task;
        if (!task_is_reading(slot)) {
            images_drop(scheduler, task);
            continue;
        }
        claim_from(scheduler, task, slot->tokens.count, true);
        const struct claim *claim = claim_at(task, slot->tokens.count);
        task->stalled =
            token_is_cell(task->tokens.ids[slot->tokens.count]) && !(claim && is_ready(scheduler, task, claim));
        if (task->stalled && !claim)
            abandon(scheduler, task, &(struct error){ERROR_INTERNAL, "an image's file is missing"});
    }
    cache_reserve(scheduler->cache, embeddings_trim(scheduler->embeddings), clock_now());
}

struct image_rows images_rows(const struct scheduler *scheduler, const struct slot *slot) {
    const struct claim *claim = claim_at(slot->task, slot->tokens.count);
    size_t offset = (size_t)(slot->tokens.count - claim->first) * scheduler->encoder.row_bytes;
    return (struct image_rows){(const float *)(claim->embedding->rows->data + offset), scheduler->encoder.causal};
}

void images_drop(struct scheduler *scheduler, struct task *task) {
    if (!task)
        return;
    release_claims(scheduler, &task->claims);
    task->stalled = false;
}
