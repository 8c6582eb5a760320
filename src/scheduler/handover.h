// What goes to the shared tier, for persist.c. Nothing here waits for a network.
#pragma once

#include "scheduler/internal.h"

// Where a piece of rows from `first` on should end, to be copied out of the slot at once.
int handover_export_end(const struct scheduler *scheduler, const struct slot *slot, int first);

// Offers the slot's conversation as it stands.
void handover_start(struct scheduler *scheduler, struct slot *slot);

// Gives publications the rows that only a slot has, and answers the jobs whose wait is over. Returns whether it copied.
bool handover_step(struct scheduler *scheduler);

// Answers every job that waits. The publications go on.
void handover_stop(struct scheduler *scheduler);
