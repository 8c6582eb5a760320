#pragma once

#include "base/buffer.h"

// Appends what `code` stands for. It may have line breaks, and may lack its padding. A failure appends nothing.
bool base64_decode(struct text code, struct buffer *out);
