// What the header of an image file says, which is checked before any pixel is decoded.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum {
    IMAGE_SIDE_MAX = 16384,
    IMAGE_MEGAPIXELS_MAX = 52, // a phone's largest photographs
    IMAGE_RATIO_MAX = 200,     // Qwen's own limit; a thinner image is stretched past what projectors have positions for
};

struct image_header {
    const char *format; // a constant, for people to read
    int width, height;
};

// Fails unless `file` starts as a PNG, JPEG, GIF or BMP within the limits.
bool image_file_inspect(struct text file, struct image_header *header, struct error *error);

// Appends the compressed pixels of a PNG, or nothing for another format. False for Apple's variant, which is no PNG.
bool image_file_deflated(struct text file, struct buffer *out);
