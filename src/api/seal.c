#include "api/seal.h"

#include "base/base64.h"
#include "base/utf8.h"

// "reprise1:" in base64, so that the whole is base64 too.
#define SEAL_PREFIX "cmVwcmlzZTE6"

json_t *seal_reasoning(struct text reasoning) {
    struct buffer sealed = {0};
    buffer_append_string(&sealed, SEAL_PREFIX);
    base64_encode(reasoning, &sealed);
    json_t *string = repaired_string(buffer_text(&sealed));
    buffer_free(&sealed);
    return string;
}

void unseal_reasoning(struct text sealed, struct buffer *out) {
    if (!text_starts_with(sealed, TEXT(SEAL_PREFIX)))
        return;
    struct text code = text_slice(sealed, sizeof SEAL_PREFIX - 1, sealed.size);
    struct buffer plain = {0};
    if (base64_decode_strict(text_trim(code), &plain) && plain.size > 0)
        utf8_append_repaired(out, buffer_text(&plain), true);
    buffer_free(&plain);
}
