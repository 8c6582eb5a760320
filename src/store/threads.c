#include "store/threads.h"

#include <signal.h>
#include <time.h>

bool store_start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

double store_real_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool store_wait_until(pthread_cond_t *changed, pthread_mutex_t *lock, double deadline) {
    time_t seconds = (time_t)deadline;
    struct timespec time = {seconds, (long)((deadline - (double)seconds) * 1e9)};
    return pthread_cond_timedwait(changed, lock, &time) == 0;
}
