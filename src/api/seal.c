#include "api/seal.h"

#include <openssl/evp.h>

#include "base/utf8.h"

// "reprise1:" in base64, so that the whole is base64 too.
#define SEAL_PREFIX "cmVwcmlzZTE6"

json_t *seal_reasoning(struct text reasoning) {
    struct buffer sealed = {0};
    buffer_append_string(&sealed, SEAL_PREFIX);
    char *room = buffer_extend(&sealed, (reasoning.size + 2) / 3 * 4);
    EVP_EncodeBlock((unsigned char *)room, (const unsigned char *)reasoning.data, (int)reasoning.size);
    json_t *string = wire_string(buffer_text(&sealed));
    buffer_free(&sealed);
    return string;
}

void unseal_reasoning(struct text sealed, struct buffer *out) {
    if (!text_starts_with(sealed, TEXT(SEAL_PREFIX)))
        return;
    struct text code = text_slice(sealed, sizeof SEAL_PREFIX - 1, sealed.size);
    struct buffer plain = {0};
    char *room = buffer_extend(&plain, code.size);
    int size = EVP_DecodeBlock((unsigned char *)room, (const unsigned char *)code.data, (int)code.size);
    size -= text_ends_with(code, TEXT("=")) + text_ends_with(code, TEXT("==")); // OpenSSL decodes the padding too
    if (size > 0)
        utf8_append_repaired(out, (struct text){room, (size_t)size}, true);
    buffer_free(&plain);
}
