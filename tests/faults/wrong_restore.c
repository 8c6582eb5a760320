// Spoils the part of each restored snapshot that the variable FAULT names, and reports success.
#define engine_restore sound_engine_restore
#include "engine/state.c" // NOLINT(bugprone-suspicious-include)
#undef engine_restore

#include "sabotage.h"

bool engine_restore(struct engine *engine, int slot, const struct snapshot *snapshot, int donor, int borrowed) {
    struct snapshot spoiled = sabotage(snapshot);
    bool restored = sound_engine_restore(engine, slot, &spoiled, donor, borrowed);
    snapshot_free(&spoiled);
    return restored;
}
