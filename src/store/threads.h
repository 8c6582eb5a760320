// What the store's threads have in common.
#pragma once

#include <pthread.h>
#include <stdbool.h>

// Starts a thread that takes no signals: a write past the limit on file sizes, or to a closed socket, then fails, and
// does not end the process.
bool store_start_thread(pthread_t *thread, void *(*run)(void *), void *argument);

// Real seconds, also where clock_now is simulated.
double store_real_time(void);

// Returns false once `deadline`, in real time, has passed.
bool store_wait_until(pthread_cond_t *changed, pthread_mutex_t *lock, double deadline);
