// Decides the memory layout at start-up. Blobs carry no version, so we decode a few tokens, find the format that
// accounts for every byte of their blob, and trust it only if a restore through it gives the same logits.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "engine/backend.h"
#include "engine/context.h"
#include "engine/kernel_hook.h"
#include "engine/model.h"

enum { PROBE_TOKENS = 6, PROBE_SLOT = 0 };

// The same batches in the same cells give the same bits on a CPU. This leaves room for a GPU's unordered sums only.
static const float LOGIT_TOLERANCE = 0.01F;

static bool decode_probe(struct engine *engine, int count, long variety) {
    for (int done = 0; done < count;) {
        token_id tokens[PROBE_TOKENS];
        struct span span = {PROBE_SLOT, tokens, MIN(count - done, engine->shape.call_tokens), true, 0};
        for (int i = 0; i < span.count; i++) // any tokens will do that differ from place to place
            tokens[i] = (token_id)((engine_length(engine, PROBE_SLOT) + i + variety) * engine->shape.vocab_size / 11);
        if (engine_decode(engine, &span, 1) != DECODE_DONE)
            return false;
        done += span.count;
    }
    return true;
}

static enum memory_kind kind_of(const struct model *model) {
    const struct llama_model *handle = model_handle(model);
    int window = llama_model_n_swa(handle);
    bool head = model_drafter_kind(model) == DRAFTER_HEAD; // it has only attention layers, whatever its model has
    if (llama_model_is_recurrent(handle))
        return MEMORY_RECURRENT;
    // Llama 4's window is a chunk that restarts at fixed positions. The probe is too short to see that.
    if (window > 0 && (window <= PROBE_TOKENS || strcmp(model_facts(model)->architecture, "llama4") == 0))
        return MEMORY_OPAQUE;
    if (llama_model_is_hybrid(handle) && !head)
        return window > 0 ? MEMORY_HYBRID_WINDOW : MEMORY_HYBRID;
    return window > 0 ? MEMORY_WINDOW : MEMORY_DENSE;
}

static bool has_window(enum memory_kind kind) {
    return kind == MEMORY_WINDOW || kind == MEMORY_HYBRID_WINDOW;
}

// What follows the header and any window section in the slot's partial blob. It points into the transfer buffer.
static bool get_recurrent_part(struct engine *engine, enum memory_kind kind, struct text *part) {
    *part = TEXT("");
    if (kind == MEMORY_DENSE)
        return true;
    if (!engine_get_blob(engine, PROBE_SLOT, LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY, &engine->transfer))
        return false;
    *part = text_slice(buffer_text(&engine->transfer), BLOB_HEADER_BYTES, engine->transfer.size);
    return !has_window(kind) || section_read(&engine->window_format, part, NULL, 0);
}

static bool variant_fits(struct engine *engine, enum memory_kind kind, struct section_variant variant,
                         struct text blob) {
    struct text rest = text_slice(blob, BLOB_HEADER_BYTES, blob.size);
    struct text recurrent;
    if ((kind != MEMORY_RECURRENT && !section_learn(&engine->rows_format, variant, &rest, PROBE_TOKENS)) ||
        (has_window(kind) && !section_learn(&engine->window_format, variant, &rest, PROBE_TOKENS)) ||
        !get_recurrent_part(engine, kind, &recurrent) || !text_equal(rest, recurrent) ||
        (rest.size == 0) != (kind == MEMORY_DENSE || kind == MEMORY_WINDOW))
        return false;
    memcpy(engine->blob_header, blob.data, BLOB_HEADER_BYTES);
    engine->layout = (struct memory_layout){
        .kind = kind,
        .row_bytes = engine->rows_format.row_bytes,
        .window_row_bytes = engine->window_format.row_bytes,
        .state_bytes = rest.size ? BLOB_HEADER_BYTES + rest.size : 0,
    };
    return true;
}

// Needs the probe in the slot, and leaves the slot empty.
static bool learn_layout(struct engine *engine, enum memory_kind kind) {
    static const size_t cell_extras[] = {0, 4, 8, 12}; // M-RoPE models add x and y, and newer engines a token
    static const size_t header_extras[] = {0, 8};      // newer engines add the rotations of K and V
    struct buffer blob = {0};
    bool have_blob = engine_get_blob(engine, PROBE_SLOT, 0, &blob);
    bool learned = false;
    for (size_t i = 0; have_blob && !learned && i < 2 * COUNT_OF(cell_extras) * COUNT_OF(header_extras); i++) {
        struct section_variant variant = {
            .has_values = i % 2 == 0, // latent attention has none
            .header_extra = header_extras[i / 2 % COUNT_OF(header_extras)],
            .cell_extra = cell_extras[i / 2 / COUNT_OF(header_extras)],
        };
        learned = variant_fits(engine, kind, variant, buffer_text(&blob));
    }
    buffer_free(&blob);
    engine_cut(engine, PROBE_SLOT, 0);
    struct text no_state;
    if (!learned || !get_recurrent_part(engine, kind, &no_state))
        return false;
    buffer_append_text(&engine->no_state, no_state);
    return true;
}

static bool add_probe_runs(struct row_runs *runs, size_t row_bytes) {
    enum { HALF = PROBE_TOKENS / 2 }; // two runs, so that cutting and joining are tried too
    return !row_bytes || (row_runs_reserve(runs, 0, HALF, row_bytes) && row_runs_reserve(runs, HALF, HALF, row_bytes));
}

static bool save_probe(struct engine *engine, struct snapshot *snapshot) {
    const struct memory_layout *layout = &engine->shape.layout;
    size_t state_bytes = engine_state_bytes(engine, PROBE_SLOT);
    snapshot->length = PROBE_TOKENS;
    snapshot->state = state_bytes ? blob_new(state_bytes) : NULL;
    return (snapshot->state || !state_bytes) && add_probe_runs(&snapshot->rows, layout->row_bytes) &&
           add_probe_runs(&snapshot->window, layout->window_row_bytes) && engine_save(engine, PROBE_SLOT, snapshot);
}

bool engine_restores_exactly(struct engine *engine) {
    struct snapshot snapshot = {0};
    bool same = decode_probe(engine, PROBE_TOKENS, 1) && save_probe(engine, &snapshot) && decode_probe(engine, 1, 1);
    if (same) {
        float *unbroken =
            alloc_copy(engine_logits(engine, PROBE_SLOT), (size_t)engine->shape.vocab_size * sizeof(float));
        // Overwritten first, so that a part which the restore forgot cannot be found still lying there.
        engine_cut(engine, PROBE_SLOT, 0);
        same = decode_probe(engine, PROBE_TOKENS, 2) && engine_restore(engine, PROBE_SLOT, &snapshot, PROBE_SLOT, 0) &&
               decode_probe(engine, 1, 1);
        const float *restored = same ? engine_logits(engine, PROBE_SLOT) : NULL;
        for (int i = 0; same && i < engine->shape.vocab_size; i++)
            same = unbroken[i] == restored[i] || fabsf(unbroken[i] - restored[i]) <= LOGIT_TOLERANCE;
        free(unbroken);
    }
    snapshot_free(&snapshot);
    engine_cut(engine, PROBE_SLOT, 0);
    return same;
}

static bool choose_layout(struct engine *engine, const struct model *model, bool whole_states, struct error *error) {
    const struct memory_layout opaque = {.kind = MEMORY_OPAQUE};
    engine->shape.layout = engine->layout = opaque;
    if (!decode_probe(engine, PROBE_TOKENS, 1))
        return backend_fail(error, ERROR_INVALID, "the engine cannot run this model with these settings");
    enum memory_kind kind = whole_states ? MEMORY_OPAQUE : kind_of(model);
    if (kind != MEMORY_OPAQUE) {
        bool learned = learn_layout(engine, kind);
        // A token attends to itself and the window's other positions.
        engine->layout.window_rows = has_window(kind) ? llama_model_n_swa(model_handle(model)) - 1 : 0;
        engine->shape.layout = engine->layout;
        if (learned && engine_restores_exactly(engine))
            return true;
        log_line(LOG_WARNING, "this model's memory layout is unknown, so the cache stores whole states");
    }
    engine->shape.layout = engine->layout = opaque;
    engine_cut(engine, PROBE_SLOT, 0);
    return engine_restores_exactly(engine) ||
           fail(error, ERROR_INTERNAL,
                "the engine does not restore this model's state exactly, so it cannot be served");
}

bool engine_calibrate(struct engine *engine, const struct model *model, bool whole_states, struct error *error) {
    if (!choose_layout(engine, model, whole_states, error))
        return false;
    engine->shape.foreign_rows_cost = engine->shape.unified && !llama_model_is_recurrent(model_handle(model)) &&
                                      !kernel_hook_attends(engine->kernels);
    return true;
}
