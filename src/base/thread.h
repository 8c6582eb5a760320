#pragma once

#include <pthread.h>
#include <stdbool.h>

// Starts a joinable thread with a large stack. Templates and schemas are walked recursively and the kernels keep tiles
// on the stack, and macOS would give a thread only 512 KiB.
bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
