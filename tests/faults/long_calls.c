// Lets a call span several micro-batches whatever the model, as libllama's interface allows.
#include "engine/context.h"

void engine_limit_calls(struct engine *engine, const struct model *model) {
    (void)model;
    engine->shape.call_tokens = (int)llama_n_batch(engine->context);
    engine->shape.mixes_lengths = true;
}
