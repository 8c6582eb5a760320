// A header that is accepted must be within the limits, whatever follows it.
#include <assert.h>
#include <stdint.h>

#include "engine/image_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct image_header header;
    struct error error = {0};
    if (!image_file_inspect((struct text){(const char *)data, size}, &header, &error)) {
        assert(error.kind == ERROR_INVALID);
        return 0;
    }
    assert(0 < header.width && header.width <= IMAGE_SIDE_MAX && 0 < header.height && header.height <= IMAGE_SIDE_MAX);
    assert((int64_t)header.width * header.height <= IMAGE_MEGAPIXELS_MAX * 1000000LL);
    struct buffer deflated = {0};
    image_file_deflated((struct text){(const char *)data, size}, &deflated);
    assert(deflated.size < size);
    buffer_free(&deflated);
    return 0;
}
