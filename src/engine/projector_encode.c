// From an image's file to its pixels, and from those to its embedding.
#include <string.h>

#include "base/checksum.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "engine/backend.h"
#include "engine/projector_internal.h"

// The decoder inside libmtmd. Its own helper is not used, because that hands a file which fails here to ffmpeg.
uint8_t *stbi_load_from_memory(const uint8_t *file, int size, int *width, int *height, int *channels, int wanted);
void stbi_image_free(void *pixels);
int stbi_zlib_decode_buffer(char *out, int room, const char *deflated, int size);

// The decoder would inflate a PNG to any size, whatever its header says.
static bool inflates_within_its_size(const struct image *image) {
    enum { PIXEL_BYTES_MAX = 8 };
    int size = PIXEL_BYTES_MAX * (image->header.width + 1) * (image->header.height + 1);
    struct buffer deflated = {0};
    bool fits = image_file_deflated((struct text){(const char *)image->file->data, image->file->size}, &deflated);
    if (fits && deflated.size) {
        struct blob *room = blob_new((size_t)size);
        fits = room && stbi_zlib_decode_buffer((char *)room->data, size, deflated.data, (int)deflated.size) >= 0;
        blob_release(room);
    }
    buffer_free(&deflated);
    return fits;
}

// RGB, for stbi_image_free; or NULL.
static uint8_t *decode(const struct image *image, struct error *error) {
    const struct image_header *header = &image->header;
    int width = 0, height = 0, channels = 0;
    log_line(LOG_DEBUG, "decoding a %s of %dx%d pixels", header->format, header->width, header->height);
    uint8_t *pixels = NULL;
    if (inflates_within_its_size(image))
        pixels = stbi_load_from_memory(image->file->data, (int)image->file->size, &width, &height, &channels, 3);
    if (pixels && width == header->width && height == header->height)
        return pixels;
    stbi_image_free(pixels);
    fail(error, ERROR_INVALID,
         "the image, a %s of %dx%d pixels, is cut short, broken or of a kind that cannot be decoded", header->format,
         header->width, header->height);
    return NULL;
}

bool projector_check(struct projector *projector, const struct tenant *tenant, const struct image *image,
                     struct error *error) {
    uint64_t hash =
        XXH3_64bits_withSeed(image->digest, sizeof image->digest, XXH3_64bits(tenant->digest, sizeof tenant->digest));
    _Atomic uint64_t *checked = &projector->checked[hash % CHECKED_KEPT];
    if (*checked == hash)
        return true;
    uint8_t *pixels = decode(image, error);
    if (!pixels)
        return false;
    stbi_image_free(pixels);
    *checked = hash;
    return true;
}

static struct blob *encode_chunk(struct projector *projector, const mtmd_input_chunk *chunk, struct error *error) {
    double start = clock_now();
    size_t cells = mtmd_input_chunk_get_n_tokens(chunk);
    backend_forget_errors();
    if (mtmd_encode_chunk(projector->context, chunk) != 0) {
        backend_fail(error, ERROR_INTERNAL, "the projector failed on an image");
        return NULL;
    }
    struct blob *rows = blob_new(cells * projector->facts.row_bytes);
    if (!rows) {
        fail(error, ERROR_UNAVAILABLE, "there is no memory for an image's embedding");
        return NULL;
    }
    memcpy(rows->data, mtmd_get_output_embd(projector->context), rows->size);
    log_line(LOG_DEBUG, "encoded an image as %zu tokens in %.2f s", cells, clock_now() - start);
    return rows;
}

static const mtmd_input_chunk *find_tile(const mtmd_input_chunks *chunks, int index) {
    const mtmd_input_chunk *chunk;
    for (size_t i = 0; (chunk = mtmd_input_chunks_get(chunks, i)); i++)
        if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_IMAGE && index-- == 0)
            break;
    return chunk;
}

static struct blob *encode_tile(struct projector *projector, struct tile tile, struct error *error) {
    uint8_t *pixels = decode(tile.image, error);
    if (!pixels)
        return NULL;
    mtmd_input_chunks *chunks =
        projector_split(projector, tile.image->header.width, tile.image->header.height, pixels, error);
    stbi_image_free(pixels);
    if (!chunks)
        return NULL;
    const mtmd_input_chunk *chunk = find_tile(chunks, tile.index);
    struct blob *rows = chunk ? encode_chunk(projector, chunk, error) : NULL;
    if (!chunk)
        fail(error, ERROR_INTERNAL, "the projector cut an image into fewer tiles than its size called for");
    mtmd_input_chunks_free(chunks);
    return rows;
}

struct encoding {
    struct projector *projector;
    struct tile tile;
    struct error *error;
    struct blob *rows;
};

static void *run_encoding(void *context) {
    struct encoding *encoding = context;
    encoding->rows = encode_tile(encoding->projector, encoding->tile, encoding->error);
    return NULL;
}

// OpenMP keeps a team for each thread that has run a graph, until that thread ends, and a second team slows the
// model's.
struct blob *projector_encode(struct projector *projector, struct tile tile, struct error *error) {
    struct encoding encoding = {projector, tile, error, NULL};
    pthread_t thread;
    if (thread_start(&thread, run_encoding, &encoding))
        pthread_join(thread, NULL);
    else
        fail(error, ERROR_UNAVAILABLE, "a thread could not be started");
    return encoding.rows;
}
