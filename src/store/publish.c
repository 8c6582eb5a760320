#include "store/publish.h"

#include <limits.h>
#include <stdlib.h>

#include "base/memory.h"

enum {
    LISTING_BYTES = 64 << 20, // written between two listings, and so the most that a failure wastes
    LASTING_MAX = 3,          // on one path: a tool list, a system prompt and a fork
};

struct publishing {
    const struct store_offer *offer;
    struct catalog catalog;
    struct survey stored, held;
    size_t listed; // the copies from here on are new, and not listed yet
    uint64_t unlisted_bytes;
};

static struct copy *copy_of(const struct publishing *publishing, const struct piece *piece) {
    return &publishing->catalog.copies[piece->record.id];
}

static bool list_new(struct publishing *publishing) {
    struct catalog *catalog = &publishing->catalog;
    if (!session_wait(catalog->session, 0))
        return false;
    for (; publishing->listed < catalog->copy_count; publishing->listed++)
        catalog_keep(catalog, &catalog->copies[publishing->listed]);
    publishing->unlisted_bytes = 0;
    return true;
}

// Marks as used what the tier has of the rows, before any writing can push them out, and writes the others.
static void add_rows(struct publishing *publishing, enum record_kind kind, int first, int end) {
    struct catalog *catalog = &publishing->catalog;
    struct slices slices = {0};
    for (int at = first; at < end; at = survey_next_start(&publishing->stored, kind, at))
        at = survey_cover(&publishing->stored, kind, at, end, &slices);
    for (size_t i = 0; i < slices.count; i++)
        if ((size_t)slices.items[i].piece->record.id < publishing->listed)
            catalog_keep(catalog, copy_of(publishing, slices.items[i].piece));
    free(slices.items);
    struct gap gap = {.record = {.kind = kind, .end = first}};
    while (!catalog->session->error.kind && survey_next_gap(&publishing->stored, &publishing->held, end, &gap)) {
        publishing->unlisted_bytes +=
            catalog_write(catalog, gap.record, gap.parts, gap.count, 0, &publishing->stored)->record.bytes;
        if (publishing->unlisted_bytes >= LISTING_BYTES)
            list_new(publishing);
    }
}

static void add_checkpoint(struct publishing *publishing, const struct snapshot *snapshot, bool lasting) {
    int length = snapshot->length;
    add_rows(publishing, RECORD_WINDOW, layout_window_first(publishing->stored.layout, length), length);
    struct gap gap = survey_checkpoint_gap(snapshot);
    const struct piece *stored = survey_checkpoint_within(&publishing->stored, length);
    if (stored && stored->end == length && stored->record.kind >= gap.record.kind) {
        copy_of(publishing, stored)->lasting |= lasting;
        catalog_keep(&publishing->catalog, copy_of(publishing, stored));
    } else {
        lasting |= stored && stored->end == length && copy_of(publishing, stored)->lasting;
        catalog_write(&publishing->catalog, gap.record, gap.parts, gap.count, gap.parts[1].size, &publishing->stored)
            ->lasting = lasting;
    }
    list_new(publishing);
}

static void drop(struct publishing *publishing, struct piece *piece) {
    catalog_drop(&publishing->catalog, copy_of(publishing, piece));
    piece->lost = true;
}

// Before the offer's own, three kinds stay: the first few that are lasting; the first of the others, which may be a
// document that many questions follow; and the last, which serves if this turn is edited or was a side request.
static void thin_checkpoints(struct publishing *publishing) {
    struct survey *stored = &publishing->stored;
    const struct store_offer *offer = publishing->offer;
    int own = INT_MAX;
    for (size_t i = 0; i < offer->count; i++)
        own = offer->checkpoints[i].lasting ? own : MIN(own, offer->checkpoints[i].snapshot.length);
    const struct piece *last = survey_checkpoint_within(stored, own - 1);
    int lasting = 0, others = 0;
    for (size_t i = 0; i < stored->count; i++) {
        struct piece *piece = &stored->pieces[i];
        if (!record_is_checkpoint(piece->record.kind))
            continue;
        bool offered = false;
        for (size_t j = 0; j < offer->count; j++)
            offered |= offer->checkpoints[j].snapshot.length == piece->end;
        bool twin = survey_checkpoint_within(stored, piece->end) != piece;
        bool early = !twin && (copy_of(publishing, piece)->lasting ? lasting++ < LASTING_MAX : others++ == 0);
        if (twin || !(offered || early || piece == last || piece->end >= own))
            drop(publishing, piece);
    }
}

static bool is_in_a_window(const struct survey *stored, const struct piece *rows) {
    for (size_t i = 0; i < stored->count; i++) {
        const struct piece *piece = &stored->pieces[i];
        if (record_is_checkpoint(piece->record.kind) && !piece->lost && survey_in_window(stored, rows, piece->end))
            return true;
    }
    return false;
}

static void thin_windows(struct publishing *publishing) {
    for (size_t i = 0; i < publishing->stored.count; i++) {
        struct piece *piece = &publishing->stored.pieces[i];
        bool only_ours = piece->end == piece->record.end;
        if (piece->record.kind == RECORD_WINDOW && only_ours && !is_in_a_window(&publishing->stored, piece))
            drop(publishing, piece);
    }
}

static int write_offer(struct publishing *publishing) {
    const struct store_offer *offer = publishing->offer;
    int length = offer->key.count;
    survey_add_snapshot(&publishing->held, &offer->rows, length);
    for (size_t i = 0; i < offer->count; i++)
        survey_add_snapshot(&publishing->held, &offer->checkpoints[i].snapshot, length);
    publishing->listed = publishing->catalog.copy_count;
    catalog_tidy(&publishing->catalog);
    add_rows(publishing, RECORD_ROWS, 0, length);
    list_new(publishing);
    int covered = survey_cover(&publishing->stored, RECORD_ROWS, 0, length, NULL);
    for (size_t i = 0; i < offer->count; i++)
        if (offer->checkpoints[i].snapshot.length <= covered)
            add_checkpoint(publishing, &offer->checkpoints[i].snapshot, offer->checkpoints[i].lasting);
    if (covered == length) {
        session_wait(publishing->catalog.session, 0); // nothing goes before what replaces it is listed
        thin_checkpoints(publishing);
        thin_windows(publishing);
    }
    return covered;
}

enum error_kind publish(struct shared *shared, const struct store_options *options, const struct store_offer *offer,
                        struct patience patience, int *covered) {
    struct publishing publishing = {offer, .stored.layout = &options->layout, .held.layout = &options->layout};
    if (!catalog_open(&publishing.catalog, shared, patience))
        return ERROR_UNAVAILABLE;
    if (catalog_survey(&publishing.catalog, options->identity, offer->key, 0, &publishing.stored))
        *covered = write_offer(&publishing);
    survey_free(&publishing.stored);
    survey_free(&publishing.held);
    return catalog_close(&publishing.catalog);
}
