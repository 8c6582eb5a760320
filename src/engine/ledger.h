// How long each slot is, and how many cells of a unified cache they fill together. libllama does not tell.
#pragma once

struct ledger {
    int slots;
    // Owned. common[a * slots + b] leading cells are the very same cells in slots a and b; a slot's length is on the
    // diagonal.
    int *common;
};

struct ledger ledger_new(int slots);
void ledger_free(struct ledger *ledger);

int ledger_length(const struct ledger *ledger, int slot);

// Growing adds cells of the slot's own.
void ledger_resize(struct ledger *ledger, int slot, int length);

// The slot now holds the first `rows` cells of `donor`, and nothing else.
void ledger_borrow(struct ledger *ledger, int slot, int donor, int rows);

// The cells that would be in use after ledger_borrow with the same arguments.
int ledger_cells(const struct ledger *ledger, int slot, int donor, int rows);
