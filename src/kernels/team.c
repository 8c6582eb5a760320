// Between kernels every counter is zero: the last worker to finish clears them.
#include "kernels/team.h"

#include "base/memory.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    CACHE_LINE = 64,
    MAX_PHASES = 3,       // attention maps the mask, attends, then merges
    PATIENT_SPINS = 4096, // some microseconds; a longer wait means that the awaited thread may need our core
};

struct area {
    void *allocation;
    _Atomic size_t size;
};

struct team {
    struct area shared[SHARED_AREAS];
    struct area own[TEAM_MAX_THREADS];
    pthread_mutex_t growing; // guards the allocations of `shared`
    _Atomic size_t claimed[MAX_PHASES];
    _Atomic int arrived, finished;
};

struct team *team_new(void) {
    struct team *team = alloc_zeroed(1, sizeof *team);
    pthread_mutex_init(&team->growing, NULL);
    return team;
}

void team_free(struct team *team) {
    if (!team)
        return;
    for (size_t i = 0; i < COUNT_OF(team->shared); i++)
        free(team->shared[i].allocation);
    for (size_t i = 0; i < COUNT_OF(team->own); i++)
        free(team->own[i].allocation);
    pthread_mutex_destroy(&team->growing);
    free(team);
}

static void grow(struct area *area, size_t size) {
    if (size <= area->size)
        return;
    size += size / 4; // needs creep up with the context's depth
    free(area->allocation);
    area->allocation = alloc_zeroed(1, size + CACHE_LINE);
    area->size = size;
}

static void *aligned_start(const struct area *area) {
    char *start = area->allocation;
    return start ? start + -(uintptr_t)start % CACHE_LINE : NULL;
}

void *worker_shared(struct worker *worker, enum shared_area area, size_t size) {
    struct team *team = worker->team;
    if (size > team->shared[area].size) {
        pthread_mutex_lock(&team->growing);
        grow(&team->shared[area], size);
        pthread_mutex_unlock(&team->growing);
    }
    return aligned_start(&team->shared[area]);
}

void *worker_private(struct worker *worker, size_t size) {
    assert(worker->index < TEAM_MAX_THREADS);
    grow(&worker->team->own[worker->index], size);
    return aligned_start(&worker->team->own[worker->index]);
}

// Half of a fair share, which leaves the other half to even out the workers' speeds.
static size_t run_length(const struct worker *worker, size_t left) {
    return MAX(left / (2 * (size_t)worker->count), 1);
}

// Each worker's first run is fixed, so a kernel starts without contention.
struct jobs jobs_begin(struct worker *worker, size_t total) {
    assert(worker->phase < MAX_PHASES);
    size_t length = run_length(worker, total), first = MIN(length * (size_t)worker->index, total);
    return (struct jobs){.total = total, .upcoming = first, .run_end = MIN(first + length, total)};
}

struct jobs jobs_begin_evenly(const struct worker *worker, size_t total) {
    size_t index = (size_t)worker->index, count = (size_t)worker->count, end = total * (index + 1) / count;
    return (struct jobs){.total = end, .upcoming = total * index / count, .run_end = end};
}

static void claim_run(struct worker *worker, struct jobs *jobs) {
    _Atomic size_t *claimed = &worker->team->claimed[worker->phase];
    size_t fixed = run_length(worker, jobs->total) * (size_t)worker->count;
    // Sized from what this worker last saw, so that a claim is one atomic step.
    size_t length = MAX(run_length(worker, jobs->total - MIN(MAX(jobs->run_end, fixed), jobs->total)) / 2, 1);
    size_t first = fixed + atomic_fetch_add_explicit(claimed, length, memory_order_relaxed);
    jobs->upcoming = MIN(first, jobs->total);
    jobs->run_end = MIN(first + length, jobs->total);
}

bool jobs_next(struct worker *worker, struct jobs *jobs) {
    if (jobs->upcoming == jobs->total)
        return false;
    jobs->current = jobs->upcoming++;
    if (jobs->upcoming == jobs->run_end && jobs->upcoming < jobs->total)
        claim_run(worker, jobs);
    return true;
}

void worker_wait(struct worker *worker) {
    int everyone = ++worker->phase * worker->count;
    atomic_fetch_add(&worker->team->arrived, 1);
    for (int spins = 0; worker->team->arrived < everyone;) {
        if (spins < PATIENT_SPINS)
            spins++;
        else
            sched_yield();
    }
}

void worker_finish(struct worker *worker) {
    struct team *team = worker->team;
    if (atomic_fetch_add(&team->finished, 1) + 1 < worker->count)
        return;
    for (int phase = 0; phase < MAX_PHASES; phase++)
        atomic_store_explicit(&team->claimed[phase], 0, memory_order_relaxed);
    atomic_store_explicit(&team->arrived, 0, memory_order_relaxed);
    atomic_store_explicit(&team->finished, 0, memory_order_relaxed);
}
