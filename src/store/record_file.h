// A record as bytes: a header with its name, its contents, and a checksum over both.
#pragma once

#include "base/text.h"
#include "store/record.h"
#include "store/sealed.h"

enum { RECORD_OVERHEAD = 56 + SEAL_BYTES };

// Each is one owned reference, or NULL.
struct contents {
    struct blob *data; // rows, or a state
    struct blob *logits;
};

void contents_release(struct contents *contents);

// `parts` add up to the record's bytes, and the last `logits_bytes` of them are logits.
bool record_write(FILE *file, const struct record *record, const struct text *parts, size_t count, size_t logits_bytes,
                  const atomic_bool *stop);

// Fails, leaving `contents` empty, unless the file holds that very record, intact.
bool record_read(FILE *file, const struct record *record, struct contents *contents, const atomic_bool *stop);
