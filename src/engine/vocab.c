// Owns the tables of a vocabulary and the order of work in tokenizing: cut the text at special tokens, then take each
// stretch between them from the memo or from the tokenizer. A stretch's tokens depend on nothing but its bytes.
#include "engine/vocab.h"

#include <llama.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "engine/vocab_memo.h"
#include "engine/vocab_runs.h"
#include "engine/vocab_specials.h"
#include "engine/vocab_spm.h"

enum {
    MEMO_BYTES = 64 << 20, // half of it holds forty conversations of 100,000 tokens
    TEXT_LIMIT = 64 << 20, // over ten million tokens, and it keeps every count within an int
};

enum { IS_CONTROL = 1, ENDS_GENERATION = 2 };

struct vocab {
    const struct llama_vocab *handle; // borrowed
    int size;
    struct buffer pieces;
    uint32_t *piece_starts;    // owned; size + 1 offsets into `pieces`
    uint8_t *traits;           // owned
    token_id opening, closing; // what TOKENIZE_ADD_SPECIAL adds, or TOKEN_NONE
    struct specials *specials; // owned
    struct spm *spm;           // owned; NULL for other kinds of tokenizer
    struct run_limits run_limits;
    struct memo *memo; // owned
};

struct pass {
    const struct vocab *vocab;
    struct text text;
    const struct tokenize_options *options;
    struct tokens *out;
    struct buffer key;
    int located; // offsets that have their position
};

static void read_pieces(struct vocab *vocab) {
    vocab->piece_starts = alloc_zeroed((size_t)vocab->size + 1, sizeof *vocab->piece_starts);
    vocab->traits = alloc_zeroed((size_t)vocab->size, 1);
    for (token_id id = 0; id < vocab->size; id++) {
        char none;
        int size = -llama_token_to_piece(vocab->handle, id, &none, 0, 0, true);
        llama_token_to_piece(vocab->handle, id, buffer_extend(&vocab->pieces, (size_t)size), size, 0, true);
        vocab->piece_starts[id + 1] = (uint32_t)vocab->pieces.size;
        if (llama_vocab_get_attr(vocab->handle, id) & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN))
            vocab->traits[id] |= IS_CONTROL;
        if (llama_vocab_is_eog(vocab->handle, id))
            vocab->traits[id] |= ENDS_GENERATION;
    }
}

static void choose_added_tokens(struct vocab *vocab) {
    enum llama_vocab_type type = llama_vocab_type(vocab->handle);
    bool honours_flags = type == LLAMA_VOCAB_TYPE_SPM || type == LLAMA_VOCAB_TYPE_BPE || type == LLAMA_VOCAB_TYPE_UGM;
    vocab->opening = honours_flags && llama_vocab_get_add_bos(vocab->handle) ? vocab_bos(vocab) : TOKEN_NONE;
    vocab->closing = honours_flags && llama_vocab_get_add_eos(vocab->handle) ? vocab_eos(vocab) : TOKEN_NONE;
    if (type == LLAMA_VOCAB_TYPE_WPM) {
        vocab->opening = vocab_bos(vocab);
        vocab->closing = llama_vocab_sep(vocab->handle);
    }
}

struct vocab *vocab_new(struct metadata metadata) {
    struct vocab *vocab = alloc_zeroed(1, sizeof *vocab);
    vocab->handle = llama_model_get_vocab(metadata.model);
    vocab->memo = memo_new(MEMO_BYTES);
    vocab->size = llama_vocab_n_tokens(vocab->handle);
    if (llama_vocab_type(vocab->handle) == LLAMA_VOCAB_TYPE_NONE) {
        // Such a model has token ids but no text, and libllama aborts when asked for any.
        vocab->piece_starts = alloc_zeroed((size_t)vocab->size + 1, sizeof *vocab->piece_starts);
        vocab->traits = alloc_zeroed((size_t)vocab->size, 1);
        return vocab;
    }
    read_pieces(vocab);
    choose_added_tokens(vocab);
    vocab->specials = specials_new(vocab->handle);
    vocab->spm = llama_vocab_type(vocab->handle) == LLAMA_VOCAB_TYPE_SPM ? spm_new(metadata) : NULL;
    vocab->run_limits = run_limits_for(metadata);
    return vocab;
}

void vocab_free(struct vocab *vocab) {
    if (!vocab)
        return;
    buffer_free(&vocab->pieces);
    free(vocab->piece_starts);
    free(vocab->traits);
    specials_free(vocab->specials);
    spm_free(vocab->spm);
    memo_free(vocab->memo);
    free(vocab);
}

const struct llama_vocab *vocab_handle(const struct vocab *vocab) {
    return vocab->handle;
}

int vocab_size(const struct vocab *vocab) {
    return vocab->size;
}

token_id vocab_bos(const struct vocab *vocab) {
    return llama_vocab_bos(vocab->handle);
}

token_id vocab_eos(const struct vocab *vocab) {
    return llama_vocab_eos(vocab->handle);
}

bool vocab_adds_bos(const struct vocab *vocab) {
    return vocab->specials && vocab->opening != TOKEN_NONE;
}

static bool in_range(const struct vocab *vocab, token_id id) {
    return id >= 0 && id < vocab->size;
}

bool vocab_ends_generation(const struct vocab *vocab, token_id id) {
    return in_range(vocab, id) && vocab->traits[id] & ENDS_GENERATION;
}

bool vocab_is_control(const struct vocab *vocab, token_id id) {
    return in_range(vocab, id) && vocab->traits[id] & IS_CONTROL;
}

struct text vocab_piece(const struct vocab *vocab, token_id id) {
    const uint32_t *start = &vocab->piece_starts[id];
    return (struct text){vocab->pieces.data ? vocab->pieces.data + start[0] : "", start[1] - start[0]};
}

size_t vocab_find_control(const struct vocab *vocab, struct text text, size_t from, size_t *size) {
    return vocab->specials ? specials_find_control(vocab->specials, text, from, size) : TEXT_NOT_FOUND;
}

// Answers the offsets before `to`, given that the tokens from `first` on spell the text from `from` up to there.
static void locate(struct pass *pass, int first, size_t from, size_t to) {
    const struct tokenize_options *options = pass->options;
    int last = pass->located;
    while (last < options->offset_count && options->offsets[last] < to)
        last++;
    // Counting back from the end is right even where the tokenizer puts a space in front.
    int position = pass->out->count;
    ptrdiff_t end = (ptrdiff_t)to;
    for (int i = last - 1; i >= pass->located; i--) {
        while (position > first && (options->offsets[i] <= from || end > (ptrdiff_t)options->offsets[i]))
            end -= (ptrdiff_t)vocab_piece(pass->vocab, pass->out->ids[--position]).size;
        options->positions[i] = position;
    }
    pass->located = last;
}

static bool tokenize_stretch(const struct vocab *vocab, struct text text, struct tokens *out, struct error *error) {
    if (!utf8_valid(text))
        return fail(error, ERROR_INVALID, "the text is not valid UTF-8");
    return vocab->spm ? spm_tokenize(vocab->spm, text, out, error)
                      : runs_tokenize(vocab->handle, vocab->run_limits, text, out, error);
}

static bool add_stretch(struct pass *pass, size_t from, size_t to, struct error *error) {
    if (from == to)
        return true;
    struct text stretch = text_slice(pass->text, from, to);
    const uint8_t *tenant = pass->options->tenant;
    int first = pass->out->count;
    if (tenant) {
        buffer_truncate(&pass->key, 0);
        buffer_append(&pass->key, tenant, TENANT_DIGEST_SIZE);
        buffer_append_text(&pass->key, stretch);
    }
    if (!tenant || !memo_recall(pass->vocab->memo, buffer_text(&pass->key), pass->out)) {
        if (!tokenize_stretch(pass->vocab, stretch, pass->out, error))
            return false;
        if (tenant && pass->out->count > first)
            memo_store(pass->vocab->memo, buffer_text(&pass->key), pass->out->ids + first, pass->out->count - first);
    }
    locate(pass, first, from, to);
    return true;
}

static bool add_text(struct pass *pass, struct error *error) {
    size_t count;
    struct special_match *matches = specials_split(pass->vocab->specials, pass->text, pass->options, &count);
    size_t from = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < count; from = matches[i++].to) {
        ok = add_stretch(pass, from, matches[i].from, error);
        locate(pass, pass->out->count, matches[i].from, matches[i].to);
        tokens_append(pass->out, &matches[i].id, 1);
    }
    free(matches);
    ok = ok && add_stretch(pass, from, pass->text.size, error);
    while (pass->located < pass->options->offset_count)
        pass->options->positions[pass->located++] = pass->out->count;
    return ok;
}

bool vocab_tokenize_with(const struct vocab *vocab, struct text text, const struct tokenize_options *options,
                         struct tokens *out, struct error *error) {
    if (!vocab->specials)
        return fail(error, ERROR_UNSUPPORTED, "the model has no tokenizer");
    if (text.size > TEXT_LIMIT)
        return fail(error, ERROR_TOO_LONG, "the text is longer than %d MiB", TEXT_LIMIT >> 20);
    int before = out->count;
    bool add = options->flags & TOKENIZE_ADD_SPECIAL;
    tokens_append(out, &vocab->opening, add && vocab->opening != TOKEN_NONE);
    struct pass pass = {.vocab = vocab, .text = text, .options = options, .out = out};
    bool ok = add_text(&pass, error);
    buffer_free(&pass.key);
    tokens_append(out, &vocab->closing, add && vocab->closing != TOKEN_NONE);
    if (!ok)
        out->count = before;
    return ok;
}

bool vocab_tokenize(const struct vocab *vocab, struct text text, unsigned flags, struct tokens *out,
                    struct error *error) {
    return vocab_tokenize_with(vocab, text, &(struct tokenize_options){.flags = flags}, out, error);
}

bool vocab_detokenize(const struct vocab *vocab, const token_id *ids, int count, struct buffer *out,
                      struct error *error) {
    for (int i = 0; i < count; i++)
        if (!in_range(vocab, ids[i]))
            return fail(error, ERROR_INVALID, "token %d is not in the vocabulary of %d", ids[i], vocab->size);
    for (int i = 0; i < count; i++)
        buffer_append_text(out, vocab_piece(vocab, ids[i]));
    return true;
}
