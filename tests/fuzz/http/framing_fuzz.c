// Any bytes as a request. What is learnt of it must not depend on the pieces in which it arrives.
#include <assert.h>
#include <string.h>

#include "http/framing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct framing whole = {0}, bytewise = {0};
    struct text bytes = {(const char *)data, size};
    framing_read(&whole, bytes);
    for (size_t at = 0; at < size; at++)
        framing_read(&bytewise, text_slice(bytes, at, at + 1));
    assert(whole.part == bytewise.part && whole.announced == bytewise.announced);
    assert(text_equal(buffer_text(&whole.head), buffer_text(&bytewise.head)));
    assert(whole.head_bytes + whole.arrived == size);
    const char *host = framing_header(&whole, "Host");
    assert(!host || !strchr(host, '\n'));
    framing_free(&whole);
    framing_free(&bytewise);
    return 0;
}
