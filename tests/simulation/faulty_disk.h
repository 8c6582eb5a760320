// Seeded faults in the folder of a store whose threads are idle.
#pragma once

#include <stdint.h>

// From now on, no file of this process grows past `bytes`, as on a full disk. UINT64_MAX lifts the limit.
void disk_limit_files(uint64_t bytes);

// Flips a bit in one record, cuts it, deletes it, or puts another in its place.
void disk_spoil_record(const char *folder, uint64_t *random);
