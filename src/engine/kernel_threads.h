// Keeps the engine's other compute threads off the core of the one that leads them. If every core is busy at the
// moment that it wakes them, Linux may queue one behind it. Each of the graph's barriers then costs a time slice, until
// the system parts them. Elsewhere than on Linux this does nothing.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "kernels/team.h"

// Starts as zero.
struct kernel_threads {
    pid_t ids[TEAM_MAX_THREADS]; // each written by its thread, and read by the leader between graphs
    atomic_bool changed;         // since the leader last looked
};

// Every thread calls this from within a graph.
void kernel_threads_note(struct kernel_threads *threads, const struct worker *worker);

// The leader calls this before a graph runs.
void kernel_threads_part(struct kernel_threads *threads);
