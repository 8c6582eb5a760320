#pragma once

#include "base/buffer.h"

void base64_encode(struct text bytes, struct buffer *out);

// Appends what `code` stands for. It may have line breaks, and may lack its padding. A failure appends nothing.
bool base64_decode(struct text code, struct buffer *out);

// The same, for whole groups on one line only.
bool base64_decode_strict(struct text code, struct buffer *out);
