// Finds stop strings in text that arrives in pieces, in time linear in the text for each of them.
#pragma once

#include "base/buffer.h"

// A zeroed one with no strings passes everything on.
struct stops {
    struct stop *items; // owned
    int count;
    struct buffer text; // all that has arrived, up to a stop string
    size_t released;
    bool stopped;
    int index; // of the string that was found
};

// Borrows the strings. Empty ones never match.
void stops_init(struct stops *stops, const struct text *strings, int count);
void stops_free(struct stops *stops);

// Both return the text that can go out, valid until the next call. Flushing gives up on what has begun to match.
struct text stops_pass(struct stops *stops, struct text text);
struct text stops_flush(struct stops *stops);
