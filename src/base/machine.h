// What the machine lets this process use, with affinity and the limits of cgroups v1 and v2 taken into account.
#pragma once

#include <stdint.h>

// Physical cores; at least 1.
int machine_cores(void);

// Bytes that the process can still take without swapping, and without pushing out files that it has mapped.
uint64_t machine_free_memory(void);

#ifdef __linux__
// The same, with /proc and /sys read from under the folder `root`.
int machine_cores_under(const char *root);
uint64_t machine_free_memory_under(const char *root);
#endif
