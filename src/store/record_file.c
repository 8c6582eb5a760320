#include "store/record_file.h"

struct header {
    char magic[8];
    uint32_t version, kind;
    struct name name;
    uint64_t logits_bytes;
};

_Static_assert(sizeof(struct header) + SEAL_BYTES == RECORD_OVERHEAD, "the header has no padding");

static struct header header_of(const struct record *record, uint64_t logits_bytes) {
    return (struct header){
        {'R', 'P', 'R', 'S', 'R', 'C', 'R', 'D'}, FORMAT_VERSION, record->kind, record->name, logits_bytes};
}

void contents_release(struct contents *contents) {
    blob_release(contents->data);
    blob_release(contents->logits);
    *contents = (struct contents){0};
}

bool record_write(FILE *file, const struct record *record, const struct text *parts, size_t count, size_t logits_bytes,
                  const atomic_bool *stop) {
    struct sealed stream = sealed_writer(file, stop);
    struct header header = header_of(record, logits_bytes);
    sealed_write(&stream, &header, sizeof header);
    for (size_t i = 0; i < count; i++)
        sealed_write(&stream, parts[i].data, parts[i].size);
    return sealed_end_writing(&stream);
}

bool record_read(FILE *file, const struct record *record, struct contents *contents, const atomic_bool *stop) {
    struct sealed stream = sealed_reader(file, record->bytes + RECORD_OVERHEAD, stop);
    struct header found = {0};
    sealed_read(&stream, &found, sizeof found);
    struct header expected = header_of(record, found.logits_bytes);
    stream.failed |= memcmp(&found, &expected, sizeof found) != 0 || found.logits_bytes > record->bytes ||
                     (found.logits_bytes > 0) != (record->kind == RECORD_CHECKPOINT_WITH_LOGITS);
    contents->data = sealed_read_blob(&stream, record->bytes - found.logits_bytes);
    contents->logits = sealed_read_blob(&stream, found.logits_bytes);
    bool intact = sealed_end_reading(&stream);
    if (!intact)
        contents_release(contents);
    return intact;
}
