// Knuth-Morris-Pratt, once for each stop string. The first to end wins, and of those the longest.
#include "chat/stops.h"

#include <stdlib.h>

#include "base/memory.h"

struct stop {
    struct text string;
    size_t *borders; // owned; for each length, that of the longest proper prefix that is also a suffix
    size_t matched;
};

static size_t extend(const struct stop *stop, size_t matched, char byte) {
    while (matched && stop->string.data[matched] != byte)
        matched = stop->borders[matched];
    return matched + (stop->string.data[matched] == byte);
}

void stops_init(struct stops *stops, const struct text *strings, int count) {
    *stops = (struct stops){.items = alloc_zeroed((size_t)count + 1, sizeof *stops->items), .count = count};
    for (int i = 0; i < count; i++) {
        struct stop *stop = &stops->items[i];
        stop->string = strings[i];
        stop->borders = alloc_zeroed(strings[i].size + 1, sizeof *stop->borders);
        for (size_t size = 2; size <= strings[i].size; size++)
            stop->borders[size] = extend(stop, stop->borders[size - 1], strings[i].data[size - 1]);
    }
}

void stops_free(struct stops *stops) {
    for (int i = 0; i < stops->count; i++)
        free(stops->items[i].borders);
    free(stops->items);
    buffer_free(&stops->text);
}

// Returns how many of the last bytes to hold back, or to drop once stopped.
static size_t pass_byte(struct stops *stops, char byte) {
    size_t longest = 0, longest_whole = 0;
    for (int i = 0; i < stops->count; i++) {
        struct stop *stop = &stops->items[i];
        if (!stop->string.size)
            continue;
        stop->matched = extend(stop, stop->matched, byte);
        longest = MAX(longest, stop->matched);
        if (stop->matched == stop->string.size && stop->matched > longest_whole) {
            longest_whole = stop->matched;
            stops->stopped = true;
            stops->index = i;
        }
    }
    return stops->stopped ? longest_whole : longest;
}

static struct text release(struct stops *stops, size_t held) {
    size_t from = stops->released;
    stops->released = stops->text.size - held;
    return text_slice(buffer_text(&stops->text), from, stops->released);
}

struct text stops_pass(struct stops *stops, struct text text) {
    if (!stops->count)
        return text;
    size_t held = stops->text.size - stops->released;
    for (size_t i = 0; i < text.size && !stops->stopped; i++) {
        buffer_append_byte(&stops->text, text.data[i]);
        held = pass_byte(stops, text.data[i]);
    }
    struct text passed = release(stops, held);
    if (stops->stopped)
        buffer_truncate(&stops->text, stops->released);
    return passed;
}

struct text stops_flush(struct stops *stops) {
    for (int i = 0; i < stops->count; i++)
        stops->items[i].matched = 0;
    return release(stops, 0);
}
