// Opens the drafter, keeps it in step with the engine, and has it guess.
//
// A prediction head reads each token together with the engine's hidden row of the token before. To guess further it
// reads its own guess and its own hidden row. A draft model reads only tokens.
#include <assert.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "engine/draft_choice.h"
#include "engine/draft_internal.h"

// Reading this many tokens at once costs little more for each than reading a whole prompt does.
enum { LAG_MAX = 64 };

// libllama exports these two only under their C++ names, which changed after b9222.
static void *find_function(const char *name, const char *older_name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    return function ? function : dlsym(RTLD_DEFAULT, older_name);
}

static bool expose_hidden_rows(struct drafter *drafter, struct error *error) {
    typedef void exposer(struct llama_context *, bool on, bool only_with_logits);
    exposer *expose = (exposer *)find_function("_Z26llama_set_embeddings_nextnP13llama_contextbb",
                                               "_Z29llama_set_embeddings_pre_normP13llama_contextbb");
    drafter->hidden_row = (float *(*)(struct llama_context *, int32_t))find_function(
        "_Z30llama_get_embeddings_nextn_ithP13llama_contexti",
        "_Z33llama_get_embeddings_pre_norm_ithP13llama_contexti");
    if (!expose || !drafter->hidden_row)
        return fail(error, ERROR_UNSUPPORTED, "this engine does not give the hidden rows that a prediction head reads");
    expose(drafter->engine->context, true, false);
    expose(drafter->context->context, true, true);
    return true;
}

bool drafter_open(struct engine *engine, const struct model *model, const struct engine_options *options,
                  struct error *error) {
    const struct model *source = model_drafter(model);
    struct llama_context_params params = *model_context_params(source);
#if ENGINE_HAS_OTHER_CONTEXT
    params.ctx_other = engine->context;
#endif
    struct drafter *drafter = engine->drafter = alloc_zeroed(1, sizeof *drafter);
    *drafter = (struct drafter){
        .kind = model_drafter_kind(source),
        .engine = engine,
        .context = context_open(source, params, options->own_kernels, error),
        .lags = alloc_zeroed((size_t)engine->shape.slots, sizeof *drafter->lags),
        .least_probability = options->drafts.least_probability,
    };
    if (!drafter->context)
        return false;
    if (drafter->kind != DRAFTER_MODEL) {
        drafter->width = (size_t)llama_model_n_embd_out(model_handle(model));
        drafter->context->batch.embd = // llama_batch_free frees it
            alloc_zeroed((size_t)drafter->context->shape.call_tokens * drafter->width, sizeof(float));
        if (!expose_hidden_rows(drafter, error))
            return false;
    }
    for (int slot = 0; slot < engine->shape.slots; slot++)
        drafter_reset(drafter, slot, 0);
    return (drafter->kind == DRAFTER_ASSISTANT ||
            engine_calibrate(drafter->context, source, engine->layout.kind == MEMORY_OPAQUE, error)) &&
           drafter_join_layouts(drafter, error);
}

void drafter_close(struct drafter *drafter) {
    if (!drafter)
        return;
    for (int slot = 0; slot < drafter->engine->shape.slots; slot++) {
        tokens_free(&drafter->lags[slot].tokens);
        free(drafter->lags[slot].hidden);
    }
    free(drafter->lags);
    context_close(drafter->context);
    free(drafter);
}

static void reserve_hidden(const struct drafter *drafter, struct lag *lag) {
    size_t floats = ((size_t)lag->tokens.count + 1) * drafter->width;
    lag->hidden = alloc_grow(lag->hidden, &lag->capacity, MAX(floats, 1), sizeof(float));
}

static float *hidden_before(const struct drafter *drafter, const struct lag *lag, int index) {
    return lag->hidden + (size_t)index * drafter->width;
}

static void copy_hidden(const struct drafter *drafter, float *to, const float *from, int rows) {
    if (drafter->width)
        memmove(to, from, (size_t)rows * drafter->width * sizeof(float));
}

void drafter_reset(struct drafter *drafter, int slot, int length) {
    struct lag *lag = &drafter->lags[slot];
    lag->first = length;
    lag->tokens.count = 0;
    lag->lost = false;
    reserve_hidden(drafter, lag);
    memset(lag->hidden, 0, drafter->width * sizeof(float));
}

// Vocabularies may differ in their padding, and a drafter sees no images.
// Reading another token in the place of one can only spoil a draft.
static void append_token(const struct drafter *drafter, struct lag *lag, token_id token) {
    token = 0 <= token && token < drafter->context->shape.vocab_size ? token : 0;
    tokens_append(&lag->tokens, &token, 1);
    reserve_hidden(drafter, lag);
}

// Has the drafter's context read the lag's tokens [from, to).
static bool read_lag(struct drafter *drafter, int slot, int from, int to, bool wants_logits) {
    struct lag *lag = &drafter->lags[slot];
    struct engine *context = drafter->context;
    for (int count; from < to; from += count) {
        count = MIN(to - from, context->shape.call_tokens);
        copy_hidden(drafter, context->batch.embd, hidden_before(drafter, lag, from), count);
        struct span span = {slot, lag->tokens.ids + from, count, wants_logits && from + count == to, 0};
        if (engine_decode(context, &span, 1) != DECODE_DONE)
            return false;
    }
    return true;
}

static void lose(struct drafter *drafter, int slot) {
    log_line(LOG_WARNING, "the drafter failed, so a request goes on without it and is not cached");
    context_cut(drafter->context, slot, 0);
    drafter->lags[slot].lost = true;
}

// Drops the first `count` tokens of the lag, which the context has read.
static void pass_over(const struct drafter *drafter, struct lag *lag, int count) {
    lag->first += count;
    lag->tokens.count -= count;
    memmove(lag->tokens.ids, lag->tokens.ids + count, (size_t)lag->tokens.count * sizeof(token_id));
    copy_hidden(drafter, lag->hidden, hidden_before(drafter, lag, count), lag->tokens.count + 1);
}

static bool advance(struct drafter *drafter, int slot, int length) {
    struct lag *lag = &drafter->lags[slot];
    int count = length - lag->first;
    if (lag->lost || count == 0)
        return !lag->lost;
    assert(0 < count && count <= lag->tokens.count);
    if (drafter->kind != DRAFTER_ASSISTANT && !read_lag(drafter, slot, 0, count, false)) {
        lose(drafter, slot);
        return false;
    }
    pass_over(drafter, lag, count);
    return true;
}

bool drafter_catch_up(struct drafter *drafter, int slot) {
    return advance(drafter, slot, engine_length(drafter->engine, slot));
}

void drafter_follow(struct drafter *drafter, const struct span *spans, int count) {
    for (int index = 0; count > 0; index += spans->count, spans++, count--) {
        struct lag *lag = &drafter->lags[spans->slot];
        if (lag->lost)
            continue;
        int start = engine_length(drafter->engine, spans->slot);
        lag->tokens.count = start - lag->first;
        for (int i = 0; i < spans->count; i++) {
            append_token(drafter, lag, spans->tokens[i]);
            if (drafter->width)
                copy_hidden(drafter, hidden_before(drafter, lag, lag->tokens.count),
                            drafter->hidden_row(drafter->engine->context, index + i), 1);
        }
        int settled = spans->drafted ? start : start + spans->count;
        if (settled - lag->first >= LAG_MAX)
            advance(drafter, spans->slot, settled);
    }
}

bool drafter_can_cut(struct drafter *drafter, int slot, int length) {
    const struct lag *lag = &drafter->lags[slot];
    return lag->lost || length >= lag->first || drafter->kind == DRAFTER_ASSISTANT ||
           context_can_cut(drafter->context, slot, length);
}

void drafter_cut(struct drafter *drafter, int slot, int length) {
    struct lag *lag = &drafter->lags[slot];
    if (lag->lost && length > 0)
        return;
    if (length > 0 && length >= lag->first) {
        lag->tokens.count = MIN(lag->tokens.count, length - lag->first);
        return;
    }
    if (drafter->kind != DRAFTER_ASSISTANT)
        context_cut(drafter->context, slot, length);
    drafter_reset(drafter, slot, length);
}

// Guesses on from the lag's last token, and leaves the guesses in the context and the lag. Returns -1 on a failure.
static int guess(struct drafter *drafter, int slot, int most, token_id *draft) {
    struct lag *lag = &drafter->lags[slot];
    struct engine *context = drafter->context;
    int vocab_size = MIN(context->shape.vocab_size, drafter->engine->shape.vocab_size);
    for (int count = 0, read = 0;; read = lag->tokens.count - 1) {
        // An assistant attends to the engine's rows, and makes every guess from the position after them.
        if (drafter->kind == DRAFTER_ASSISTANT) {
            read = lag->tokens.count - 1;
            ledger_resize(&context->ledger, slot, engine_length(drafter->engine, slot));
        }
        if (!read_lag(drafter, slot, read, lag->tokens.count, true))
            return -1;
        draft[count] = draft_choose(engine_logits(context, slot), vocab_size, drafter->least_probability);
        if (draft[count] < 0 || ++count == most)
            return count;
        if (drafter->width)
            copy_hidden(drafter, hidden_before(drafter, lag, lag->tokens.count),
                        drafter->hidden_row(context->context, context->logits_index[slot]), 1);
        append_token(drafter, lag, draft[count - 1]);
    }
}

// Afterwards the context is at the engine's length again.
static int guess_and_return(struct drafter *drafter, int slot, int most, token_id *draft) {
    struct engine *context = drafter->context;
    if (drafter->kind == DRAFTER_ASSISTANT)
        return guess(drafter, slot, most, draft);
    int length = engine_length(drafter->engine, slot);
    // A window can lose cells from one step to the next, so only a dense memory needs no mark.
    if (context->layout.kind != MEMORY_DENSE && !(drafter_catch_up(drafter, slot) && engine_mark(context, slot)))
        return 0;
    int count = guess(drafter, slot, most, draft);
    return count >= 0 && context_take_back(context, slot, length) == length ? count : -1;
}

int engine_propose(struct engine *engine, int slot, const struct tokens *text, int most, token_id *draft) {
    struct drafter *drafter = engine->drafter;
    struct lag *lag = &drafter->lags[slot];
    int known = text->count - 1;
    if (lag->lost || lag->first + lag->tokens.count != known ||
        (drafter->kind == DRAFTER_ASSISTANT && engine_length(engine, slot) != known))
        return 0;
    append_token(drafter, lag, text->ids[known]);
    int count = guess_and_return(drafter, slot, most, draft);
    lag->tokens.count = known - lag->first;
    if (count < 0)
        lose(drafter, slot);
    else if (!lag->lost && drafter->kind != DRAFTER_ASSISTANT)
        pass_over(drafter, lag, engine_length(drafter->context, slot) - lag->first);
    return MAX(count, 0);
}

const struct engine *drafter_stored_context(const struct drafter *drafter) {
    return drafter->kind == DRAFTER_ASSISTANT ? NULL : drafter->context;
}
