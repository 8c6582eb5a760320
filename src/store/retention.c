#include "store/retention.h"

enum {
    // The end of the tools, and the last lines and the end of the system prompt. New conversations resume there, and so
    // does an old one whose history has been summarized.
    OPENING_CHECKPOINTS = 3,
    // Eviction shortens a conversation from its end, and what is left counts only up to its last checkpoint. So one is
    // kept wherever the rows since the one before take this many times its bytes.
    ROWS_PER_CHECKPOINT = 8,
};

static bool is_checkpoint(const struct piece *piece) {
    return record_is_checkpoint(piece->record.kind) && !piece->lost;
}

bool retention_is_opening(const struct survey *stored, const struct piece *checkpoint) {
    int earlier = 0;
    int reached = 0; // a state may be there twice, with logits and without
    for (const struct piece *piece = stored->pieces; piece < checkpoint && earlier < OPENING_CHECKPOINTS; piece++) {
        if (is_checkpoint(piece) && reached < piece->end && piece->end < checkpoint->end) {
            reached = piece->end;
            earlier++;
        }
    }
    return earlier < OPENING_CHECKPOINTS;
}

static bool is_small_beside(const struct memory_layout *layout, const struct piece *checkpoint, int rows) {
    int window_rows = checkpoint->end - layout_window_first(layout, checkpoint->end);
    uint64_t bytes = checkpoint->record.bytes + (uint64_t)window_rows * layout->window_row_bytes;
    return bytes <= (uint64_t)rows * layout->row_bytes / ROWS_PER_CHECKPOINT;
}

static void renew_checkpoint(const struct survey *stored, const struct piece *checkpoint, struct index *index,
                             int64_t now) {
    index_touch(index, checkpoint->record.id, now);
    for (const struct piece *piece = stored->pieces; piece < stored->pieces + stored->count; piece++)
        if (!piece->lost && survey_in_window(stored, piece, checkpoint->end))
            index_touch(index, piece->record.id, now);
}

void retention_renew(const struct survey *stored, struct index *index, int64_t now) {
    int renewed = 0;
    index_begin(index);
    for (size_t i = 0; i < stored->count; i++) {
        const struct piece *piece = &stored->pieces[i];
        if (is_checkpoint(piece) &&
            (retention_is_opening(stored, piece) || is_small_beside(stored->layout, piece, piece->end - renewed))) {
            renew_checkpoint(stored, piece, index, now);
            renewed = piece->end;
        }
    }
    index_end(index);
}
