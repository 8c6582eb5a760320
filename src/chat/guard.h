// Keeps the client's text apart from the template's. Before rendering, client strings get marker bytes that valid UTF-8
// never holds. After it, the markers tell where each message went and which spellings of control tokens are only text.
#pragma once

#include <jansson.h>

#include "engine/image.h"

// The spellings that client text must not produce: the control tokens, and the template's own <|tags|> that the
// vocabulary has as ordinary tokens. Immutable.
struct guard;

// Borrows `vocab`.
struct guard *guard_new(const struct vocab *vocab, struct text template_source);
void guard_free(struct guard *guard);

// Appends client text, with a marker in each spelling and in the start of one at its end.
void guard_text(const struct guard *guard, struct text text, struct buffer *out);

// The same for every string and key. Returns a new reference, which shares what needed no marker.
json_t *guard_json(const struct guard *guard, json_t *value);

// Like guard_text, and brackets the text, inside its white space, as that of the conversation's message `index`.
void guard_message(const struct guard *guard, struct text text, size_t index, struct buffer *out);

// Appends the marker at which guard_unmark cuts a rendering off.
void guard_cut_here(struct buffer *out);

// Appends `marked` without the brackets of guard_message.
void guard_drop_brackets(struct text marked, struct buffer *out);

struct ranges {
    struct byte_range *items; // owned
    size_t count, capacity;
};

// A rendering without its markers.
struct unmarked {
    struct buffer text;
    bool cut;
    struct byte_range *messages; // owned; by index, with TEXT_NOT_FOUND for an end that did not come through
    size_t message_count;
    struct ranges images; // in order; the labels that followed an IMAGE_MARKER
    struct ranges client; // in order; bytes known to be the client's
    struct ranges typed;  // in order; spellings that stay text. guard_classify finds these and the next
    struct ranges real;   // in order; the template's own
};

void guard_unmark(struct text rendering, size_t message_count, struct unmarked *out);
void guard_classify(const struct guard *guard, struct unmarked *unmarked);
void unmarked_free(struct unmarked *unmarked);

// Tokenizes classified text, appending to `out`. Each label becomes the tokens of its image.
// Of `options` it takes the offsets, positions and tenant.
bool guard_tokenize(const struct guard *guard, const struct unmarked *unmarked, const struct images *images,
                    const struct tokenize_options *options, struct tokens *out, struct error *error);
