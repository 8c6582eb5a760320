#include "base/thread.h"

#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

enum { STACK_BYTES = 16 << 20, SHORTEST_SLICE_NANOSECONDS = 100000 };

bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    bool started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void thread_require(pthread_t *thread, void *(*run)(void *context), void *context) {
    if (!thread_start(thread, run, context))
        alloc_required(NULL);
}

void thread_prefer_latency(void) {
#ifdef SYS_sched_setattr
    // The kernel's header for this clashes with the C library's.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_nanoseconds, deadline, period;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.slice_nanoseconds = SHORTEST_SLICE_NANOSECONDS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
#endif
}
