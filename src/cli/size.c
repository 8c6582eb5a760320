#include "cli/size.h"

#include <stdio.h>

#include "base/memory.h"

struct size_name size_name(uint64_t bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    struct size_name name;
    snprintf(name.text, sizeof name.text, "%.*f %s", unit ? 1 : 0, amount, units[unit]);
    return name;
}
