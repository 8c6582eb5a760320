#include "engine/snapshot.h"

#include <stdlib.h>
#include <string.h>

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

bool row_runs_reserve(struct row_runs *runs, int first, int count, size_t row_bytes) {
    struct blob *rows = blob_new((size_t)count * row_bytes);
    if (rows)
        row_runs_add(runs, first, count, rows);
    return rows;
}

int row_runs_end(const struct row_runs *runs) {
    return runs->count ? runs->items[runs->count - 1].first + runs->items[runs->count - 1].count : 0;
}

void row_runs_prepend(struct row_runs *runs, const struct row_runs *earlier) {
    struct row_runs joined = {0};
    for (size_t i = 0; i < earlier->count && (runs->count == 0 || earlier->items[i].first < runs->items[0].first); i++)
        row_runs_add(&joined, earlier->items[i].first, earlier->items[i].count, blob_retain(earlier->items[i].rows));
    for (size_t i = 0; i < runs->count; i++)
        row_runs_add(&joined, runs->items[i].first, runs->items[i].count, runs->items[i].rows);
    free(runs->items);
    *runs = joined;
}

uint8_t *row_runs_find(const struct row_run *runs, size_t count, size_t row_bytes, int position) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        const struct row_run *run = &runs[middle];
        if (position < run->first)
            count = middle;
        else if (position - run->first >= run->count)
            low = middle + 1;
        else
            return run->rows->data + (size_t)(position - run->first) * row_bytes;
    }
    return NULL;
}

bool row_runs_fill(struct row_runs *to, const struct row_runs *from, size_t row_bytes) {
    for (size_t i = 0; i < to->count; i++) {
        const struct row_run *run = &to->items[i];
        for (int row = 0; row < run->count; row++) {
            const uint8_t *source = row_runs_find(from->items, from->count, row_bytes, run->first + row);
            if (!source)
                return false;
            memcpy(run->rows->data + (size_t)row * row_bytes, source, row_bytes);
        }
    }
    return true;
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
