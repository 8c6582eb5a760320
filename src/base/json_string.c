#include "base/json_string.h"

#include "base/utf8.h"

json_t *repaired_string(struct text text) {
    struct buffer repaired = {0};
    utf8_append_repaired(&repaired, text, true);
    json_t *string = json_stringn_nocheck(buffer_text(&repaired).data, repaired.size);
    buffer_free(&repaired);
    return string;
}
