#include "engine/vocab_spm.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/intern.h"
#include "base/memory.h"
#include "base/utf8.h"

#define SPACE_MARK "\xE2\x96\x81"

struct spm {
    struct intern spellings;
    struct entry {
        token_id id;
        float score;
    } * entries; // owned; by the number of the spelling
    token_id byte_tokens[256];
    bool space_prefix;
    bool joins[256][256]; // some token holds these two bytes side by side
};

// Two neighbouring symbols that spell a token.
struct pair {
    float score;
    int from, middle, to;
};

// Symbols are named by their offset in `text`.
struct merging {
    const struct spm *spm;
    struct text text;
    struct symbol {
        int previous;
        int end; // 0 once merged into the one before
    } * symbols; // owned
    size_t symbol_capacity;
    struct pair *heap; // owned; the best pair comes first
    size_t count, capacity;
};

static const struct entry *find(const struct spm *spm, struct text spelling) {
    int number = intern_find(&spm->spellings, spelling);
    return number == INTERN_ABSENT ? NULL : &spm->entries[number];
}

struct spm *spm_new(struct metadata metadata) {
    const struct llama_vocab *handle = llama_model_get_vocab(metadata.model);
    struct spm *spm = alloc_zeroed(1, sizeof *spm);
    spm->entries = alloc_zeroed((size_t)llama_vocab_n_tokens(handle), sizeof *spm->entries);
    for (token_id id = 0; id < llama_vocab_n_tokens(handle); id++) {
        struct text spelling = text_of(llama_vocab_get_text(handle, id));
        spm->entries[intern_add(&spm->spellings, spelling)] = (struct entry){id, llama_vocab_get_score(handle, id)};
        for (size_t i = 1; i < spelling.size; i++)
            spm->joins[(uint8_t)spelling.data[i - 1]][(uint8_t)spelling.data[i]] = true;
    }
    char word[8];
    for (int byte = 0; byte < 256; byte++) {
        (void)snprintf(word, sizeof word, "<0x%02X>", byte);
        const struct entry *entry = find(spm, text_of(word));
        word[0] = (char)byte;
        entry = entry ? entry : find(spm, (struct text){word, 1});
        spm->byte_tokens[byte] = entry ? entry->id : TOKEN_NONE;
    }
    spm->space_prefix =
        !metadata_text(metadata, "tokenizer.ggml.add_space_prefix", word, sizeof word) || strcmp(word, "true") == 0;
    return spm;
}

void spm_free(struct spm *spm) {
    if (!spm)
        return;
    intern_free(&spm->spellings);
    free(spm->entries);
    free(spm);
}

static bool better(struct pair a, struct pair b) {
    return a.score != b.score ? a.score > b.score : a.from < b.from;
}

// Queues the symbol at `from` and the next one, if together they spell a token.
static void offer(struct merging *merging, int from) {
    if (from < 0 || merging->symbols[from].end == (int)merging->text.size)
        return;
    int middle = merging->symbols[from].end;
    int to = merging->symbols[middle].end;
    const struct entry *entry = find(merging->spm, text_slice(merging->text, (size_t)from, (size_t)to));
    if (!entry)
        return;
    struct pair pair = {entry->score, from, middle, to};
    merging->heap = alloc_grow(merging->heap, &merging->capacity, merging->count + 1, sizeof pair);
    size_t at = merging->count++;
    for (; at && better(pair, merging->heap[(at - 1) / 2]); at = (at - 1) / 2)
        merging->heap[at] = merging->heap[(at - 1) / 2];
    merging->heap[at] = pair;
}

static struct pair take_best(struct merging *merging) {
    struct pair *heap = merging->heap;
    struct pair best = heap[0];
    struct pair last = heap[--merging->count];
    size_t at = 0;
    for (size_t child = 1; child < merging->count; at = child, child = 2 * child + 1) {
        child += child + 1 < merging->count && better(heap[child + 1], heap[child]);
        if (!better(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

static void merge(struct merging *merging) {
    int size = (int)merging->text.size;
    struct symbol *symbols = merging->symbols =
        alloc_grow(merging->symbols, &merging->symbol_capacity, (size_t)size, sizeof *symbols);
    for (int from = 0, previous = -1, end = 1; end <= size; end++) {
        if (end < size && utf8_continues(merging->text.data[end]))
            continue;
        symbols[from] = (struct symbol){previous, end};
        offer(merging, previous);
        previous = from;
        from = end;
    }
    while (merging->count) {
        struct pair pair = take_best(merging);
        if (symbols[pair.from].end != pair.middle || symbols[pair.middle].end != pair.to)
            continue;
        symbols[pair.from].end = pair.to;
        symbols[pair.middle].end = 0;
        if (pair.to < size)
            symbols[pair.to].previous = pair.from;
        offer(merging, symbols[pair.from].previous);
        offer(merging, pair.from);
    }
}

static bool append_symbols(const struct merging *merging, struct tokens *out, struct error *error) {
    for (size_t from = 0; from < merging->text.size; from = (size_t)merging->symbols[from].end) {
        struct text symbol = text_slice(merging->text, from, (size_t)merging->symbols[from].end);
        const struct entry *entry = find(merging->spm, symbol);
        if (entry)
            tokens_append(out, &entry->id, 1);
        for (size_t i = 0; !entry && i < symbol.size; i++) {
            const token_id *id = &merging->spm->byte_tokens[(uint8_t)symbol.data[i]];
            if (*id == TOKEN_NONE)
                return fail(error, ERROR_INVALID, "the model has no token for the byte 0x%02X",
                            (uint8_t)symbol.data[i]);
            tokens_append(out, id, 1);
        }
    }
    return true;
}

bool spm_tokenize(const struct spm *spm, struct text text, struct tokens *out, struct error *error) {
    struct buffer marked = {0};
    buffer_append_string(&marked, spm->space_prefix ? SPACE_MARK : "");
    for (size_t i = 0; i < text.size; i++)
        buffer_append_text(&marked, text.data[i] == ' ' ? TEXT(SPACE_MARK) : text_slice(text, i, i + 1));

    // No merge crosses a place that no token spans, so each stretch between two is merged alone, with a small heap.
    struct merging merging = {.spm = spm};
    bool ok = true;
    for (size_t from = 0, to = 1; ok && to <= marked.size; to++) {
        if (to < marked.size &&
            (utf8_continues(marked.data[to]) || spm->joins[(uint8_t)marked.data[to - 1]][(uint8_t)marked.data[to]]))
            continue;
        merging.text = text_slice(buffer_text(&marked), from, to);
        merge(&merging);
        ok = append_symbols(&merging, out, error);
        from = to;
    }
    free(merging.symbols);
    free(merging.heap);
    buffer_free(&marked);
    return ok;
}
