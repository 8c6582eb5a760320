// Takes the rejected part of a draft out of a context.
//
// Rows and windows are cut. A recurrent state can be cut only if libllama keeps the states after the latest tokens,
// which costs that many times the memory in every slot. Otherwise it goes back to a copy, the mark.
#include <assert.h>
#include <limits.h>

#include "base/memory.h"
#include "engine/draft.h"
#include "engine/draft_params.h"

// Only a whole state gets this large, and copying it would take longer than any draft saves.
static const size_t MARK_BYTES_MAX = (size_t)1 << 30;

void engine_limit_drafts(struct engine *engine, const struct model *model, const struct draft_options *options) {
    enum memory_kind kind = engine->layout.kind;
    enum drafter_kind drafter = model_drafter(model) ? model_drafter_kind(model_drafter(model)) : DRAFTER_NONE;
    struct draft_limits *limits = &engine->shape.draft_limits;
    *limits = draft_limits_of(options, drafter);
    // One micro-batch, because a later one may move the recurrent states that an earlier one kept.
    limits->call_tokens = MIN((int)llama_n_ubatch(engine->context), draft_outputs(limits, engine->shape.slots));
    limits->unmarked_tokens = kind == MEMORY_DENSE || kind == MEMORY_WINDOW ? INT_MAX
                              : kind == MEMORY_HYBRID                       ? (int)llama_n_rs_seq(engine->context) + 1
                                                                            : 0;
    if (limits->model_tokens)
        buffer_printf(&engine->drafts, "up to %d tokens from the %s%s", limits->model_tokens,
                      drafter == DRAFTER_MODEL ? "draft model" : "prediction head",
                      limits->suffix_tokens ? ", or " : "");
    if (limits->suffix_tokens)
        buffer_printf(&engine->drafts, "up to %d tokens from suffix matches", limits->suffix_tokens);
    engine->shape.drafts = engine->drafts.size ? engine->drafts.data : NULL;
}

static llama_state_seq_flags mark_flags(const struct engine *engine) {
    return engine->layout.kind == MEMORY_OPAQUE ? 0 : LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;
}

bool engine_mark(struct engine *engine, int slot) {
    struct state_mark *mark = &engine->marks[slot];
    bool marked = context_state_bytes(engine, slot) <= MARK_BYTES_MAX &&
                  engine_get_blob(engine, slot, mark_flags(engine), &mark->blob);
    mark->length = marked ? engine_length(engine, slot) : 0;
    return mark->length > 0;
}

int context_take_back(struct engine *engine, int slot, int length) {
    struct state_mark *mark = &engine->marks[slot];
    int marked = mark->length;
    mark->length = 0;
    if (length == engine_length(engine, slot))
        return length;
    bool possible = true;
    if (marked) {
        assert(marked <= length);
        length = marked;
        possible = engine_set_blob(engine, slot, mark_flags(engine), buffer_text(&mark->blob));
    } else if (engine->layout.kind == MEMORY_WINDOW) {
        possible = context_can_cut(engine, slot, length);
    }
    if (possible && llama_memory_seq_rm(engine->memory, slot, position_of(engine, slot, length), -1))
        ledger_resize(&engine->ledger, slot, length);
    else
        context_cut(engine, slot, 0);
    return engine_length(engine, slot);
}

int engine_take_back(struct engine *engine, int slot, int length) {
    int reached = context_take_back(engine, slot, length);
    if (engine->drafter)
        drafter_cut(engine->drafter, slot, reached ? length : 0);
    return reached;
}
