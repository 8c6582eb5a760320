// Stands in for store/threads.c. The store's threads run one at a time, when the simulation says so, and on its clock,
// so a seed always gives the same run.
#pragma once

#include <stdint.h>

// Lets every thread run until it waits or ends, in a random order.
void turns_give(uint64_t *random);

// Until the next thread is started, threads run as they like, which closing a store needs.
void turns_suspend(void);
