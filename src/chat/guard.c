// Two kinds of marker protect client text. One inside each spelling travels with it through whatever the template does
// to the string. Brackets round a message catch spellings that only the template's joining or replacing creates.
#include "chat/guard.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "chat/cursor.h"

enum marker {
    MARKER_OPEN = 0xF8, // then the message's index in decimal, then MARKER_TEXT
    MARKER_TEXT,
    MARKER_CLOSE,
    MARKER_TYPED, // the next byte is the client's
    MARKER_CUT,
    MARKER_IMAGE = IMAGE_MARKER, // the conversation brings these
};

struct guard {
    const struct vocab *vocab;
    struct text *spellings; // owned, and sorted; the bytes are the vocabulary's. None is a prefix of another
    size_t count, longest;
    struct byte_set first_bytes;
    uint8_t first_pairs[256][32]; // a bit for each second byte, which spares most searches
};

static int compare_texts(const void *left, const void *right) {
    const struct text *a = left, *b = right;
    int order = memcmp(a->data, b->data, MIN(a->size, b->size));
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static bool is_guarded(const struct vocab *vocab, token_id id, struct text template_source) {
    struct text piece = vocab_piece(vocab, id);
    if (vocab_is_control(vocab, id))
        return piece.size > 1;
    if (piece.size < sizeof "<||>" || piece.data[0] != '<' || piece.data[piece.size - 1] != '>')
        return false;
    bool tag = text_starts_with(piece, TEXT("<|")) || text_ends_with(piece, TEXT("|>")) ||
               text_starts_with(piece, TEXT("<｜")) || text_ends_with(piece, TEXT("_of_turn>"));
    return tag && text_find(template_source, piece, 0) != TEXT_NOT_FOUND;
}

struct guard *guard_new(const struct vocab *vocab, struct text template_source) {
    struct guard *guard = alloc_zeroed(1, sizeof *guard);
    guard->vocab = vocab;
    size_t found = 0, capacity = 0;
    for (token_id id = 0; id < vocab_size(vocab); id++) {
        if (is_guarded(vocab, id, template_source)) {
            guard->spellings = alloc_grow(guard->spellings, &capacity, found + 1, sizeof *guard->spellings);
            guard->spellings[found++] = vocab_piece(vocab, id);
        }
    }
    if (found)
        qsort(guard->spellings, found, sizeof *guard->spellings, compare_texts);
    for (size_t i = 0; i < found; i++) {
        struct text spelling = guard->spellings[i];
        if (guard->count && text_starts_with(spelling, guard->spellings[guard->count - 1]))
            continue;
        guard->spellings[guard->count++] = spelling;
        guard->longest = MAX(guard->longest, spelling.size);
        uint8_t first = (uint8_t)spelling.data[0], second = (uint8_t)spelling.data[1];
        byte_set_add(&guard->first_bytes, spelling.data[0]);
        guard->first_pairs[first][second / 8] |= 1 << second % 8;
    }
    return guard;
}

void guard_free(struct guard *guard) {
    if (guard)
        free(guard->spellings);
    free(guard);
}

// The number of spellings that sort before `text` or equal it.
static size_t rank(const struct guard *guard, struct text text) {
    size_t low = 0, high = guard->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (compare_texts(&guard->spellings[middle], &text) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Moves `found` to the next spelling after it. Start from an empty range.
static bool next_spelling(const struct guard *guard, struct text text, struct byte_range *found) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    for (size_t at = found->to; (at = text_find_any(text, &guard->first_bytes, at)) + 1 < text.size; at++) {
        if (!(guard->first_pairs[bytes[at]][bytes[at + 1] / 8] >> bytes[at + 1] % 8 & 1))
            continue;
        struct text rest = text_slice(text, at, text.size);
        size_t before = rank(guard, rest);
        if (before && text_starts_with(rest, guard->spellings[before - 1])) {
            *found = (struct byte_range){at, at + guard->spellings[before - 1].size};
            return true;
        }
    }
    return false;
}

static bool ends_inside_spelling(const struct guard *guard, struct text text) {
    for (size_t at = text.size - MIN(text.size, guard->longest); at < text.size; at++) {
        if (!guard->first_bytes.has[(uint8_t)text.data[at]])
            continue;
        struct text rest = text_slice(text, at, text.size);
        size_t after = rank(guard, rest);
        if (after < guard->count && text_starts_with(guard->spellings[after], rest))
            return true;
    }
    return false;
}

// Copies from `*from` up to the last character before `end`, and marks that.
static void mark_last_character(struct text text, size_t *from, size_t end, struct buffer *out) {
    do
        end--;
    while (end > *from && utf8_continues(text.data[end]));
    buffer_append_text(out, text_slice(text, *from, end));
    buffer_append_byte(out, (char)MARKER_TYPED);
    *from = end;
}

static struct text trim_end(struct text text) {
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

void guard_text(const struct guard *guard, struct text text, struct buffer *out) {
    size_t from = 0;
    struct byte_range found = {0};
    while (next_spelling(guard, text, &found))
        mark_last_character(text, &from, found.to, out);
    struct text solid = trim_end(text);
    if (solid.size > found.to && ends_inside_spelling(guard, solid))
        mark_last_character(text, &from, solid.size, out);
    buffer_append_text(out, text_slice(text, from, text.size));
}

// Fills `marked` only if the text needs a marker.
static bool mark_if_needed(const struct guard *guard, struct text text, struct buffer *marked) {
    if (!next_spelling(guard, text, &(struct byte_range){0}) && !ends_inside_spelling(guard, trim_end(text)))
        return false;
    guard_text(guard, text, marked);
    return true;
}

static json_t *guard_array(const struct guard *guard, json_t *array) {
    json_t *copy = NULL;
    for (size_t i = 0; i < json_array_size(array); i++) {
        json_t *item = guard_json(guard, json_array_get(array, i));
        if (!copy && item != json_array_get(array, i))
            copy = json_copy(array);
        json_array_set(copy, i, item); // does nothing without a copy
        json_decref(item);
    }
    return copy ? copy : json_incref(array);
}

static json_t *guard_object(const struct guard *guard, json_t *object) {
    json_t *copy = NULL, *value;
    const char *key;
    json_object_foreach(object, key, value) {
        struct buffer name = {0};
        json_t *item = guard_json(guard, value);
        if ((mark_if_needed(guard, text_of(key), &name) || item != value) && !copy) {
            copy = json_object();
            for (void *earlier = json_object_iter(object); json_object_iter_key(earlier) != key;
                 earlier = json_object_iter_next(object, earlier))
                json_object_set_nocheck(copy, json_object_iter_key(earlier), json_object_iter_value(earlier));
        }
        if (copy)
            json_object_set_nocheck(copy, name.size ? name.data : key, item);
        json_decref(item);
        buffer_free(&name);
    }
    return copy ? copy : json_incref(object);
}

json_t *guard_json(const struct guard *guard, json_t *value) {
    if (json_is_array(value))
        return guard_array(guard, value);
    if (json_is_object(value))
        return guard_object(guard, value);
    struct buffer marked = {0};
    if (!json_is_string(value) ||
        !mark_if_needed(guard, (struct text){json_string_value(value), json_string_length(value)}, &marked))
        return json_incref(value);
    json_t *string = json_stringn_nocheck(marked.data, marked.size);
    buffer_free(&marked);
    return string;
}

void guard_message(const struct guard *guard, struct text text, size_t index, struct buffer *out) {
    struct cursor start = {trim_end(text), 0};
    cursor_skip_blanks(&start);
    buffer_append_text(out, text_slice(text, 0, start.at));
    if (start.at < start.text.size) {
        buffer_printf(out, "%c%zu%c", MARKER_OPEN, index, MARKER_TEXT);
        guard_text(guard, cursor_rest(&start), out);
        buffer_append_byte(out, (char)MARKER_CLOSE);
    }
    buffer_append_text(out, text_slice(text, start.text.size, text.size));
}

void guard_cut_here(struct buffer *out) {
    buffer_append_byte(out, (char)MARKER_CUT);
}

// Copies up to the next marker, moves past it and returns it, or 0 at the end. `index` is set for MARKER_OPEN.
static int copy_to_marker(struct cursor *cursor, struct buffer *out, size_t *index) {
    struct text text = cursor->text;
    size_t at = cursor->at;
    for (uint64_t word = 0; at + sizeof word <= text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        if (word & word << 1 & word << 2 & word << 3 & word << 4 & 0x8080808080808080) // a byte with five top bits
            break;
    }
    while (at < text.size && (uint8_t)text.data[at] < MARKER_OPEN)
        at++;
    buffer_append_text(out, text_slice(text, cursor->at, at));
    int marker = at < text.size ? (uint8_t)text.data[at++] : 0;
    for (*index = 0; marker == MARKER_OPEN && at < text.size && text.data[at] >= '0' && text.data[at] <= '9'; at++)
        *index = *index * 10 + (size_t)(text.data[at] - '0');
    cursor->at = at;
    return marker;
}

void guard_drop_brackets(struct text marked, struct buffer *out) {
    struct cursor cursor = {marked, 0};
    size_t index = 0;
    for (int marker; (marker = copy_to_marker(&cursor, out, &index));)
        if (marker == MARKER_TYPED || marker == MARKER_CUT || marker == MARKER_IMAGE)
            buffer_append_byte(out, (char)marker);
}

static void ranges_add(struct ranges *ranges, struct byte_range range) {
    ranges->items = alloc_grow(ranges->items, &ranges->capacity, ranges->count + 1, sizeof range);
    ranges->items[ranges->count++] = range;
}

void guard_unmark(struct text rendering, size_t message_count, struct unmarked *out) {
    *out = (struct unmarked){.message_count = message_count};
    out->messages = alloc_zeroed(message_count + 1, sizeof *out->messages);
    memset(out->messages, 0xFF, message_count * sizeof *out->messages); // TEXT_NOT_FOUND
    struct cursor cursor = {rendering, 0};
    size_t index = 0, open = TEXT_NOT_FOUND, opened_at = 0;
    for (int marker; !out->cut && (marker = copy_to_marker(&cursor, &out->text, &index));) {
        size_t at = out->text.size;
        out->cut = marker == MARKER_CUT;
        if (marker == MARKER_TYPED) {
            ranges_add(&out->client, (struct byte_range){at, at + 1});
        } else if (marker == MARKER_IMAGE) {
            ranges_add(&out->images, (struct byte_range){at, at + IMAGE_LABEL_BYTES});
        } else if (marker == MARKER_OPEN && index < message_count) {
            open = index;
            opened_at = at;
        } else if (marker == MARKER_CLOSE && open != TEXT_NOT_FOUND) {
            while (out->client.count && out->client.items[out->client.count - 1].from >= opened_at)
                out->client.count--;
            ranges_add(&out->client, (struct byte_range){opened_at, at});
            if (out->messages[open].from == TEXT_NOT_FOUND)
                out->messages[open] = (struct byte_range){opened_at, at};
            open = TEXT_NOT_FOUND;
        }
    }
}

void guard_classify(const struct guard *guard, struct unmarked *unmarked) {
    const struct ranges *client = &unmarked->client;
    size_t next = 0;
    for (struct byte_range found = {0}; next_spelling(guard, buffer_text(&unmarked->text), &found);) {
        while (next < client->count && client->items[next].to <= found.from)
            next++;
        bool typed = next < client->count && client->items[next].from < found.to;
        ranges_add(typed ? &unmarked->typed : &unmarked->real, found);
    }
}

void unmarked_free(struct unmarked *unmarked) {
    buffer_free(&unmarked->text);
    free(unmarked->messages);
    free(unmarked->images.items);
    free(unmarked->client.items);
    free(unmarked->typed.items);
    free(unmarked->real.items);
    *unmarked = (struct unmarked){0};
}

// How far guard_tokenize has come.
struct progress {
    size_t from;              // in the text
    size_t typed;             // among the typed ranges
    int placed;               // among the offsets
    struct byte_range *plain; // owned; room for every typed range
    size_t *offsets;          // owned; room for every offset
};

// The tokenizer finds a tag that is no control token in any text, so the text is cut inside one that was typed.
// Returns the first such place in the ranges from `*next` on, or `end`.
static size_t next_seam(const struct guard *guard, const struct unmarked *unmarked, size_t *next, size_t end) {
    while (*next < unmarked->typed.count && unmarked->typed.items[*next].from < end) {
        struct byte_range range = unmarked->typed.items[(*next)++];
        size_t size = 0;
        if (vocab_find_control(guard->vocab, text_slice(buffer_text(&unmarked->text), range.from, range.to), 0, &size))
            return range.from + 1;
    }
    return end;
}

static bool tokenize_up_to(const struct guard *guard, const struct unmarked *unmarked, size_t end,
                           const struct tokenize_options *options, struct progress *progress, struct tokens *out,
                           struct error *error) {
    bool ok = true;
    do {
        struct tokenize_options part = {.flags = TOKENIZE_PARSE_CONTROL,
                                        .plain = progress->plain,
                                        .offsets = progress->offsets,
                                        .positions = options->positions + progress->placed,
                                        .tenant = options->tenant};
        size_t from = progress->from, first = progress->typed, to = next_seam(guard, unmarked, &progress->typed, end);
        for (const struct byte_range *typed = unmarked->typed.items; first < progress->typed; first++)
            progress->plain[part.plain_count++] = (struct byte_range){typed[first].from - from, typed[first].to - from};
        for (; progress->placed < options->offset_count && options->offsets[progress->placed] <= to; progress->placed++)
            progress->offsets[part.offset_count++] = MAX(from, options->offsets[progress->placed]) - from;
        ok = vocab_tokenize_with(guard->vocab, text_slice(buffer_text(&unmarked->text), from, to), &part, out, error);
        progress->from = to;
    } while (ok && progress->from < end);
    return ok;
}

static bool append_image(const struct unmarked *unmarked, const struct images *images, struct progress *progress,
                         struct tokens *out, struct error *error) {
    enum { TOKENS_MAX = 1 << 24 }; // a small file that is sent many times makes far more tokens than it has bytes
    const struct image *image =
        images_find(images, text_slice(buffer_text(&unmarked->text), progress->from, unmarked->text.size));
    if (!image)
        return fail(error, ERROR_INVALID, "the chat template alters the place of an image, so it cannot show one");
    if (out->count > TOKENS_MAX)
        return fail(error, ERROR_INVALID, "the images make a prompt of over %d tokens", TOKENS_MAX);
    tokens_append(out, image->tokens.ids, image->tokens.count);
    progress->from += IMAGE_LABEL_BYTES;
    return true;
}

bool guard_tokenize(const struct guard *guard, const struct unmarked *unmarked, const struct images *images,
                    const struct tokenize_options *options, struct tokens *out, struct error *error) {
    struct progress progress = {
        .plain = alloc_zeroed(unmarked->typed.count + 1, sizeof *progress.plain),
        .offsets = alloc_zeroed((size_t)options->offset_count + 1, sizeof *progress.offsets),
    };
    bool ok = true;
    for (size_t i = 0; ok && i < unmarked->images.count; i++)
        ok = tokenize_up_to(guard, unmarked, MAX(progress.from, unmarked->images.items[i].from), options, &progress,
                            out, error) &&
             append_image(unmarked, images, &progress, out, error);
    ok = ok && tokenize_up_to(guard, unmarked, unmarked->text.size, options, &progress, out, error);
    free(progress.plain);
    free(progress.offsets);
    return ok;
}
