// A record's contents in the shared tier: sealed pieces of bounded size, each under a key of its own.
#pragma once

#include "store/cipher.h"
#include "store/record_file.h"
#include "store/session.h"

// With its seal and the server's header, a chunk just fits the 1 MiB class of the server's allocator.
enum { CHUNK_BYTES = (1 << 20) - 256 };

// One writing of a record. Two servers' states differ in rounding, so their chunks must never be mixed.
struct copy {
    struct record record; // its `id` is its place in the catalog
    uint64_t logits_bytes;
    struct name nonce;    // random
    struct cipher cipher; // follows from the nonce
    int end;              // where its tokens stop being the sequence's
    bool lasting;         // a checkpoint that other conversations use too
    bool missing;         // a chunk is gone or damaged
};

struct shared_key {
    char data[64];
    size_t size;
};

// "reprise1:", the label in hexadecimal, and `suffix`.
struct shared_key shared_key_of(const struct cipher *cipher, const char *suffix);

static inline struct text shared_key_text(const struct shared_key *key) {
    return (struct text){key->data, key->size};
}

// Sends VERB KEY [ARGUMENT] for each chunk.
void chunks_send(struct session *session, const struct copy *copy, const char *verb, const char *argument,
                 struct receiver receiver);

// `parts` add up to the record's bytes. The chunks soon expire unless they are given longer.
void chunks_write(struct session *session, const struct copy *copy, const struct text *parts, size_t count,
                  _Atomic uint64_t *written);

// The caller keeps it in place until the session has all its replies, or has failed. Then it releases `contents`.
struct fetch {
    const struct copy *copy;
    struct contents contents;
    _Atomic uint64_t *read; // counts the bytes
    uint64_t arrived;       // authentic bytes; the record's, if all is well
    bool damaged;
};

void chunks_fetch(struct session *session, struct fetch *fetch);
