#include "engine/vocab_runs.h"

#include <ctype.h>
#include <llama.h>
#include <pthread.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

enum {
    LONGEST_RUN = 256 * 1024, // far past any word, and its stack can still be mapped
    LONGEST_RESCANNED = 128,  // past any indentation, and rescanning it costs a few times the usual work
    SHORT_RUN = 128,          // needs no more stack than any thread has
    STACK_PER_BYTE = 2048,    // about 400 were measured, and one match can span two runs
    STACK_BASE = 1024 * 1024,
};

enum run_kind { RUN_SPACE, RUN_LETTER, RUN_DIGIT, RUN_OTHER, RUN_KINDS };

struct call {
    const struct llama_vocab *handle;
    struct text text;
    struct tokens *out;
};

struct run_limits run_limits_for(struct metadata metadata) {
    char name[32] = "";
    metadata_text(metadata, "tokenizer.ggml.pre", name, sizeof name);
    // This one looks for white space at the end of the text from each character of a run.
    return (struct run_limits){strcmp(name, "deepseek-llm") == 0 ? LONGEST_RESCANNED : LONGEST_RUN, LONGEST_RUN};
}

static bool is_wide_space(uint32_t c) {
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 ||
           c == 0x202F || c == 0x205F || c == 0x3000;
}

// A bit for each kind of run that the character may continue.
static unsigned kinds_of(uint32_t c) {
    if (c < 0x80 ? isspace((int)c) : is_wide_space(c))
        return 1U << RUN_SPACE;
    if (c >= 0x80)
        return 1U << RUN_LETTER | 1U << RUN_DIGIT | 1U << RUN_OTHER;
    if (isalpha((int)c))
        return 1U << RUN_LETTER;
    return 1U << (isdigit((int)c) ? RUN_DIGIT : RUN_OTHER);
}

// The size of the longest start of `text` that is within the limits. `longest` gets its longest run.
static size_t measure(struct text text, struct run_limits limits, size_t *longest) {
    size_t runs[RUN_KINDS] = {0};
    for (size_t at = 0, size; at < text.size; at += size) {
        uint32_t c = (uint8_t)text.data[at];
        size = c < 0x80 ? 1 : (size_t)utf8_decode(text_slice(text, at, text.size), &c);
        unsigned kinds = kinds_of(c);
        for (int kind = 0; kind < RUN_KINDS; kind++) {
            runs[kind] = kinds >> kind & 1 ? runs[kind] + size : 0;
            if (runs[kind] > (kind == RUN_SPACE ? limits.space : limits.other))
                return at;
            *longest = MAX(*longest, runs[kind]);
        }
    }
    return text.size;
}

static void *call_engine(void *argument) {
    const struct call *call = argument;
    struct tokens *out = call->out;
    // A token for each byte is nearly always enough. Otherwise the answer is minus the number needed.
    int count = -(int)call->text.size - 1;
    while (count < 0) {
        out->ids = alloc_grow(out->ids, &out->capacity, (size_t)out->count + (size_t)-count, sizeof *out->ids);
        count = llama_tokenize(call->handle, call->text.data, (int)call->text.size, out->ids + out->count, -count,
                               false, false);
    }
    out->count += count;
    return NULL;
}

static bool call_with_stack(struct call *call, size_t stack_size, struct error *error) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_size / STACK_BASE * STACK_BASE + STACK_BASE);
    pthread_t thread;
    int code = pthread_create(&thread, &attributes, call_engine, call);
    pthread_attr_destroy(&attributes);
    if (code)
        return fail(error, ERROR_INTERNAL, "cannot start a thread to tokenize a long word: %s", strerror(code));
    pthread_join(thread, NULL);
    return true;
}

bool runs_tokenize(const struct llama_vocab *handle, struct run_limits limits, struct text text, struct tokens *out,
                   struct error *error) {
    while (text.size) {
        size_t longest = 0;
        struct call call = {handle, text_slice(text, 0, measure(text, limits, &longest)), out};
        if (longest <= SHORT_RUN)
            call_engine(&call);
        else if (!call_with_stack(&call, STACK_BASE + longest * STACK_PER_BYTE, error))
            return false;
        text = text_slice(text, call.text.size, text.size);
    }
    return true;
}
