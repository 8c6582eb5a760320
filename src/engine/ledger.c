#include "engine/ledger.h"

#include <stdlib.h>

#include "base/memory.h"

static int *common(const struct ledger *ledger, int a, int b) {
    return &ledger->common[MIN(a, b) * ledger->slots + MAX(a, b)];
}

struct ledger ledger_new(int slots) {
    return (struct ledger){slots, alloc_zeroed((size_t)slots * (size_t)slots, sizeof(int))};
}

void ledger_free(struct ledger *ledger) {
    free(ledger->common);
}

int ledger_length(const struct ledger *ledger, int slot) {
    return *common(ledger, slot, slot);
}

void ledger_borrow(struct ledger *ledger, int slot, int donor, int rows) {
    for (int other = 0; other < ledger->slots; other++)
        if (other != slot)
            *common(ledger, slot, other) = MIN(rows, *common(ledger, donor, other));
    *common(ledger, slot, slot) = rows;
}

void ledger_resize(struct ledger *ledger, int slot, int length) {
    ledger_borrow(ledger, slot, slot, length);
}

int ledger_cells(const struct ledger *ledger, int slot, int donor, int rows) {
    // Shared prefixes form a tree, so a slot adds what it does not have in common with any one slot before it.
    int cells = 0;
    int shared = 0;
    for (int a = 0; a < ledger->slots; a++) {
        if (a == slot)
            continue;
        int counted = 0;
        for (int b = 0; b < a; b++)
            if (b != slot)
                counted = MAX(counted, *common(ledger, a, b));
        cells += ledger_length(ledger, a) - counted;
        shared = MAX(shared, MIN(rows, *common(ledger, donor, a)));
    }
    return cells + rows - shared;
}
