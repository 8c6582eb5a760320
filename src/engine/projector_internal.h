// The inside of `struct projector`, for the files that share its name.
#pragma once

#include <mtmd.h>
#include <pthread.h>

#include "engine/identity_file.h"
#include "engine/projector.h"

enum {
    LAYOUTS_KEPT = 64,      // an agent's screenshots have one size or a few
    CHECKED_KEPT = 1 << 16, // files; one that is forgotten is only decoded again
};

// The tokens of any image of one size, with nameless cells.
struct layout {
    int width, height;
    struct tokens tokens;
};

struct projector {
    mtmd_context *context; // owned
    struct projector_facts facts;
    int call_tokens;
    struct {
        uint8_t file[FILE_DIGEST_BYTES];
        int32_t least_tokens, most_tokens;
    } identity; // all that changes an embedding, beside the engine's version

    _Atomic uint64_t checked[CHECKED_KEPT]; // hashes of a tenant and a file, each at the place that it names

    pthread_mutex_t lock; // guards the rest
    struct layout layouts[LAYOUTS_KEPT];
    size_t layouts_made;
};

// The chunks of one image alone, which the caller frees; or NULL. Without `pixels` they cannot be encoded.
mtmd_input_chunks *projector_split(struct projector *projector, int width, int height, const uint8_t *pixels,
                                   struct error *error);

// Appends the layout of an image of this size.
bool projector_measure(struct projector *projector, int width, int height, struct tokens *out, struct error *error);
