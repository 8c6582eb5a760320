// Notices when one cause of misses keeps coming back, and says what to change.
#pragma once

#include "explain/verdict.h"

enum { ADVICE_KINDS = 10 };

// Zeroed at first.
struct recurrences {
    struct recurrence {
        int misses;
        int64_t tokens;
        double seconds;
    } of[ADVICE_KINDS];
};

// Returns the kind of advice that this verdict makes due for the first time, or -1.
int recurrences_add(struct recurrences *recurrences, const struct verdict *verdict);

// Appends a sentence or two, if the cause has recurred. They hold no text of any prompt.
bool advice_write(const struct recurrences *recurrences, int kind, struct buffer *out);
