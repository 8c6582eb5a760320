#include "base/thread.h"

#include "base/memory.h"

enum { STACK_BYTES = 16 << 20 };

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
