// Keeps what the shared tier holds from whoever runs it: AES-256-GCM, under keys that follow from the secret.
#pragma once

#include "base/buffer.h"
#include "store/record.h"

enum { CIPHER_KEY_BYTES = 32, LABEL_BYTES = 16, NONCE_BYTES = 12, TAG_BYTES = 16 };
enum { CIPHER_OVERHEAD = NONCE_BYTES + TAG_BYTES };

struct cipher {
    uint8_t key[CIPHER_KEY_BYTES];
    uint8_t label[LABEL_BYTES]; // names what the key protects, and tells nothing of it
};

enum cipher_use { CIPHER_SECRET, CIPHER_SHELF, CIPHER_COPY };

struct cipher cipher_of_secret(struct text secret);
struct cipher cipher_derive(const struct cipher *secret, enum cipher_use use, const struct name *subject);

void cipher_random(void *bytes, size_t size);

// Appends the parts to `out` as one message, which opens only under the same `number`.
void cipher_seal(const struct cipher *cipher, uint64_t number, const struct text *parts, size_t count,
                 struct buffer *out);

struct room {
    void *data;
    size_t size;
};

// Fails unless the message is authentic and fills the rooms exactly. They then hold nothing of use.
bool cipher_open(const struct cipher *cipher, uint64_t number, struct text message, const struct room *rooms,
                 size_t count);
