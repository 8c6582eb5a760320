// An image that a request holds, and the tokens that stand for it.
#pragma once

#include "base/blob.h"
#include "base/cells.h"
#include "engine/image_file.h"
#include "engine/vocab.h"

// In a conversation's text an image is a marker byte, which valid UTF-8 never holds, and then its label.
// No control token is spelled with the label's brackets, so none can form across them.
#define IMAGE_LABEL_OPEN "⟦image:"
#define IMAGE_LABEL_CLOSE "⟧"
enum {
    IMAGE_MARKER = 0xFD,
    IMAGE_LABEL_DIGITS = 32,
    IMAGE_LABEL_BYTES = sizeof(IMAGE_LABEL_OPEN IMAGE_LABEL_CLOSE) - 1 + IMAGE_LABEL_DIGITS,
};

struct image {
    struct blob *file; // one owned reference
    struct image_header header;
    uint8_t digest[CELLS_NAME_BYTES]; // of the file
    char label[IMAGE_LABEL_BYTES + 1];

    // Set by projector_lay_out: the model's tokens around an image, and a run of cells for each of its tiles.
    struct tokens tokens;
    int *tiles; // owned; where each run starts
    int tile_count;
};

// No two have the same content. A zeroed list is empty.
struct images {
    struct image *items; // owned
    int count;
    size_t capacity;
};

// What the projector makes one run of cells from.
struct tile {
    const struct image *image; // NULL for none
    int index;
};

// Checks the file's header, and adds a copy of it unless the list has one. The result lives until the next call.
const struct image *images_add(struct images *images, struct text file, struct error *error);
void images_free(struct images *images);

// The image whose label `text` starts with, or NULL.
const struct image *images_find(const struct images *images, struct text text);

// The tile that a run of cells stands for. `images` may be NULL.
static inline struct tile images_find_tile(const struct images *images, const token_id *run) {
    for (int i = 0; images && i < images->count; i++) {
        const struct image *image = &images->items[i];
        for (int tile = 0; tile < image->tile_count; tile++)
            if (cells_same_image(image->tokens.ids + image->tiles[tile], run))
                return (struct tile){image, tile};
    }
    return (struct tile){0};
}

// The text of ids[at] for people to read, where a run of cells is one word.
static inline struct text image_spell_token(const struct vocab *vocab, const token_id *ids, int at) {
    if (!token_is_cell(ids[at]))
        return vocab_piece(vocab, ids[at]);
    return cells_inside(ids, at) ? TEXT("") : TEXT("⟦image⟧");
}
