// A stream that ends in the XXH3-128 checksum of all its bytes. After one failure, every later call does nothing.
#pragma once

#include <stdio.h>

#include "base/blob.h"
#include "base/error.h"

enum { SEAL_BYTES = 16 };

struct sealed {
    FILE *file;                    // borrowed
    const atomic_bool *stop;       // fails the stream once true; or NULL
    uint64_t left;                 // when reading, the bytes before the seal
    struct XXH3_state_s *checksum; // owned
    bool failed;
};

struct sealed sealed_writer(FILE *file, const atomic_bool *stop);
void sealed_write(struct sealed *stream, const void *data, size_t size);
bool sealed_end_writing(struct sealed *stream);

// Nothing that was read may be trusted, except to be within `size`, until sealed_end_reading returns true.
struct sealed sealed_reader(FILE *file, uint64_t size, const atomic_bool *stop);
bool sealed_read(struct sealed *stream, void *data, size_t size);

// NULL for no bytes, and on failure. If memory was short, errno is ENOMEM.
struct blob *sealed_read_blob(struct sealed *stream, uint64_t size);
bool sealed_end_reading(struct sealed *stream);
