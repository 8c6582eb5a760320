#include "store/cipher.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/memory.h"

// With valid sizes, OpenSSL fails only for want of memory. Going on could publish plain text.
static void require(bool done) {
    if (!done)
        alloc_required(NULL);
}

static struct cipher derive(const void *key, size_t key_size, enum cipher_use use, const struct name *subject) {
    struct {
        uint32_t use;
        struct name subject;
    } input = {use, *subject};
    uint8_t output[EVP_MAX_MD_SIZE];
    require(HMAC(EVP_sha512(), key, (int)key_size, (const uint8_t *)&input, sizeof input, output, NULL));
    struct cipher cipher;
    memcpy(&cipher, output, sizeof cipher);
    return cipher;
}

struct cipher cipher_of_secret(struct text secret) {
    return derive(secret.data, secret.size, CIPHER_SECRET, &(struct name){{0}});
}

struct cipher cipher_derive(const struct cipher *secret, enum cipher_use use, const struct name *subject) {
    return derive(secret->key, sizeof secret->key, use, subject);
}

void cipher_random(void *bytes, size_t size) {
    require(RAND_bytes(bytes, (int)size) == 1);
}

static EVP_CIPHER_CTX *begin(const struct cipher *cipher, const uint8_t *nonce, uint64_t number, bool sealing) {
    EVP_CIPHER_CTX *context = alloc_required(EVP_CIPHER_CTX_new());
    require(EVP_CipherInit_ex(context, EVP_aes_256_gcm(), NULL, cipher->key, nonce, sealing) &&
            EVP_CipherUpdate(context, NULL, &(int){0}, (const uint8_t *)&number, sizeof number));
    return context;
}

static void transform(EVP_CIPHER_CTX *context, void *to, const void *from, size_t size) {
    require(!size || EVP_CipherUpdate(context, to, &(int){0}, from, (int)size));
}

void cipher_seal(const struct cipher *cipher, uint64_t number, const struct text *parts, size_t count,
                 struct buffer *out) {
    uint8_t nonce[NONCE_BYTES], tag[TAG_BYTES];
    cipher_random(nonce, sizeof nonce);
    buffer_append(out, nonce, sizeof nonce);
    EVP_CIPHER_CTX *context = begin(cipher, nonce, number, true);
    for (size_t i = 0; i < count; i++)
        transform(context, buffer_extend(out, parts[i].size), parts[i].data, parts[i].size);
    require(EVP_CipherFinal_ex(context, tag, &(int){0}) &&
            EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_GET_TAG, sizeof tag, tag));
    buffer_append(out, tag, sizeof tag);
    EVP_CIPHER_CTX_free(context);
}

bool cipher_open(const struct cipher *cipher, uint64_t number, struct text message, const struct room *rooms,
                 size_t count) {
    size_t size = CIPHER_OVERHEAD;
    for (size_t i = 0; i < count; i++)
        size += rooms[i].size;
    if (message.size != size)
        return false;
    EVP_CIPHER_CTX *context = begin(cipher, (const uint8_t *)message.data, number, false);
    const char *next = message.data + NONCE_BYTES;
    for (size_t i = 0; i < count; next += rooms[i++].size)
        transform(context, rooms[i].data, next, rooms[i].size);
    uint8_t tag[TAG_BYTES];
    memcpy(tag, next, sizeof tag);
    bool authentic = EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_GCM_SET_TAG, sizeof tag, tag) &&
                     EVP_CipherFinal_ex(context, tag, &(int){0}) == 1;
    EVP_CIPHER_CTX_free(context);
    return authentic;
}
