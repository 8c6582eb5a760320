#include "engine/vocab_specials.h"

#include <llama.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum { CONTROL_ATTRIBUTES = LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN };
enum { BYTE_CLAIMED = 1, BYTE_PLAIN = 2 };

// A node of the trie of spellings. Node 0 is the root, so 0 also means "none".
struct node {
    int child, sibling, parent;
    int depth;
    uint8_t byte;
    token_id id; // of the token spelled by the path to here, or TOKEN_NONE
    unsigned attributes;
};

struct specials {
    struct node *nodes; // owned
    size_t count, capacity;
    int first[256]; // the children of the root
    struct byte_set first_bytes;
    int longest;
};

// Places where a spelling of one length may start.
struct candidates {
    struct candidate {
        size_t at;
        int node;
    } * items; // owned
    size_t count, capacity;
};

struct split {
    const struct specials *specials;
    struct text text;
    bool parse_control;
    uint8_t *bytes;                // owned; BYTE_ flags for each byte of the text
    struct candidates *by_length;  // owned
    struct special_match *matches; // owned
    size_t count, capacity;
};

static int child_of(const struct specials *specials, int node, uint8_t byte) {
    if (!node)
        return specials->first[byte];
    int child = specials->nodes[node].child;
    while (child && specials->nodes[child].byte != byte)
        child = specials->nodes[child].sibling;
    return child;
}

static int add_child(struct specials *specials, int parent, uint8_t byte) {
    specials->nodes = alloc_grow(specials->nodes, &specials->capacity, specials->count + 1, sizeof(struct node));
    struct node *above = &specials->nodes[parent];
    int *link = parent ? &above->child : &specials->first[byte];
    specials->nodes[specials->count] =
        (struct node){.sibling = *link, .parent = parent, .depth = above->depth + 1, .byte = byte, .id = TOKEN_NONE};
    *link = (int)specials->count++;
    return *link;
}

static void add_spelling(struct specials *specials, const struct llama_vocab *handle, token_id id) {
    struct text spelling = text_of(llama_vocab_get_text(handle, id));
    int node = 0;
    for (size_t i = 0; i < spelling.size; i++) {
        int child = child_of(specials, node, (uint8_t)spelling.data[i]);
        node = child ? child : add_child(specials, node, (uint8_t)spelling.data[i]);
    }
    if (!node)
        return;
    byte_set_add(&specials->first_bytes, spelling.data[0]);
    // Which of two tokens with one spelling wins depends on libllama's sort, so ask it.
    if (specials->nodes[node].id != TOKEN_NONE)
        llama_tokenize(handle, spelling.data, (int)spelling.size, &id, 1, false, true);
    specials->nodes[node].id = id;
    specials->nodes[node].attributes = llama_vocab_get_attr(handle, id);
    specials->longest = MAX(specials->longest, (int)spelling.size);
}

struct specials *specials_new(const struct llama_vocab *handle) {
    struct specials *specials = alloc_zeroed(1, sizeof *specials);
    specials->nodes = alloc_grow(NULL, &specials->capacity, 1, sizeof(struct node));
    specials->nodes[specials->count++] = (struct node){.id = TOKEN_NONE};
    for (token_id id = 0; id < llama_vocab_n_tokens(handle); id++)
        if (llama_vocab_get_attr(handle, id) & (CONTROL_ATTRIBUTES | LLAMA_TOKEN_ATTR_USER_DEFINED))
            add_spelling(specials, handle, id);
    return specials;
}

void specials_free(struct specials *specials) {
    if (specials)
        free(specials->nodes);
    free(specials);
}

// Moves `at` to the next spelling of a token with one of `attributes`, and returns the longest there, or 0 at the end.
static int next_spelling(const struct specials *specials, struct text text, size_t *at, unsigned attributes) {
    for (size_t start = *at; (start = text_find_any(text, &specials->first_bytes, start)) < text.size; start++) {
        int node = specials->first[(uint8_t)text.data[start]];
        int found = 0;
        for (size_t end = start + 1; node; end++) {
            if (specials->nodes[node].attributes & attributes)
                found = node;
            node = end < text.size ? child_of(specials, node, (uint8_t)text.data[end]) : 0;
        }
        if (found) {
            *at = start;
            return found;
        }
    }
    return 0;
}

size_t specials_find_control(const struct specials *specials, struct text text, size_t from, size_t *size) {
    int node = next_spelling(specials, text, &from, CONTROL_ATTRIBUTES);
    *size = (size_t)specials->nodes[node].depth;
    return node ? from : TEXT_NOT_FOUND;
}

// Queues the longest spelling at `at` that ends at `node` or above it.
static void propose(struct split *split, size_t at, int node) {
    const struct node *nodes = split->specials->nodes;
    while (node && nodes[node].id == TOKEN_NONE)
        node = nodes[node].parent;
    if (!node)
        return;
    struct candidates *list = &split->by_length[nodes[node].depth];
    list->items = alloc_grow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    list->items[list->count++] = (struct candidate){at, node};
}

static bool strippable(const struct split *split, size_t at) {
    char byte = split->text.data[at];
    return !(split->bytes[at] & BYTE_CLAIMED) && (byte == ' ' || (byte >= '\t' && byte <= '\r'));
}

static bool claim(struct split *split, size_t from, const struct node *node) {
    bool control = node->attributes & CONTROL_ATTRIBUTES;
    if (control && !split->parse_control)
        return false;
    size_t to = from + (size_t)node->depth;
    for (size_t at = from; at < to; at++)
        if (split->bytes[at] & (control ? BYTE_CLAIMED | BYTE_PLAIN : BYTE_CLAIMED))
            return false;
    while (node->attributes & LLAMA_TOKEN_ATTR_LSTRIP && from > 0 && strippable(split, from - 1))
        from--;
    while (node->attributes & LLAMA_TOKEN_ATTR_RSTRIP && to < split->text.size && strippable(split, to))
        to++;
    memset(split->bytes + from, BYTE_CLAIMED, to - from);
    split->matches = alloc_grow(split->matches, &split->capacity, split->count + 1, sizeof *split->matches);
    split->matches[split->count++] = (struct special_match){node->id, from, to};
    return true;
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;
    return a->node != b->node ? a->node - b->node : (a->at > b->at) - (a->at < b->at);
}

static int compare_matches(const void *left, const void *right) {
    const struct special_match *a = left;
    const struct special_match *b = right;
    return (a->from > b->from) - (a->from < b->from);
}

static void settle(struct split *split, struct candidates *list) {
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_candidates);
    for (size_t i = 0; i < list->count; i++) {
        size_t at = list->items[i].at;
        const struct node *node = &split->specials->nodes[list->items[i].node];
        if (!(split->bytes[at] & BYTE_CLAIMED) && !claim(split, at, node))
            propose(split, at, node->parent);
    }
    free(list->items);
}

struct special_match *specials_split(const struct specials *specials, struct text text,
                                     const struct tokenize_options *options, size_t *count) {
    struct split split = {.specials = specials,
                          .text = text,
                          .parse_control = options->flags & TOKENIZE_PARSE_CONTROL,
                          .bytes = alloc_zeroed(text.size, 1),
                          .by_length = alloc_zeroed((size_t)specials->longest + 1, sizeof(struct candidates))};
    for (int i = 0; i < options->plain_count; i++) {
        size_t to = MIN(options->plain[i].to, text.size);
        if (options->plain[i].from < to)
            memset(split.bytes + options->plain[i].from, BYTE_PLAIN, to - options->plain[i].from);
    }
    int node;
    for (size_t at = 0; (node = next_spelling(specials, text, &at, ~0U)); at++)
        propose(&split, at, node);
    for (int length = specials->longest; length > 0; length--)
        settle(&split, &split.by_length[length]);
    if (split.count)
        qsort(split.matches, split.count, sizeof *split.matches, compare_matches);
    free(split.bytes);
    free(split.by_length);
    *count = split.count;
    return split.matches;
}
