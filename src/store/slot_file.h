// A slot saved under a name of the client's choosing: one whole file, bound to a model and a tenant.
#pragma once

#include <stdio.h>

#include "store/store.h"

// What a file must agree with.
struct slot_owner {
    uint8_t identity[IDENTITY_BYTES];
    struct tenant tenant;
    struct memory_layout layout;
    int vocab_size;
    int context; // the most tokens
};

bool slot_file_check_name(const char *name, struct error *error);

// Both check `name`, and set `bytes` to the file's size. Saving replaces a file at once or not at all, and never one of
// another tenant. To loading, another tenant's file is a missing one.
bool slot_file_save(const char *folder, const char *name, const struct slot_owner *owner,
                    const struct saved_slot *saved, uint64_t *bytes, struct error *error);
bool slot_file_load(const char *folder, const char *name, const struct slot_owner *owner, struct saved_slot *saved,
                    uint64_t *bytes, struct error *error);

// The format alone. What is read is intact, and complete for the owner's layout; on failure `saved` is left empty.
bool slot_file_write(FILE *file, const struct slot_owner *owner, const struct saved_slot *saved);
bool slot_file_read(FILE *file, uint64_t size, const struct slot_owner *owner, struct saved_slot *saved,
                    struct error *error);
