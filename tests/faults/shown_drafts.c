// Prints a few of the logits behind every drafted token, which no answer shows, for the tests to compare.
#include <stdio.h>

#include "engine/draft_choice.h"

token_id draft_choose(const float *logits, int count, float least) {
    (void)least;
    token_id best = 0;
    for (token_id token = 1; token < count; token++)
        if (logits[token] > logits[best])
            best = token;
    (void)fprintf(stderr, "draft logits: %f %f %f %f\n", logits[best], logits[0], logits[count / 2], logits[count - 1]);
    return best;
}
