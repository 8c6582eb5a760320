#include "engine/kernel_threads.h"

#ifdef __linux__
#include <sched.h>
#include <signal.h>
#include <unistd.h>

void kernel_threads_note(struct kernel_threads *threads, const struct worker *worker) {
    static _Thread_local pid_t own;
    own = own ? own : gettid();
    if (threads->ids[worker->index] == own)
        return;
    threads->ids[worker->index] = own;
    threads->changed = true;
}

void kernel_threads_part(struct kernel_threads *threads) {
    static _Thread_local int avoided; // a leader has one team, whichever context it computes in
    int core = threads->ids[1] ? sched_getcpu() : -1, count = 1;
    if (core < 0 || (core == avoided && !threads->changed))
        return;
    avoided = core;
    threads->changed = false;
    while (count < TEAM_MAX_THREADS && threads->ids[count])
        count++;
    cpu_set_t others;
    if (sched_getaffinity(0, sizeof others, &others) != 0 || CPU_COUNT(&others) < count)
        return;
    CPU_CLR(core, &others);
    for (int i = 1; i < count; i++)
        if (tgkill(getpid(), threads->ids[i], 0) == 0) // one that has ended may have left its id to another program
            sched_setaffinity(threads->ids[i], sizeof others, &others);
}
#else
void kernel_threads_note(struct kernel_threads *threads, const struct worker *worker) {
    (void)threads, (void)worker;
}

void kernel_threads_part(struct kernel_threads *threads) {
    (void)threads;
}
#endif
