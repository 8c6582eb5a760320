#include "engine/image_file.h"

#include <stdint.h>
#include <stdlib.h>

#include "base/memory.h"

#define PNG_MAGIC "\x89PNG\r\n\x1A\n"

struct size {
    int64_t width, height; // 0 if the header is broken
};

// A number that reaches past the end of the file is 0.
static int64_t number_at(struct text file, size_t at, size_t bytes, bool big_endian) {
    int64_t number = 0;
    for (size_t i = 0; i < bytes && at + bytes <= file.size; i++)
        number = number << 8 | (uint8_t)file.data[at + (big_endian ? i : bytes - 1 - i)];
    return number;
}

static bool has_at(struct text file, size_t at, struct text bytes) {
    return at <= file.size && text_starts_with(text_slice(file, at, file.size), bytes);
}

static struct size png_size(struct text file) {
    if (!has_at(file, 12, TEXT("IHDR")))
        return (struct size){0};
    return (struct size){number_at(file, 16, 4, true), number_at(file, 20, 4, true)};
}

// Segments are passed by their lengths, as the decoder passes them, so that both find the same frame.
static struct size jpeg_size(struct text file) {
    enum { FILL = 0xFF, FIRST_FRAME = 0xC0, LAST_FRAME = 0xCF, HUFFMAN_TABLES = 0xC4, SCAN = 0xDA };
    for (size_t at = 2; at + 1 < file.size;) {
        int64_t marker = number_at(file, at + 1, 1, true);
        if (number_at(file, at, 1, true) != FILL || marker == FILL) {
            at++;
        } else if (marker == SCAN) {
            break;
        } else if (FIRST_FRAME <= marker && marker <= LAST_FRAME && marker != HUFFMAN_TABLES) {
            return (struct size){number_at(file, at + 7, 2, true), number_at(file, at + 5, 2, true)};
        } else {
            at += 2 + (size_t)number_at(file, at + 2, 2, true);
        }
    }
    return (struct size){0};
}

static struct size gif_size(struct text file) {
    return (struct size){number_at(file, 6, 2, false), number_at(file, 8, 2, false)};
}

// A negative height means that the top row comes first.
static struct size bmp_size(struct text file) {
    enum { OLDEST_HEADER_BYTES = 12 };
    if (number_at(file, 14, 4, false) == OLDEST_HEADER_BYTES)
        return (struct size){number_at(file, 18, 2, false), number_at(file, 20, 2, false)};
    return (struct size){number_at(file, 18, 4, false), llabs((int32_t)number_at(file, 22, 4, false))};
}

static const struct format {
    const char *name;
    size_t magic_at;
    const char *magic;
    struct size (*size)(struct text file); // NULL for a format that is known only in order to name it
} formats[] = {
    {"PNG", 0, PNG_MAGIC, png_size}, {"JPEG", 0, "\xFF\xD8\xFF", jpeg_size},
    {"GIF", 0, "GIF8", gif_size},    {"BMP", 0, "BM", bmp_size},
    {"WebP", 8, "WEBP", NULL},       {"HEIF or AVIF", 4, "ftyp", NULL},
    {"TIFF", 0, "II*", NULL},        {"PDF", 0, "%PDF", NULL},
    {"SVG", 0, "<svg", NULL},
};

static bool check_size(const char *format, struct size size, struct error *error) {
    long long width = size.width, height = size.height;
    if (width == 0 || height == 0)
        return fail(error, ERROR_INVALID, "the image is a broken %s: its header gives no size", format);
    if (MAX(width, height) > IMAGE_SIDE_MAX || width * height > IMAGE_MEGAPIXELS_MAX * 1000000LL)
        return fail(error, ERROR_INVALID,
                    "the image is too large: %lldx%lld pixels, and the limits are %d a side and %d megapixels", width,
                    height, IMAGE_SIDE_MAX, IMAGE_MEGAPIXELS_MAX);
    if (MAX(width, height) > IMAGE_RATIO_MAX * MIN(width, height))
        return fail(error, ERROR_INVALID, "the image is too thin: %lldx%lld pixels, and the limit is %d to 1", width,
                    height, IMAGE_RATIO_MAX);
    return true;
}

bool image_file_inspect(struct text file, struct image_header *header, struct error *error) {
    const struct format *format = formats;
    while (format < formats + COUNT_OF(formats) && !has_at(file, format->magic_at, text_of(format->magic)))
        format++;
    bool known = format < formats + COUNT_OF(formats);
    if (!known || !format->size)
        return fail(error, ERROR_INVALID, "the image's format is %s; send PNG, JPEG, GIF or BMP",
                    known ? format->name : "unknown");
    struct size size = format->size(file);
    if (!check_size(format->name, size, error))
        return false;
    *header = (struct image_header){format->name, (int)size.width, (int)size.height};
    return true;
}

bool image_file_deflated(struct text file, struct buffer *out) {
    enum { HEADING = 8, CHECKSUM = 4 }; // around each chunk
    if (!has_at(file, 0, TEXT(PNG_MAGIC)))
        return true;
    for (size_t at = sizeof PNG_MAGIC - 1; at + HEADING <= file.size && !has_at(file, at + 4, TEXT("IEND"));) {
        size_t end = MIN(file.size, at + HEADING + (size_t)number_at(file, at, 4, true));
        if (has_at(file, at + 4, TEXT("CgBI")))
            return false;
        if (has_at(file, at + 4, TEXT("IDAT")))
            buffer_append_text(out, text_slice(file, at + HEADING, end));
        at = end + CHECKSUM;
    }
    return true;
}
