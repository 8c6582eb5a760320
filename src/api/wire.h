// JSON as it crosses the wire: bodies are read within limits, and answers are written compactly.
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/json_string.h"

// The object that `body` spells, as a new reference. An integer too large for 64 bits becomes a real.
json_t *wire_read(struct text body, struct error *error);

// Appends `value` on one line and releases it. A real has the fewest digits that read back the same.
void wire_write(struct buffer *out, json_t *value);

// Appends a JSON string, with U+FFFD for what is not UTF-8.
void wire_write_string(struct buffer *out, struct text text);

// Appends a number that reads back as the same float. JSON has no infinity, so the nearest float stands for it.
void wire_write_float(struct buffer *out, float value);

// These make new values that are fit only for wire_write.
json_t *wire_verbatim(struct text json);
json_t *wire_list(struct buffer *items); // of values already written and separated by commas; empties the buffer

// The contents of a string, or nothing for any other value and for NULL.
struct text wire_text(const json_t *value);
