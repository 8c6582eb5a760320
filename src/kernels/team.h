// What the threads that run one kernel share: scratch memory, a queue of jobs and a barrier. The threads are the
// caller's. All of them run the same kernel with the same arguments, and all return before the next kernel starts.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { TEAM_MAX_THREADS = 512 }; // the engine's own limit

struct team;

// One thread's part in one kernel. The caller fills the first three fields and zeroes the last.
struct worker {
    struct team *team;
    int index, count;
    int phase; // barriers passed so far
};

// The jobs 0 to total-1 of one phase, as one worker sees them. Workers take long runs first and single jobs last, so
// they read neighbouring memory and still finish together.
struct jobs {
    size_t total;
    size_t current;
    size_t upcoming; // this worker's next job, for prefetching; `total` if there is none
    size_t run_end;
};

enum shared_area { SHARED_SCRATCH, SHARED_MASK_MAP, SHARED_AREAS };

struct team *team_new(void);
void team_free(struct team *team);

// Memory of at least `size` bytes, aligned to a cache line and owned by the team. It keeps its contents until a larger
// size is asked for. Within a kernel, all workers ask for a shared area with the same size.
void *worker_shared(struct worker *worker, enum shared_area area, size_t size);
void *worker_private(struct worker *worker, size_t size);

// One queue for each phase: for (struct jobs jobs = jobs_begin(worker, n); jobs_next(worker, &jobs);)
struct jobs jobs_begin(struct worker *worker, size_t total);
// The same jobs in one equal run for each worker, as the engine splits a copy. This is for equal jobs so light that it
// matters more which core's cache holds their memory.
struct jobs jobs_begin_evenly(const struct worker *worker, size_t total);
bool jobs_next(struct worker *worker, struct jobs *jobs);

// Ends a phase: returns once every worker has called it.
void worker_wait(struct worker *worker);
// Every worker's last call in a kernel that used jobs or phases.
void worker_finish(struct worker *worker);
