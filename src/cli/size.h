// Byte counts for people to read.
#pragma once

#include <stdint.h>

struct size_name {
    char text[24];
};

// Such as "512 B" or "1.5 GiB". The text lasts until the end of the expression that calls this.
struct size_name size_name(uint64_t bytes);
