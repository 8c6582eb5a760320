// A slot file. The input is laid over a sound one, which is then sealed again, so that the checks of structure are met.
#include <assert.h>

#include "store_kit.h"

enum { LENGTH = 6, UNCHANGED = 80 }; // the magic, the version and the owner

static void check(const struct saved_slot *saved, const struct slot_owner *owner) {
    for (size_t i = 0; i < saved->count; i++) {
        const struct snapshot *snapshot = &saved->snapshots[i];
        struct survey survey = {.layout = &owner->layout};
        survey_add_snapshot(&survey, snapshot, saved->tokens.count);
        assert(snapshot->length <= saved->tokens.count && survey_window(&survey, snapshot->length, NULL));
        assert(i + 1 < saved->count ||
               survey_cover(&survey, RECORD_ROWS, 0, saved->tokens.count, NULL) == saved->tokens.count);
        survey_free(&survey);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    enum memory_kind kind = data[0] % COUNT_OF(KIT_LAYOUTS);
    struct slot_owner owner = kit_owner(kind);
    struct saved_slot saved = kit_slot(kind, LENGTH);
    char *sound, *changed;
    size_t length;
    FILE *file = open_memstream(&sound, &length);
    slot_file_write(file, &owner, &saved);
    fclose(file);
    saved_slot_free(&saved);

    size_t body = length - SEAL_BYTES;
    for (size_t at = 1; at + 3 <= size; at += 3)
        sound[UNCHANGED + (size_t)(data[at] | data[at + 1] << 8) % (body - UNCHANGED)] = (char)data[at + 2];
    file = open_memstream(&changed, &length);
    struct sealed stream = sealed_writer(file, NULL);
    sealed_write(&stream, sound, body);
    sealed_end_writing(&stream);
    fclose(file);

    file = fmemopen(changed, length, "rb");
    struct error error;
    if (slot_file_read(file, length, &owner, &saved, &error))
        check(&saved, &owner);
    saved_slot_free(&saved);
    fclose(file);
    free(changed);
    free(sound);
    return 0;
}
