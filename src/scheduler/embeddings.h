// The embeddings of images: those that tasks are waiting for or reading, and those kept for an image's return.
// They are encoded one at a time, oldest first, on a thread of their own. All calls are for the scheduler's thread.
#pragma once

#include "base/tenant.h"
#include "engine/image.h"

struct embeddings;
struct projector;

// The projector, behind the one call that the scheduler makes.
struct encoder {
    struct blob *(*encode)(struct projector *projector, struct tile tile, struct error *error);
    struct projector *projector;
    size_t row_bytes;
    bool causal;
};

struct embedding {
    atomic_bool done;  // until then, the next two are the encoder's
    struct blob *rows; // owned; NULL after a failure
    struct error error;

    // The rest is private.
    struct embedding *next;        // in the list of all, latest used first
    struct embedding *next_queued; // under the lock
    struct tenant tenant;
    token_id head[CELLS_HEAD];
    struct image source; // its file, which is owned until it is encoded, and its header
    int tile;
    int users;
    bool shared; // other requests may find it
};

// `budget` bounds those that are kept. `wake` is called from the encoder's thread when one is done.
struct embeddings *embeddings_new(struct encoder encoder, size_t budget, void (*wake)(void *context), void *context);
void embeddings_free(struct embeddings *embeddings); // accepts NULL; waits for the image that is being encoded

// Both give a reference for embeddings_release. Finding gives NULL if there is none.
struct embedding *embeddings_find(struct embeddings *embeddings, const struct tenant *tenant, const token_id *run);

// With no `tenant`, the embedding is for the caller alone.
struct embedding *embeddings_make(struct embeddings *embeddings, const struct tenant *tenant, const token_id *run,
                                  struct tile tile);
void embeddings_release(struct embeddings *embeddings, struct embedding *embedding);

// Drops what nobody uses and the budget has no room for. Returns the bytes that count against the budget.
size_t embeddings_trim(struct embeddings *embeddings);
