#pragma once

#include <pthread.h>
#include <stdbool.h>

// Starts a joinable thread with a large stack. Templates and schemas are walked recursively and the kernels keep tiles
// on the stack, and macOS would give a thread only 512 KiB.
bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

// The same for a thread that starts with the server. Only a lack of memory can stop that, and it ends the process.
void thread_require(pthread_t *thread, void *(*run)(void *context), void *context);
