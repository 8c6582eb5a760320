// Follows one request as its bytes arrive, far enough to know its head and how large it says it is. It only watches:
// evhttp does the parsing, but in libevent 2.1 it shows nothing of a request until the last byte has come.
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum {
    MAX_BODY_BYTES = 64 << 20,   // agents send screenshots; the hosted APIs stop at 32 to 50 MB
    MAX_HEADER_BYTES = 64 << 10, // browsers send localhost the cookies of every program on it
    MAX_SIZE_LINE_BYTES = 1024,  // of a chunk; evhttp searches an unfinished one from its start at every read
};

enum framing_part {
    FRAMING_HEAD,
    FRAMING_SIZE_LINE,
    FRAMING_CHUNK,
    FRAMING_REST, // needs no watching: a body that is not in chunks, or the trailers
    FRAMING_LONG_HEAD,
    FRAMING_LONG_SIZE_LINE,
};

// Zeroed, it is at the start of a request.
struct framing {
    enum framing_part part;
    struct buffer head; // its whole lines, each ended by a NUL
    struct buffer line; // the unfinished one
    size_t head_bytes;
    uint64_t announced; // of the body, by its length or its chunks' sizes so far
    uint64_t arrived;   // after the head
    uint64_t chunk_left;
};

void framing_read(struct framing *framing, struct text bytes);

// Passes over as many of the next `count` bytes as need no reading, and returns their number.
size_t framing_skip(struct framing *framing, size_t count);

// The value of the first header of that name, or NULL. It is valid until the next read.
const char *framing_header(const struct framing *framing, const char *name);

// Leaves it zeroed.
void framing_free(struct framing *framing);
