// Brings the shared tier up to date with one sequence, and lets go of the checkpoints that it supersedes.
#pragma once

#include "store/catalog.h"

// Sets `covered` to the number of leading tokens whose rows the tier then has. Checkpoints beyond it are left out.
// Returns the kind of the failure, as a session has it.
enum error_kind publish(struct shared *shared, const struct store_options *options, const struct store_offer *offer,
                        struct patience patience, int *covered);
