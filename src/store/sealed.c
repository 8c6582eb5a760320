#include "store/sealed.h"

#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"

enum { CHUNK_BYTES = 256 << 10 }; // still in the processor's cache when it is summed

struct sealed sealed_writer(FILE *file, const atomic_bool *stop) {
    struct sealed stream = {.file = file, .stop = stop, .checksum = alloc_required(XXH3_createState())};
    XXH3_128bits_reset(stream.checksum);
    return stream;
}

struct sealed sealed_reader(FILE *file, uint64_t size, const atomic_bool *stop) {
    struct sealed stream = sealed_writer(file, stop);
    stream.failed = size < SEAL_BYTES;
    stream.left = stream.failed ? 0 : size - SEAL_BYTES;
    return stream;
}

static bool goes_on(struct sealed *stream) {
    stream->failed |= stream->stop && *stream->stop;
    return !stream->failed;
}

void sealed_write(struct sealed *stream, const void *data, size_t size) {
    for (size_t at = 0; at < size && goes_on(stream); at += CHUNK_BYTES) {
        size_t chunk = MIN(size - at, CHUNK_BYTES);
        XXH3_128bits_update(stream->checksum, (const char *)data + at, chunk);
        stream->failed = fwrite((const char *)data + at, 1, chunk, stream->file) != chunk;
    }
}

bool sealed_read(struct sealed *stream, void *data, size_t size) {
    stream->failed |= size > stream->left;
    for (size_t at = 0; at < size && goes_on(stream); at += CHUNK_BYTES) {
        size_t chunk = MIN(size - at, CHUNK_BYTES);
        size_t got = fread((char *)data + at, 1, chunk, stream->file);
        XXH3_128bits_update(stream->checksum, (char *)data + at, got);
        stream->left -= got;
        stream->failed = got != chunk;
    }
    return !stream->failed;
}

struct blob *sealed_read_blob(struct sealed *stream, uint64_t size) {
    stream->failed |= size > stream->left;
    if (stream->failed || !size)
        return NULL;
    struct blob *blob = blob_new_resident(size);
    if (blob && sealed_read(stream, blob->data, size))
        return blob;
    blob_release(blob);
    stream->failed = true;
    return NULL;
}

static XXH128_canonical_t end_checksum(struct sealed *stream) {
    XXH128_canonical_t seal;
    XXH128_canonicalFromHash(&seal, XXH3_128bits_digest(stream->checksum));
    XXH3_freeState(stream->checksum);
    stream->checksum = NULL;
    return seal;
}

bool sealed_end_writing(struct sealed *stream) {
    XXH128_canonical_t seal = end_checksum(stream);
    return !stream->failed && fwrite(seal.digest, SEAL_BYTES, 1, stream->file) == 1 && fflush(stream->file) == 0;
}

bool sealed_end_reading(struct sealed *stream) {
    XXH128_canonical_t seal = end_checksum(stream);
    uint8_t found[SEAL_BYTES];
    return !stream->failed && stream->left == 0 && fread(found, SEAL_BYTES, 1, stream->file) == 1 &&
           memcmp(found, seal.digest, SEAL_BYTES) == 0;
}
