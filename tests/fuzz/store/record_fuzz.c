// A record's file. It is given a right header and seal half of the time, or no input would get past them.
#include <assert.h>
#include <stdlib.h>

#include "store/record_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < RECORD_OVERHEAD)
        return 0;
    bool sealed = data[0] & 1;
    struct record record = {.kind = data[1] % RECORD_KINDS, .bytes = sealed ? size : size - RECORD_OVERHEAD};
    size_t logits_bytes = data[2];
    char *bytes;
    size_t length;
    FILE *file = open_memstream(&bytes, &length);
    if (sealed)
        record_write(file, &record, &(struct text){(const char *)data, size}, 1, logits_bytes, NULL);
    else
        fwrite(data, 1, size, file);
    fclose(file);

    file = fmemopen(bytes, length, "rb");
    struct contents contents;
    bool intact = record_read(file, &record, &contents, NULL);
    size_t total = (contents.data ? contents.data->size : 0) + (contents.logits ? contents.logits->size : 0);
    assert(total == (intact ? record.bytes : 0));
    assert(!sealed ||
           intact == (logits_bytes <= size && (logits_bytes > 0) == (record.kind == RECORD_CHECKPOINT_WITH_LOGITS)));
    contents_release(&contents);
    fclose(file);
    free(bytes);
    return 0;
}
