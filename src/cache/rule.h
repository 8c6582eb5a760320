#pragma once

#include <stdbool.h>

// The one rule. A state that has consumed `consumed` tokens, of which the first `common` are also the request's, is
// usable if and only if all it consumed is a prefix of the request, and a token remains to be read or it has logits.
// It has a file to itself so that a test can link a wrong one.
bool state_usable(int consumed, int common, int request_count, bool has_logits);
