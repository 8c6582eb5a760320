// Values as models spell them in calls: JSON, Python, or Gemma's variant.
#pragma once

#include "base/buffer.h"
#include "chat/cursor.h"
#include "chat/schema.h"

// Reads one value in any of the spellings and appends it as valid JSON. Numbers keep their digits, and keys their
// order. On failure, which includes text that ends too soon, the cursor and the appended part are meaningless.
bool literal_read(struct cursor *cursor, struct buffer *json);

// Appends `raw` as a JSON string, with invalid UTF-8 replaced.
void literal_quote(struct text raw, struct buffer *json);

void literal_write(const json_t *value, enum schema_spelling spelling, struct buffer *out);

// The JSON Schema name of the value's type, with "number" for integers too.
const char *literal_type(const json_t *value);
