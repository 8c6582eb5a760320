#include "engine/image.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/digest.h"
#include "base/memory.h"

static void write_label(struct image *image) {
    char digits[IMAGE_LABEL_DIGITS + 1];
    digest_to_hex(image->digest, IMAGE_LABEL_DIGITS / 2, digits);
    snprintf(image->label, sizeof image->label, IMAGE_LABEL_OPEN "%s" IMAGE_LABEL_CLOSE, digits);
}

const struct image *images_add(struct images *images, struct text file, struct error *error) {
    struct image image = {0};
    if (!image_file_inspect(file, &image.header, error))
        return NULL;
    SHA256((const uint8_t *)file.data, file.size, image.digest);
    write_label(&image);
    const struct image *known = images_find(images, text_of(image.label));
    if (known)
        return known;
    image.file = blob_copy(file.data, file.size);
    images->items = alloc_grow(images->items, &images->capacity, (size_t)images->count + 1, sizeof image);
    images->items[images->count] = image;
    return &images->items[images->count++];
}

void images_free(struct images *images) {
    for (int i = 0; i < images->count; i++) {
        blob_release(images->items[i].file);
        tokens_free(&images->items[i].tokens);
        free(images->items[i].tiles);
    }
    free(images->items);
    *images = (struct images){0};
}

const struct image *images_find(const struct images *images, struct text text) {
    for (int i = 0; i < images->count; i++)
        if (text_starts_with(text, (struct text){images->items[i].label, IMAGE_LABEL_BYTES}))
            return &images->items[i];
    return NULL;
}
