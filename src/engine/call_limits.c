// What one llama_decode call may hold. It has a file to itself so that a test can link a wrong one.
#include "engine/context.h"
#include "engine/model.h"

void engine_limit_calls(struct engine *engine, const struct model *model) {
    const struct llama_model *handle = model_handle(model);
    // A call must be one micro-batch on a window model: while placing a later micro-batch, libllama drops window cells
    // that an earlier one still needs, and the logits are silently wrong. Elsewhere only GPUs gain from longer calls.
    bool several = llama_model_n_swa(handle) == 0 && model_facts(model)->uses_gpu;
    engine->shape.call_tokens = (int)(several ? llama_n_batch(engine->context) : llama_n_ubatch(engine->context));
    // These give each sequence in a micro-batch the same number of tokens, so unequal spans would make several.
    engine->shape.mixes_lengths =
        engine->shape.unified && !llama_model_is_recurrent(handle) && !llama_model_is_hybrid(handle);
}
