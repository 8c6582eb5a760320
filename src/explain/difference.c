#include "explain/difference.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    LEAD_BYTES = 32,  // of an excerpt, before the difference
    PROBES = 16,      // each searches the old text once
    PROBE_BYTES = 32, // long enough not to be found by chance
};

static size_t character_start(struct text text, size_t at) {
    while (at > 0 && at < text.size && utf8_continues(text.data[at]))
        at--;
    return at;
}

static void copy_excerpt(char *out, struct text text, size_t from) {
    size_t size = MAX(from, character_start(text, MIN(text.size, from + EXCERPT_BYTES))) - from;
    for (size_t i = 0; i < size; i++)
        out[i] = (char)(text.data[from + i] ? text.data[from + i] : ' ');
    out[size] = '\0';
}

static bool digit_at(struct text text, size_t at) {
    return at < text.size && isdigit((unsigned char)text.data[at]);
}

struct difference difference_find(struct text old, struct text new) {
    size_t at = character_start(new, text_common(old, new));
    size_t from = character_start(new, at - MIN(at, LEAD_BYTES));
    struct difference difference = {.in_number = digit_at(old, at) && digit_at(new, at)};
    for (size_t i = 0; i < at; i++)
        difference.offset += character_start(new, i) == i;
    copy_excerpt(difference.old, old, from);
    copy_excerpt(difference.new, new, from);
    return difference;
}

struct likeness likeness_of(struct text old, struct text new) {
    size_t before = text_common(old, new), ending = 0;
    old = text_slice(old, before, old.size);
    new = text_slice(new, before, new.size);
    while (ending < MIN(old.size, new.size) && old.data[old.size - 1 - ending] == new.data[new.size - 1 - ending])
        ending++;
    size_t middle = new.size - ending, probes = MIN(PROBES, middle / PROBE_BYTES), found = 0;
    for (size_t i = 0; i < probes; i++) {
        size_t at = i * (middle / probes);
        found += text_find(old, text_slice(new, at, at + PROBE_BYTES), 0) != TEXT_NOT_FOUND;
    }
    return (struct likeness){before, ending + (probes ? middle * found / probes : 0)};
}
