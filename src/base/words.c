#include "base/words.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

void words_add(struct words *words, struct text word, struct arena *arena) {
    size_t count = (size_t)words->count;
    if ((count & (count - 1)) == 0) { // the capacity is the next power of two
        const char **items = (const char **)arena_alloc(arena, (count ? 2 * count : 1) * sizeof *items);
        for (size_t i = 0; i < count; i++)
            items[i] = words->items[i];
        words->items = items;
    }
    words->items[words->count++] = arena_copy(arena, word).data;
}

void words_split(struct words *words, const char *list, const char *separators, struct arena *arena) {
    while (list && *list) {
        size_t length = strcspn(list, separators);
        struct text word = text_trim((struct text){list, length});
        if (word.size)
            words_add(words, word, arena);
        list += length + (list[length] != '\0');
    }
}

bool word_among(const char *word, const char *const *names, size_t count) {
    while (count && strcmp(word, names[count - 1]) != 0)
        count--;
    return count > 0;
}

bool word_to_integer(const char *word, long long *number) {
    char *end;
    errno = 0;
    *number = strtoll(word, &end, 10);
    return end != word && !*end && !errno;
}

bool word_to_real(const char *word, double *number) {
    char *end;
    *number = strtod(word, &end);
    return end != word && !*end && isfinite((float)*number);
}
