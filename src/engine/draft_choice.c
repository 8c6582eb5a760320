#include "engine/draft_choice.h"

#include <math.h>

token_id draft_choose(const float *logits, int count, float least) {
    static const float NEGLIGIBLE = -16; // a million such tokens would add a tenth
    token_id best = 0;
    for (token_id token = 1; token < count; token++)
        if (logits[token] > logits[best])
            best = token;
    float sum = 0;
    for (token_id token = 0; least > 0 && token < count; token++)
        if (logits[token] - logits[best] > NEGLIGIBLE)
            sum += expf(logits[token] - logits[best]);
    return least * sum <= 1 ? best : -1;
}
