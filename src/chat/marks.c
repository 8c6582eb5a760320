// A boundary is put as late as all that part there agree: after the template's heading, where a message's text starts.
#include "chat/marks.h"

#include <stdlib.h>

#include "base/memory.h"
#include "chat/cursor.h"

enum { REACH = 32 }; // bytes: more than any word or closing tag of a template

enum { NO_MESSAGE = -1, NO_MARK = -1 };

struct place {
    size_t offset;
    int message;      // whose text starts here
    int head;         // the message that starts here
    int kind;         // of the mark here
    bool after_image; // the mark goes back to the image's last cell, where a batch ends anyway
};

struct places {
    struct place *items; // owned
    size_t count, capacity;
};

static void add_place(struct places *places, struct place place) {
    if (place.offset == TEXT_NOT_FOUND)
        return;
    places->items = alloc_grow(places->items, &places->capacity, places->count + 1, sizeof *places->items);
    places->items[places->count++] = place;
}

static void add_boundary(struct places *places, size_t offset, enum mark_kind kind) {
    add_place(places, (struct place){offset, NO_MESSAGE, NO_MESSAGE, (int)kind, false});
}

// The template's first control token that ends at `offset` or later, or NULL.
static const struct byte_range *control_from(const struct unmarked *result, size_t offset) {
    size_t low = 0, high = result->real.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (result->real.items[middle].to < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low < result->real.count ? &result->real.items[low] : NULL;
}

// After a message's text, and after the control token that closes it.
static size_t message_end(const struct unmarked *result, size_t index) {
    size_t end = result->messages[index].to;
    const struct byte_range *closing = end == TEXT_NOT_FOUND ? NULL : control_from(result, end + 1);
    return closing && closing->from <= end + REACH ? closing->to : end;
}

// Two texts that part inside a word may tokenize all of it differently.
static size_t word_start(const struct unmarked *result, size_t offset) {
    for (size_t at = offset; at > 0 && offset - at < REACH; at--) {
        const struct byte_range *control = control_from(result, at);
        if (is_blank(result->text.data[at - 1]) || (control && (control->to == at || control->from == at)))
            return at;
    }
    return offset;
}

static void place_messages(const struct rendering *rendering, const json_t *messages, struct places *places) {
    const struct unmarked *result = &rendering->result;
    size_t count = json_array_size(messages), first_turn = 0, latest_user = count;
    while (first_turn < count && is_instruction(json_array_get(messages, first_turn)))
        first_turn++;
    for (size_t i = 0; i < count; i++)
        latest_user = has_role(json_array_get(messages, i), "user") ? i : latest_user;
    bool tools = rendering->adapted.tools != NULL;
    if (tools && first_turn)
        add_boundary(places,
                     rendering->template->traits.tools_first || rendering->adapted.explains_tools
                         ? result->messages[0].from
                         : result->messages[first_turn - 1].to,
                     MARK_PREAMBLE);
    for (size_t i = 0; i < count; i++) {
        // An assistant's text comes after its reasoning, if it has text at all.
        bool headless =
            has_role(json_array_get(messages, i), "assistant") || result->messages[i].from == TEXT_NOT_FOUND;
        int kind = i == first_turn && (tools || i) ? MARK_PREAMBLE
                   : !i                            ? NO_MARK
                   : i == latest_user              ? MARK_TURN
                                                   : MARK_MESSAGE;
        add_place(places, (struct place){result->messages[i].from, (int)i, (int)i, headless ? NO_MARK : kind, false});
        if (headless && i)
            add_place(places, (struct place){message_end(result, i - 1), NO_MESSAGE, (int)i, kind, false});
    }
}

// The images of the opening messages are like a system prompt: other conversations ask other things about them.
static void place_images(const struct unmarked *result, const json_t *messages, struct places *places) {
    size_t opening_end = 0;
    for (size_t i = 0; i < json_array_size(messages) && !has_role(json_array_get(messages, i), "assistant"); i++)
        opening_end = result->messages[i].to == TEXT_NOT_FOUND ? opening_end : result->messages[i].to;
    for (size_t i = 0; i < result->images.count; i++) {
        struct byte_range label = result->images.items[i];
        bool last = i + 1 == result->images.count;
        bool ends_opening = label.to <= opening_end && (last || result->images.items[i + 1].to > opening_end);
        int kind = ends_opening ? MARK_PREAMBLE : last ? MARK_TURN : MARK_MESSAGE;
        add_boundary(places, label.from, MARK_MESSAGE);
        add_place(places, (struct place){label.to, NO_MESSAGE, NO_MESSAGE, kind, true});
    }
}

static void place_stable(const struct rendering *rendering, struct places *places) {
    const struct unmarked *result = &rendering->result;
    size_t stable = rendering_stable_size(rendering);
    if (stable == result->text.size)
        return;
    add_boundary(places, word_start(result, stable), MARK_STABLE);
    size_t ending = rendering_stable_ending(rendering);
    if (ending > stable && ending < result->text.size)
        add_boundary(places, word_start(result, ending), MARK_STABLE);
}

static int compare_places(const void *left, const void *right) {
    const struct place *a = left, *b = right;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset) : b->after_image - a->after_image;
}

// Of marks at one position, the one that says most stays.
static void add_mark(struct chat_prompt *prompt, int position, enum mark_kind kind) {
    static const int ranks[] = {[MARK_MESSAGE] = 0, [MARK_TURN] = 1, [MARK_PREAMBLE] = 2, [MARK_STABLE] = 3};
    if (position <= 0 || position >= prompt->tokens.count)
        return;
    int last = prompt->mark_count - 1;
    if (last < 0 || prompt->marks[last].position < position)
        prompt->marks[prompt->mark_count++] = (struct mark){position, kind};
    else if (ranks[kind] > ranks[prompt->marks[last].kind])
        prompt->marks[last].kind = kind;
}

static void record_places(const struct places *places, const int *positions, struct chat_prompt *prompt) {
    prompt->marks = alloc_zeroed(places->count + 1, sizeof *prompt->marks);
    prompt->message_starts = alloc_zeroed((size_t)prompt->message_count + 1, sizeof *prompt->message_starts);
    prompt->message_heads = alloc_zeroed((size_t)prompt->message_count + 1, sizeof *prompt->message_heads);
    for (int i = 0; i < prompt->message_count; i++)
        prompt->message_starts[i] = prompt->message_heads[i] = -1;
    for (size_t i = 0; i < places->count; i++) {
        const struct place *place = &places->items[i];
        if (place->message != NO_MESSAGE)
            prompt->message_starts[place->message] = positions[i];
        if (place->head != NO_MESSAGE && prompt->message_heads[place->head] < 0)
            prompt->message_heads[place->head] = positions[i];
        int position = positions[i];
        while (place->after_image && position > 0 && !token_is_cell(prompt->tokens.ids[position - 1]))
            position--;
        if (place->kind != NO_MARK)
            add_mark(prompt, position, (enum mark_kind)place->kind);
    }
}

bool marks_tokenize(const struct rendering *rendering, const struct conversation *conversation, bool stable,
                    struct chat_prompt *prompt, struct error *error) {
    struct places places = {0};
    place_messages(rendering, conversation->messages, &places);
    place_images(&rendering->result, conversation->messages, &places);
    if (stable)
        place_stable(rendering, &places);
    if (places.count)
        qsort(places.items, places.count, sizeof *places.items, compare_places);
    size_t *offsets = alloc_zeroed(places.count + 1, sizeof *offsets);
    int *positions = alloc_zeroed(places.count + 1, sizeof *positions);
    for (size_t i = 0; i < places.count; i++)
        offsets[i] = places.items[i].offset;
    struct tokenize_options options = {
        .offsets = offsets, .positions = positions, .offset_count = (int)places.count, .tenant = conversation->tenant};
    bool ok = guard_tokenize(rendering->template->guard, &rendering->result, &conversation->images, &options,
                             &prompt->tokens, error);
    prompt->message_count = (int)json_array_size(conversation->messages);
    if (ok)
        record_places(&places, positions, prompt);
    free(offsets);
    free(positions);
    free(places.items);
    return ok;
}
