// Moves state between slots and snapshots.
//
// libllama can only replace a sequence, and only export all of it. In a unified cache a range of rows goes through the
// scratch sequence, since copying between sequences there only tags cells. Otherwise whole sequences must move.
#include <assert.h>
#include <string.h>

#include "base/memory.h"
#include "engine/draft.h"

#define PARTIAL LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY

// Rows move in pieces, which bounds the memory that a transfer takes outside the cache's budget. A small piece stays in
// the processor's cache, but each costs libllama several scans over all cells, so they grow with the context.
enum { PIECE_BYTES_MIN = 2 << 20, PIECE_BYTES_MAX = 64 << 20, PIECE_BYTES_PER_CELL = 256 };

static size_t piece_bytes(const struct engine *engine) {
    return MIN(PIECE_BYTES_MAX, MAX(PIECE_BYTES_MIN, (size_t)engine->shape.context * PIECE_BYTES_PER_CELL));
}

bool engine_get_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct buffer *out) {
    size_t size = llama_state_seq_get_size_ext(engine->context, sequence, flags);
    buffer_truncate(out, 0);
    uint8_t *data = (uint8_t *)buffer_extend(out, size);
    return size >= BLOB_HEADER_BYTES &&
           llama_state_seq_get_data_ext(engine->context, data, size, sequence, flags) == size;
}

bool engine_set_blob(struct engine *engine, int sequence, llama_state_seq_flags flags, struct text blob) {
    return llama_state_seq_set_data_ext(engine->context, (const uint8_t *)blob.data, blob.size, sequence, flags) ==
           blob.size;
}

static struct buffer *start_blob(struct engine *engine) {
    buffer_truncate(&engine->transfer, 0);
    buffer_append(&engine->transfer, engine->blob_header, BLOB_HEADER_BYTES);
    return &engine->transfer;
}

static void end_transfers(struct engine *engine) {
    if (engine->transfer.capacity > 4 * (size_t)PIECE_BYTES_MAX)
        buffer_free(&engine->transfer);
}

// Ends a blob with an empty window and no recurrent state. Loading it leaves a sequence's window as it is.
static void append_empty_rest(struct engine *engine, struct buffer *blob) {
    if (engine->layout.window_row_bytes)
        section_write(&engine->window_format, &(struct row_runs){0}, 0, 0, blob);
    buffer_append_text(blob, buffer_text(&engine->no_state));
}

static bool drop_recurrent_state(struct engine *engine, int sequence) {
    if (!engine->layout.state_bytes)
        return true;
    struct buffer *blob = start_blob(engine);
    append_empty_rest(engine, blob);
    return engine_set_blob(engine, sequence, PARTIAL, buffer_text(blob));
}

static const struct section_format *format_for(struct engine *engine, int slot, bool window) {
    struct section_format *format = window ? &engine->window_format : &engine->rows_format;
    format->positions = &engine->positions[slot];
    return format;
}

// Reads the first section of the sequence's blob into `runs`, and leaves the rest of the blob in `rest`.
// The sequence is the slot, or has cells of it.
static bool read_runs(struct engine *engine, int slot, int sequence, bool window, const struct row_run *runs,
                      size_t count, struct text *rest) {
    if (!engine_get_blob(engine, sequence, window ? PARTIAL : 0, &engine->transfer))
        return false;
    *rest = text_slice(buffer_text(&engine->transfer), BLOB_HEADER_BYTES, engine->transfer.size);
    return section_read(format_for(engine, slot, window), rest, runs, count);
}

static bool save_runs(struct engine *engine, int slot, bool window, const struct row_runs *runs) {
    struct text rest;
    if (!engine->shape.unified)
        return runs->count == 0 || read_runs(engine, slot, slot, window, runs->items, runs->count, &rest);
    int scratch = scratch_sequence(engine);
    bool saved = true;
    for (size_t from = 0, to = 0; saved && from < runs->count; from = to) {
        int end = runs->items[from].first;
        for (size_t bytes = 0; to < runs->count && runs->items[to].first == end && bytes < piece_bytes(engine); to++) {
            end += runs->items[to].count;
            bytes += runs->items[to].rows->size;
        }
        llama_memory_seq_cp(engine->memory, slot, scratch, position_of(engine, slot, runs->items[from].first),
                            position_of(engine, slot, end - 1) + 1);
        saved = drop_recurrent_state(engine, scratch) &&
                read_runs(engine, slot, scratch, window, runs->items + from, to - from, &rest);
        llama_memory_seq_rm(engine->memory, scratch, -1, -1);
    }
    return saved;
}

// A state blob is the whole blob when the memory is opaque, else the header and the recurrent part.
static bool save_state(struct engine *engine, int slot, struct state_part state) {
    const struct memory_layout *layout = &engine->layout;
    if (!layout->window_row_bytes)
        return llama_state_seq_get_data_ext(engine->context, state.data, state.size, slot,
                                            layout->kind == MEMORY_OPAQUE ? 0 : PARTIAL) == state.size;
    struct text rest;
    if (!read_runs(engine, slot, slot, true, NULL, 0, &rest) || BLOB_HEADER_BYTES + rest.size != state.size)
        return false;
    memcpy(state.data, engine->blob_header, BLOB_HEADER_BYTES);
    memcpy(state.data + BLOB_HEADER_BYTES, rest.data, rest.size);
    return true;
}

size_t context_state_bytes(struct engine *engine, int slot) {
    const struct memory_layout *layout = &engine->layout;
    return layout->kind == MEMORY_OPAQUE ? llama_state_seq_get_size(engine->context, slot) : layout->state_bytes;
}

size_t engine_state_bytes(struct engine *engine, int slot) {
    return context_state_bytes(engine, slot) + (engine->drafter ? drafter_state_bytes(engine->drafter, slot) : 0);
}

bool context_save(struct engine *engine, int slot, const struct row_runs *rows, const struct row_runs *window,
                  struct state_part state) {
    bool saved = (!engine->layout.row_bytes || save_runs(engine, slot, false, rows)) &&
                 save_runs(engine, slot, true, window) && (!state.size || save_state(engine, slot, state));
    end_transfers(engine);
    return saved;
}

bool engine_save(struct engine *engine, int slot, struct snapshot *snapshot) {
    assert(snapshot->length == engine_length(engine, slot));
    struct state_part own = {0}, rest = {0};
    if (snapshot->state) {
        size_t drafters = engine->drafter ? drafter_state_bytes(engine->drafter, slot) : 0;
        own = (struct state_part){snapshot->state->data, snapshot->state->size - drafters};
        rest = (struct state_part){own.data + own.size, drafters};
    }
    return (!engine->drafter || drafter_save(engine->drafter, slot, &snapshot->rows, rest)) &&
           context_save(engine, slot, &snapshot->rows, &snapshot->window, own);
}

static bool borrow_rows(struct engine *engine, int slot, int donor, int rows) {
    if (donor == slot && rows > 0) // libllama refuses to cut a sequence that has a recurrent state
        return drop_recurrent_state(engine, slot) &&
               llama_memory_seq_rm(engine->memory, slot, position_of(engine, slot, rows), -1);
    llama_memory_seq_rm(engine->memory, slot, -1, -1);
    if (rows > 0) // the donor's window and recurrent state come along, and are replaced last
        llama_memory_seq_cp(engine->memory, donor, slot, 0, position_of(engine, slot, rows));
    return true;
}

static bool load_piece(struct engine *engine, int slot, int sequence, const struct row_runs *runs, int first, int end) {
    struct buffer *blob = start_blob(engine);
    if (!section_write(format_for(engine, slot, false), runs, first, end, blob))
        return false;
    append_empty_rest(engine, blob);
    return engine_set_blob(engine, sequence, 0, buffer_text(blob));
}

static bool load_rows(struct engine *engine, int slot, const struct row_runs *runs, int first, int end) {
    size_t row_bytes = engine->layout.row_bytes;
    if (!row_bytes || first == end)
        return true;
    if (!engine->shape.unified)
        return first == 0 && load_piece(engine, slot, slot, runs, first, end);
    int scratch = scratch_sequence(engine);
    int piece_rows = (int)MAX(1, piece_bytes(engine) / row_bytes);
    bool loaded = true;
    for (; loaded && first < end; first += piece_rows) {
        loaded = load_piece(engine, slot, scratch, runs, first, MIN(end, first + piece_rows));
        if (loaded)
            llama_memory_seq_cp(engine->memory, scratch, slot, -1, -1);
        llama_memory_seq_rm(engine->memory, scratch, -1, -1);
    }
    return loaded;
}

static bool load_checkpoint(struct engine *engine, int slot, const struct snapshot *snapshot, struct text state) {
    const struct memory_layout *layout = &engine->layout;
    if (layout->kind == MEMORY_DENSE)
        return true;
    if (layout->kind == MEMORY_OPAQUE)
        return state.size && engine_set_blob(engine, slot, 0, state);
    if (state.size != layout->state_bytes)
        return false;
    if (!layout->window_row_bytes)
        return engine_set_blob(engine, slot, PARTIAL, state);
    struct buffer *blob = start_blob(engine);
    int first = MAX(0, snapshot->length - layout->window_rows);
    if (!section_write(format_for(engine, slot, true), &snapshot->window, first, snapshot->length, blob))
        return false;
    if (state.size)
        buffer_append_text(blob, text_slice(state, BLOB_HEADER_BYTES, state.size));
    return engine_set_blob(engine, slot, PARTIAL, buffer_text(blob));
}

bool context_restore(struct engine *engine, int slot, const struct snapshot *snapshot, struct text state, int donor,
                     int borrowed) {
    ledger_borrow(&engine->ledger, slot, donor, borrowed);
    ledger_resize(&engine->ledger, slot, snapshot->length);
    bool restored = borrow_rows(engine, slot, donor, engine->layout.row_bytes ? borrowed : 0) &&
                    load_rows(engine, slot, &snapshot->rows, borrowed, snapshot->length) &&
                    load_checkpoint(engine, slot, snapshot, state) &&
                    llama_memory_seq_pos_max(engine->memory, slot) == position_of(engine, slot, snapshot->length - 1);
    end_transfers(engine);
    return restored;
}

bool engine_restore(struct engine *engine, int slot, const struct snapshot *snapshot, int donor, int borrowed) {
    assert(borrowed <= MIN(snapshot->length, engine_length(engine, donor)));
    assert(borrowed == 0 || (engine->shape.layout.row_bytes && (engine->shape.unified || donor == slot)));
    positions_cut(&engine->positions[slot], 0);
    if (snapshot->tokens)
        positions_append(&engine->positions[slot], 0, snapshot->tokens, snapshot->length);
    struct text state = TEXT("");
    if (snapshot->state)
        state = (struct text){(const char *)snapshot->state->data, snapshot->state->size};
    bool restored = (!engine->drafter || drafter_restore(engine->drafter, slot, snapshot, donor, borrowed, &state)) &&
                    context_restore(engine, slot, snapshot, state, donor, borrowed);
    if (!restored)
        engine_cut(engine, slot, 0);
    return restored;
}
