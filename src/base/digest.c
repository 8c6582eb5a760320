#include "base/digest.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

enum { CHUNK_BYTES = 65536 }; // large enough that system calls cost little beside the hash

void digest_to_hex(const uint8_t *digest, size_t size, char *hex) {
    for (size_t i = 0; i < size; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
}

static bool digest_stream(FILE *file, const atomic_bool *stop, EVP_MD_CTX *context, struct error *error) {
    char chunk[CHUNK_BYTES];
    while (!feof(file)) {
        size_t size = fread(chunk, 1, sizeof chunk, file);
        if (ferror(file))
            return fail(error, ERROR_INVALID, "%s", strerror(errno));
        if (stop && *stop)
            return fail(error, ERROR_UNAVAILABLE, "stopped");
        EVP_DigestUpdate(context, chunk, size);
    }
    return true;
}

bool sha256_of_file(const char *path, const atomic_bool *stop, char hex[SHA256_HEX_SIZE], struct error *error) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return fail(error, ERROR_INVALID, "cannot read %s: %s", path, strerror(errno));
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL)
                  ? digest_stream(file, stop, context, error)
                  : fail(error, ERROR_INTERNAL, "OpenSSL offers no SHA-256");
    unsigned char digest[SHA256_HEX_SIZE / 2] = {0};
    if (ok)
        EVP_DigestFinal_ex(context, digest, NULL);
    digest_to_hex(digest, sizeof digest, hex);
    EVP_MD_CTX_free(context);
    fclose(file);
    return ok || fail_within(error, "cannot read %s", path);
}
