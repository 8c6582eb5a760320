#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

void base64_encode(struct text bytes, struct buffer *out) {
    char *room = buffer_extend(out, (bytes.size + 2) / 3 * 4);
    EVP_EncodeBlock((unsigned char *)room, (const unsigned char *)bytes.data, (int)bytes.size);
}

bool base64_decode_strict(struct text code, struct buffer *out) {
    if (code.size % 4 != 0 || code.size > INT_MAX)
        return false;
    size_t before = out->size;
    int size = EVP_DecodeBlock((unsigned char *)buffer_extend(out, code.size / 4 * 3), (const unsigned char *)code.data,
                               (int)code.size);
    size -= text_ends_with(code, TEXT("=")) + text_ends_with(code, TEXT("==")); // OpenSSL decodes the padding too
    buffer_truncate(out, before + (size > 0 ? (size_t)size : 0));
    return size >= 0;
}

bool base64_decode(struct text code, struct buffer *out) {
    if (base64_decode_strict(text_trim(code), out))
        return true;
    struct buffer joined = {0};
    for (size_t i = 0; i < code.size; i++)
        if (code.data[i] != '\n' && code.data[i] != '\r')
            buffer_append_byte(&joined, code.data[i]);
    while (joined.size % 4 >= 2)
        buffer_append_byte(&joined, '=');
    bool valid = base64_decode_strict(buffer_text(&joined), out);
    buffer_free(&joined);
    return valid;
}
