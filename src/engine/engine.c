// Opens the context and decodes in it. Invariant: the ledger's length of a slot is what libllama has consumed there.
#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "engine/backend.h"
#include "engine/draft.h"
#include "engine/kernel_hook.h"
#include "engine/model.h"

// Attention over fewer stray cells than this is not worth a copy of every slot.
enum { STRAY_CELLS_TOLERATED = 1024 };

static bool is_past_deadline(void *context) {
    double deadline = ((struct engine *)context)->deadline;
    return deadline > 0 && clock_now() > deadline;
}

void engine_set_deadline(struct engine *engine, double deadline) {
    engine->deadline = deadline;
}

struct engine *context_open(const struct model *model, struct llama_context_params params, bool own_kernels,
                            struct error *error) {
    const struct model_facts *facts = model_facts(model);
    struct engine *engine = alloc_zeroed(1, sizeof *engine);
    engine->ledger = ledger_new(facts->slots);
    engine->logits_index = alloc_zeroed((size_t)facts->slots, sizeof *engine->logits_index);
    engine->positions = alloc_zeroed((size_t)facts->slots, sizeof *engine->positions);
    engine->marks = alloc_zeroed((size_t)facts->slots, sizeof *engine->marks);
    if (own_kernels && !facts->uses_gpu)
        engine->kernels = kernel_hook_new(&params);
    params.abort_callback = is_past_deadline;
    params.abort_callback_data = engine;
    backend_forget_errors();
    engine->context = llama_init_from_model(model_handle(model), params);
    if (!engine->context) {
        backend_fail(error, ERROR_INVALID, "the engine cannot make the context, so try a smaller -c");
        context_close(engine);
        return NULL;
    }
    engine->memory = llama_get_memory(engine->context);
    engine->batch = llama_batch_init((int32_t)llama_n_batch(engine->context), 0, 1);
    engine->shape = (struct engine_shape){
        .slots = facts->slots,
        .context = (int)llama_n_ctx_seq(engine->context),
        .vocab_size = llama_vocab_n_tokens(llama_model_get_vocab(model_handle(model))),
        .unified = params.kv_unified,
    };
    engine_limit_calls(engine, model);
    return engine;
}

void context_close(struct engine *engine) {
    if (!engine)
        return;
    llama_batch_free(engine->batch);
    llama_free(engine->context);
    if (engine->kernels)
        kernel_hook_free(engine->kernels);
    for (int slot = 0; slot < engine->ledger.slots; slot++) {
        buffer_free(&engine->marks[slot].blob);
        positions_free(&engine->positions[slot]);
    }
    free(engine->positions);
    free(engine->marks);
    free(engine->logits_index);
    ledger_free(&engine->ledger);
    section_format_free(&engine->rows_format);
    section_format_free(&engine->window_format);
    buffer_free(&engine->no_state);
    buffer_free(&engine->transfer);
    buffer_free(&engine->drafts);
    free(engine);
}

static bool add_drafter(struct engine *engine, const struct model *model, const struct engine_options *options,
                        struct error *error) {
    bool added = drafter_open(engine, model, options, error) &&
                 (engine_restores_exactly(engine) ||
                  fail(error, ERROR_INTERNAL, "its state cannot be saved and restored beside the model's"));
    return added || fail_within(error, "drafts from %s", model_facts(model_drafter(model))->path);
}

struct engine *engine_open(const struct model *model, const struct engine_options *options, struct error *error) {
    struct engine *engine = context_open(model, *model_context_params(model), options->own_kernels, error);
    if (!engine || !engine_calibrate(engine, model, options->whole_states, error) ||
        (model_drafter(model) && !add_drafter(engine, model, options, error))) {
        engine_close(engine);
        return NULL;
    }
    engine_limit_drafts(engine, model, &options->drafts);
    engine->shape.kernels = engine->kernels ? kernel_hook_describe(engine->kernels) : "the engine's";
    return engine;
}

void engine_close(struct engine *engine) {
    if (engine)
        drafter_close(engine->drafter);
    context_close(engine);
}

const struct engine_shape *engine_shape(const struct engine *engine) {
    return &engine->shape;
}

int engine_length(const struct engine *engine, int slot) {
    return ledger_length(&engine->ledger, slot);
}

int engine_room(const struct engine *engine, int slot, int donor, int rows) {
    return engine->shape.context -
           (engine_pools_cells(&engine->shape) ? ledger_cells(&engine->ledger, slot, donor, rows) : rows);
}

bool context_can_cut(struct engine *engine, int slot, int length) {
    const struct memory_layout *layout = &engine->layout;
    if (length == 0 || length == engine_length(engine, slot) || layout->kind == MEMORY_DENSE)
        return true;
    if (layout->kind != MEMORY_WINDOW)
        return false;
    // Asked afresh each time, because other slots recycle the cells that have left this one's window.
    llama_pos oldest = llama_memory_seq_pos_min(engine->memory, slot);
    return oldest >= 0 && oldest <= MAX(0, length - layout->window_rows);
}

void context_cut(struct engine *engine, int slot, int length) {
    assert(length <= engine_length(engine, slot) && context_can_cut(engine, slot, length));
    if (length == 0 || length < engine_length(engine, slot))
        llama_memory_seq_rm(engine->memory, slot, position_of(engine, slot, length), -1);
    ledger_resize(&engine->ledger, slot, length);
    positions_cut(&engine->positions[slot], length);
}

bool engine_can_cut(struct engine *engine, int slot, int length) {
    return context_can_cut(engine, slot, length) &&
           (!engine->drafter || drafter_can_cut(engine->drafter, slot, length));
}

void engine_cut(struct engine *engine, int slot, int length) {
    context_cut(engine, slot, length);
    if (engine->drafter)
        drafter_cut(engine->drafter, slot, length);
}

// The engine's attention spans every cell up to the highest in use, so a short sequence that was placed behind a long
// one goes on paying for it after it has left. Moving all sequences down ends that.
static bool pack_cells(struct engine *engine) {
    int slots = engine->shape.slots;
    long total = 0;
    for (int slot = 0; slot < slots; slot++)
        total += engine_length(engine, slot);
    if (engine->cells_reached <= 2 * total + STRAY_CELLS_TOLERATED)
        return true;
    log_line(LOG_DEBUG, "packing %ld cells that were spread over %d", total, engine->cells_reached);
    struct buffer *blobs = alloc_zeroed((size_t)slots, sizeof *blobs);
    for (int slot = 0; slot < slots; slot++)
        if (engine_length(engine, slot) && !engine_get_blob(engine, slot, 0, &blobs[slot]))
            buffer_free(&blobs[slot]);
    llama_memory_clear(engine->memory, false);
    bool whole = true;
    for (int slot = 0; slot < slots; slot++) {
        int length = engine_length(engine, slot);
        ledger_resize(&engine->ledger, slot, 0);
        if (blobs[slot].size && engine_set_blob(engine, slot, 0, buffer_text(&blobs[slot])))
            ledger_resize(&engine->ledger, slot, length);
        else
            engine_cut(engine, slot, 0);
        whole &= engine_length(engine, slot) == length;
        buffer_free(&blobs[slot]);
    }
    free(blobs);
    engine->cells_reached = 0;
    return whole;
}

static void fill_batch(struct engine *engine, const struct span *spans, int count) {
    struct llama_batch *batch = &engine->batch;
    batch->n_tokens = 0;
    for (const struct span *span = spans; span < spans + count; span++) {
        assert(span->count > 0 && batch->n_tokens + span->count <= engine->shape.call_tokens);
        assert(engine->shape.mixes_lengths || span->count == spans->count);
        llama_pos next = position_of(engine, span->slot, engine_length(engine, span->slot));
        for (int i = 0; i < span->count; i++) {
            int at = batch->n_tokens++;
            batch->token[at] = span->tokens[i];
            batch->pos[at] = next + i;
            batch->n_seq_id[at] = 1;
            batch->seq_id[at][0] = span->slot;
            batch->logits[at] = (int8_t)(span->wants_logits && i >= span->count - 1 - span->drafted);
        }
        engine->logits_index[span->slot] = batch->n_tokens - 1;
    }
}

static enum decode_result run_batch(struct engine *engine, const struct span *spans, int count,
                                    struct image_rows image) {
    if (engine->shape.foreign_rows_cost && !pack_cells(engine))
        return DECODE_FAILED;
    fill_batch(engine, spans, count);
    // A recurrent model has room for any number of tokens, but its drafter may not.
    if (engine->drafter && engine_pools_cells(&engine->shape) && !engine->layout.row_bytes &&
        engine->batch.n_tokens > engine_room(engine, 0, 0, engine_length(engine, 0)))
        return DECODE_NO_ROOM;
    int32_t status =
        image.values ? context_decode_image(engine, spans, image) : llama_decode(engine->context, engine->batch);
    llama_synchronize(engine->context);
    if (status == 1)
        return DECODE_NO_ROOM;
    if (status == 0 && engine->drafter)
        drafter_follow(engine->drafter, spans, count);
    for (const struct span *span = spans; span < spans + count; span++) {
        // After a failure a recurrent state is corrupt while libllama still counts the tokens.
        if (status == 0)
            ledger_resize(&engine->ledger, span->slot, engine_length(engine, span->slot) + span->count);
        else
            engine_cut(engine, span->slot, 0);
    }
    if (engine->shape.foreign_rows_cost)
        engine->cells_reached =
            MAX(engine->cells_reached, ledger_cells(&engine->ledger, 0, 0, engine_length(engine, 0)));
    return status == 0 ? DECODE_DONE : DECODE_FAILED;
}

enum decode_result engine_decode(struct engine *engine, const struct span *spans, int count) {
    enum decode_result result = run_batch(engine, spans, count, (struct image_rows){0});
    for (int i = 0; result != DECODE_DONE && i < count; i++)
        engine->marks[spans[i].slot].length = 0;
    return result;
}

enum decode_result engine_decode_image(struct engine *engine, const struct span *span, struct image_rows rows) {
    return run_batch(engine, span, 1, rows);
}

const float *engine_logits_before(struct engine *engine, int slot, int drafted) {
    return llama_get_logits_ith(engine->context, engine->logits_index[slot] - drafted);
}

const float *engine_logits(struct engine *engine, int slot) {
    return engine_logits_before(engine, slot, 0);
}
