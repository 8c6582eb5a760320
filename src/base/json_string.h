#pragma once

#include <jansson.h>

#include "base/text.h"

// A new JSON string, with U+FFFD for what is not UTF-8.
json_t *repaired_string(struct text text);
