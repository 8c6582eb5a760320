// Spoils the part of each snapshot from the store that the variable FAULT names, after its checksums have passed.
#define store_load_end sound_store_load_end
#include "store/load.c" // NOLINT(bugprone-suspicious-include)
#undef store_load_end

#include "sabotage.h"

struct snapshot store_load_end(struct store *store, struct store_load *load) {
    struct snapshot sound = sound_store_load_end(store, load);
    struct snapshot spoiled = sabotage(&sound);
    snapshot_free(&sound);
    return spoiled;
}
