// Decodes the cells of an image, from their embeddings.
#include <stdlib.h>

#include "base/memory.h"
#include "engine/context.h"

enum { AXES = 4 }; // of a position under M-RoPE: time, y, x, and one that is unused

// libllama takes the positions of each axis together. Without M-RoPE it reads only the first.
static llama_pos *place_cells(const struct positions *positions, int first, int count) {
    llama_pos *places = alloc_zeroed((size_t)count * AXES, sizeof *places);
    for (int i = 0; i < count; i++) {
        struct cell_place place = positions_place(positions, first + i);
        places[i] = place.position;
        places[count + i] = place.y;
        places[2 * count + i] = place.x;
    }
    return places;
}

int32_t context_decode_image(struct engine *engine, const struct span *span, struct image_rows rows) {
    struct positions *positions = &engine->positions[span->slot];
    int length = engine_length(engine, span->slot);
    positions_append(positions, length, span->tokens, span->count);
    struct llama_batch batch = engine->batch;
    batch.token = NULL;
    batch.embd = (float *)rows.values;
    batch.pos = place_cells(positions, length, span->count);
    if (!rows.causal)
        llama_set_causal_attn(engine->context, false);
    int32_t status = llama_decode(engine->context, batch);
    llama_synchronize(engine->context);
    if (!rows.causal)
        llama_set_causal_attn(engine->context, true);
    free(batch.pos);
    if (status != 0)
        positions_cut(positions, length);
    return status;
}
