// Finds the tokens of an image. They depend on its size and its digest, so its pixels are not needed.
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "engine/backend.h"
#include "engine/projector_internal.h"

static mtmd_bitmap *new_bitmap(int width, int height, const uint8_t *pixels) {
#if ENGINE_HAS_PLACEHOLDER_IMAGES
    return mtmd_bitmap_init((uint32_t)width, (uint32_t)height, pixels);
#else
    uint8_t *black = pixels ? NULL : alloc_zeroed((size_t)width * (size_t)height, 3);
    mtmd_bitmap *bitmap = mtmd_bitmap_init((uint32_t)width, (uint32_t)height, pixels ? pixels : black);
    free(black);
    return bitmap;
#endif
}

mtmd_input_chunks *projector_split(struct projector *projector, int width, int height, const uint8_t *pixels,
                                   struct error *error) {
    mtmd_input_text text = {.text = mtmd_default_marker(), .parse_special = true};
#if ENGINE_IMAGE_TEXT_HAS_LENGTH
    text.text_len = strlen(text.text);
#endif
    mtmd_bitmap *bitmap = new_bitmap(width, height, pixels);
    mtmd_input_chunks *chunks = mtmd_input_chunks_init();
    backend_forget_errors();
    int32_t status = mtmd_tokenize(projector->context, chunks, &text, (const mtmd_bitmap *[]){bitmap}, 1);
    mtmd_bitmap_free(bitmap);
    if (status == 0)
        return chunks;
    mtmd_input_chunks_free(chunks);
    backend_fail(error, ERROR_INVALID, "the projector cannot take an image of this size");
    return NULL;
}

// The width of the grid in which the cells share a position, 0 if each has its own, or -1 for any other scheme.
static int find_columns(const struct projector *projector, const mtmd_input_chunk *chunk) {
    if (!mtmd_decode_use_mrope(projector->context))
        return 0;
    const mtmd_image_tokens *cells = mtmd_input_chunk_get_tokens_image(chunk);
    size_t count = mtmd_input_chunk_get_n_tokens(chunk);
    size_t columns = (size_t)mtmd_image_tokens_get_decoder_pos(cells, 0, count - 1).x + 1;
    bool regular =
        columns <= CELLS_COLUMNS_MAX && (size_t)mtmd_input_chunk_get_n_pos(chunk) == MAX(columns, count / columns);
    for (size_t i = 0; regular && i < count; i++) {
        struct mtmd_decoder_pos place = mtmd_image_tokens_get_decoder_pos(cells, 0, i);
        regular = place.t == 0 && place.x == i % columns && place.y == i / columns && place.z == 0;
    }
    return regular ? (int)columns : -1;
}

static bool append_chunk(const struct projector *projector, const mtmd_input_chunk *chunk, struct tokens *out,
                         struct error *error) {
    size_t count = mtmd_input_chunk_get_n_tokens(chunk);
    if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) {
        const token_id *ids = mtmd_input_chunk_get_tokens_text(chunk, &count);
        for (size_t i = 0; i < count; i++)
            if (ids[i] < 0)
                return fail(error, ERROR_INVALID, "the model lacks a token that the projector puts around images");
        tokens_append(out, ids, (int)count);
        return true;
    }
    if (count < CELLS_HEAD)
        return fail(error, ERROR_INVALID, "the image would have %zu tokens, and needs %d; see --image-min-tokens",
                    count, CELLS_HEAD);
    int columns = find_columns(projector, chunk);
    if (columns < 0)
        return fail(error, ERROR_UNSUPPORTED,
                    "the model numbers an image's positions in a way that Reprise does not know");
    cells_append(out, (uint8_t[CELLS_NAME_BYTES]){0}, (int)count, columns);
    return true;
}

bool projector_measure(struct projector *projector, int width, int height, struct tokens *out, struct error *error) {
    mtmd_input_chunks *chunks = projector_split(projector, width, height, NULL, error);
    if (!chunks)
        return false;
    bool measured = true;
    for (size_t i = 0; measured && i < mtmd_input_chunks_size(chunks); i++)
        measured = append_chunk(projector, mtmd_input_chunks_get(chunks, i), out, error);
    mtmd_input_chunks_free(chunks);
    return measured;
}

// Layouts are kept because an older engine scales a whole blank image to make one.
static bool find_layout(struct projector *projector, int width, int height, struct tokens *out, struct error *error) {
    pthread_mutex_lock(&projector->lock);
    for (const struct layout *kept = projector->layouts; !out->count && kept < projector->layouts + LAYOUTS_KEPT;
         kept++)
        if (kept->width == width && kept->height == height)
            tokens_append(out, kept->tokens.ids, kept->tokens.count);
    pthread_mutex_unlock(&projector->lock);
    if (out->count)
        return true;
    if (!projector_measure(projector, width, height, out, error))
        return false;
    pthread_mutex_lock(&projector->lock);
    struct layout *oldest = &projector->layouts[projector->layouts_made++ % LAYOUTS_KEPT];
    tokens_free(&oldest->tokens);
    *oldest = (struct layout){.width = width, .height = height};
    tokens_append(&oldest->tokens, out->ids, out->count);
    pthread_mutex_unlock(&projector->lock);
    return true;
}

static void add_tile(const struct projector *projector, struct image *image, const token_id *nameless, int count) {
    uint8_t source[sizeof projector->identity + sizeof image->digest + sizeof image->tile_count],
        name[CELLS_NAME_BYTES];
    memcpy(source, &projector->identity, sizeof projector->identity);
    memcpy(source + sizeof projector->identity, image->digest, sizeof image->digest);
    memcpy(source + sizeof source - sizeof image->tile_count, &image->tile_count, sizeof image->tile_count);
    SHA256(source, sizeof source, name);
    image->tiles[image->tile_count++] = image->tokens.count;
    cells_append(&image->tokens, name, count, cells_columns(nameless));
}

bool projector_lay_out(struct projector *projector, struct image *image, struct error *error) {
    struct tokens layout = {0};
    bool fits = find_layout(projector, image->header.width, image->header.height, &layout, error);
    image->tiles = alloc_zeroed((size_t)layout.count / CELLS_HEAD + 1, sizeof *image->tiles);
    for (int done = 0; fits && done < layout.count;) {
        int first = cells_next(layout.ids, done, layout.count);
        tokens_append(&image->tokens, layout.ids + done, first - done);
        if (first == layout.count)
            break;
        done = cells_end(layout.ids, first, layout.count);
        add_tile(projector, image, layout.ids + first, done - first);
        fits = projector->facts.causal || done - first <= projector->call_tokens ||
               fail(error, ERROR_INVALID, "the image has %d tokens, which this model must read at once, and -ub is %d",
                    done - first, projector->call_tokens);
    }
    tokens_free(&layout);
    return fits;
}
