#include "engine/snapshot.h"

#include <stdlib.h>

#include "base/memory.h"

const char *memory_kind_name(enum memory_kind kind) {
    static const char *const names[] = {
        [MEMORY_DENSE] = "dense",
        [MEMORY_WINDOW] = "sliding-window",
        [MEMORY_RECURRENT] = "recurrent",
        [MEMORY_HYBRID] = "hybrid",
        [MEMORY_HYBRID_WINDOW] = "hybrid sliding-window",
        [MEMORY_OPAQUE] = "opaque",
    };
    return names[kind];
}

void row_runs_add(struct row_runs *runs, int first, int count, struct blob *rows) {
    runs->items = alloc_grow(runs->items, &runs->capacity, runs->count + 1, sizeof *runs->items);
    runs->items[runs->count++] = (struct row_run){first, count, rows};
}

static void row_runs_free(struct row_runs *runs) {
    for (size_t i = 0; i < runs->count; i++)
        blob_release(runs->items[i].rows);
    free(runs->items);
}

void snapshot_free(struct snapshot *snapshot) {
    row_runs_free(&snapshot->rows);
    row_runs_free(&snapshot->window);
    blob_release(snapshot->state);
    blob_release(snapshot->logits);
    *snapshot = (struct snapshot){0};
}

void saved_slot_free(struct saved_slot *saved) {
    for (size_t i = 0; i < saved->count; i++)
        snapshot_free(&saved->snapshots[i]);
    free(saved->snapshots);
    tokens_free(&saved->tokens);
    *saved = (struct saved_slot){0};
}
