// Reasoning in the opaque fields that clients send back: `signature` and `encrypted_content`.
// It is only encoded. The server keeps nothing, and a client may write any reasoning it likes in any case.
#pragma once

#include "api/wire.h"

// A new string, never empty.
json_t *seal_reasoning(struct text reasoning);

// Appends what `sealed` holds. What another server sealed holds nothing.
void unseal_reasoning(struct text sealed, struct buffer *out);
