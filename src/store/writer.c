// Turns one put into the records that the folder lacks, and lets go of the checkpoints that it supersedes.
//
// Whatever a record needs is marked as used whenever the record is, so eviction never takes rows before their
// checkpoint.
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "store/internal.h"
#include "store/retention.h"

struct writing {
    struct store *store;
    struct folder *folder;
    const struct put *put;
    struct cache_key key;
    struct survey stored;
    struct survey held; // by the whole queue, since at shutdown a put overtakes the rows that it continues
    struct block block; // of the latest record
};

static bool add_record(struct writing *writing, struct record record, const struct text *parts, size_t count,
                       size_t logits_bytes) {
    struct store *store = writing->store;
    if (record.first < writing->block.first)
        writing->block = block_first(store->options.identity, writing->key);
    while (record.first >= writing->block.first + BLOCK_TOKENS)
        block_advance(&writing->block, writing->key);
    record.name = record_name(&writing->block.link, &record, writing->block.tokens);
    for (size_t i = 0; i < count; i++)
        record.bytes += parts[i].size;
    if (!folder_add(writing->folder, &writing->block, &record, store->options.model_name, parts, count, logits_bytes,
                    &store->written_bytes))
        return false;
    survey_add_record(&writing->stored, TIER_DISK, &record, record.end);
    return true;
}

// Stores the rows from `first` on that the queue has and the folder lacks.
static bool add_rows(struct writing *writing, enum record_kind kind, int first) {
    struct gap gap = {.record = {.kind = kind, .end = first}};
    while (survey_next_gap(&writing->stored, &writing->held, writing->key.count, &gap))
        if (!add_record(writing, gap.record, gap.parts, gap.count, 0))
            return false;
    return true;
}

static bool add_checkpoint(struct writing *writing) {
    const struct snapshot *snapshot = &writing->put->snapshot;
    int length = writing->key.count;
    if (!add_rows(writing, RECORD_WINDOW, layout_window_first(writing->stored.layout, length)))
        return false;
    struct gap gap = survey_checkpoint_gap(snapshot);
    const struct piece *stored = survey_checkpoint_within(&writing->stored, length);
    return (stored && stored->end == length && stored->record.kind >= gap.record.kind) ||
           add_record(writing, gap.record, gap.parts, gap.count, gap.parts[1].size);
}

static void drop(struct writing *writing, struct piece *piece) {
    folder_remove(writing->folder, &piece->record);
    piece->lost = true;
}

// Keeps the first checkpoints and the last two, and between them gaps that double with the distance from the end.
static void thin_checkpoints(struct writing *writing) {
    struct survey *stored = &writing->stored;
    int length = writing->key.count;
    int later = length;
    for (struct piece *piece = survey_checkpoint_within(stored, length - 1), *earlier; piece; piece = earlier) {
        earlier = survey_checkpoint_within(stored, piece->end - 1);
        if (earlier && !retention_is_opening(stored, piece) && later - earlier->end <= length - later)
            drop(writing, piece);
        else
            later = piece->end;
    }
    for (size_t i = 0; i < stored->count; i++) { // the same state again, without logits
        struct piece *piece = &stored->pieces[i];
        if (piece->record.kind == RECORD_CHECKPOINT && !piece->lost &&
            survey_checkpoint_within(stored, piece->end) != piece)
            drop(writing, piece);
    }
}

// Marks as used the rows of the sequence, `checkpoint` unless it is NULL, and the window at `length`.
static void touch(struct writing *writing, const struct piece *checkpoint, int length) {
    struct index *index = &writing->folder->index;
    const struct survey *stored = &writing->stored;
    index_begin(index);
    for (size_t i = 0; i < stored->count; i++) {
        const struct piece *piece = &stored->pieces[i];
        bool in_window = survey_in_window(stored, piece, length);
        if (!piece->lost && (in_window || piece == checkpoint || piece->record.kind == RECORD_ROWS))
            index_touch(index, piece->record.id, writing->folder->now);
        if (in_window && checkpoint)
            index_link(index, checkpoint->record.id, piece->record.id);
    }
    index_end(index);
}

// Learns what the folder really has of the sequence, and shields what is needed from eviction.
static bool take_stock(struct writing *writing) {
    struct folder *folder = writing->folder;
    struct survey *stored = &writing->stored;
    survey_free(stored);
    if (!folder_lock(folder))
        return false;
    survey_add_index(stored, &folder->index, writing->store->options.identity, writing->key, true);
    for (size_t i = 0; i < stored->count; i++)
        if (!folder_has_file(folder, &stored->pieces[i].record))
            drop(writing, &stored->pieces[i]);
    for (size_t i = 0; i < stored->count; i++) { // a checkpoint takes its window with it
        struct record record;
        struct piece *piece = &stored->pieces[i];
        piece->lost |=
            piece->record.kind == RECORD_WINDOW && !index_by_name(&folder->index, &piece->record.name, &record);
    }
    const struct piece *checkpoint = survey_checkpoint_within(stored, writing->key.count);
    if (snapshot_is_checkpoint(&writing->put->snapshot))
        touch(writing, checkpoint && checkpoint->end == writing->key.count ? checkpoint : NULL, writing->key.count);
    else
        touch(writing, checkpoint, checkpoint ? checkpoint->end : 0);
    return folder_unlock(folder);
}

static bool settle_checkpoint(struct writing *writing) {
    if (!folder_lock(writing->folder))
        return false;
    touch(writing, survey_checkpoint_within(&writing->stored, writing->key.count), writing->key.count);
    thin_checkpoints(writing);
    return folder_unlock(writing->folder);
}

// After the writing, so that these can still give way to it.
static bool renew_earlier_checkpoints(struct writing *writing) {
    if (!folder_lock(writing->folder))
        return false;
    retention_renew(&writing->stored, &writing->folder->index, writing->folder->now);
    return folder_unlock(writing->folder);
}

// Rows are of no use without a checkpoint, unless the model is dense, so they must not push others out in vain.
static bool could_fit(struct writing *writing) {
    const struct memory_layout *layout = writing->stored.layout;
    int length = writing->key.count;
    uint64_t bytes = (uint64_t)length * layout->row_bytes + layout->state_bytes +
                     (uint64_t)(length - layout_window_first(layout, length)) * layout->window_row_bytes;
    if (layout->kind == MEMORY_OPAQUE && writing->put->snapshot.state)
        bytes = writing->put->snapshot.state->size;
    return layout->kind == MEMORY_DENSE || bytes < writing->folder->capacity ||
           fail(&writing->folder->error, ERROR_UNAVAILABLE, "a conversation is larger than --cache-disk-size");
}

static bool write_put(struct store *store, const struct put *put) {
    struct writing writing = {
        .store = store,
        .folder = &store->folder,
        .put = put,
        .key = put_key(put),
        .stored.layout = &store->options.layout,
        .held.layout = &store->options.layout,
        .block = block_first(store->options.identity, put_key(put)),
    };
    bool written = take_stock(&writing);
    if (written && put->snapshot.length) {
        store_survey_queue(store, writing.key, &writing.held);
        written =
            could_fit(&writing) && add_rows(&writing, RECORD_ROWS, 0) &&
            (!snapshot_is_checkpoint(&put->snapshot) || (add_checkpoint(&writing) && settle_checkpoint(&writing)));
    }
    written = written && renew_earlier_checkpoints(&writing);
    survey_free(&writing.stored);
    survey_free(&writing.held);
    return written;
}

static bool tidy(struct store *store) {
    struct folder *folder = &store->folder;
    if (!folder_lock(folder))
        return false;
    folder_tidy(folder);
    store->used_bytes = index_totals(&folder->index, folder->now).bytes;
    return folder_unlock(folder);
}

void store_write(struct store *store, const struct put *put) {
    struct folder *folder = &store->folder;
    folder->now = MAX(folder->now + 1, (int64_t)(store->options.wall_clock() * 1e6));
    int replacements = folder->replacements;
    bool written = !put || write_put(store, put);
    if (put && folder->replacements != replacements)
        written = write_put(store, put);
    store->folder_usable = tidy(store);
    written &= store->folder_usable;
    if (written || store->stop || strcmp(folder->error.message, store->last_warning.message) == 0)
        return;
    store->last_warning = folder->error;
    log_line(LOG_WARNING, "the disk cache cannot store everything: %s", folder->error.message);
}
