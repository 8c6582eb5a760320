#pragma once

#include <pthread.h>
#include <stdbool.h>

// Starts a joinable thread with a large stack. Templates and schemas are walked recursively and the kernels keep tiles
// on the stack, and macOS would give a thread only 512 KiB.
bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

// The same for a thread that starts with the server. Only a lack of memory can stop that, and it ends the process.
void thread_require(pthread_t *thread, void *(*run)(void *context), void *context);

// Lets the calling thread, which must do little at a time, interrupt the compute threads when it wakes. They spin on
// every core, and it would otherwise wait some milliseconds for a turn. Only Linux 6.12 and later heed it.
void thread_prefer_latency(void);
