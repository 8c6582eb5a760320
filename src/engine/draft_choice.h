// The token that a drafter proposes. It has a file to itself so that a test can link one that shows its input.
#pragma once

#include "base/tokens.h"

// The likeliest of `count` tokens, or -1 if its probability is below `least`.
token_id draft_choose(const float *logits, int count, float least);
