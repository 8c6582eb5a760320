// Turns tokens into text, holding back what may be part of a character or of a stop string.
#include "chat/reply.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/utf8.h"

struct reply {
    struct reply_options options;
    struct buffer raw;
    size_t emitted;
};

struct reply *reply_new(const struct reply_options *options, struct error *error) {
    if (options->grammar) {
        struct grammar *grammar = grammar_new(options->vocab, options->grammar, error);
        if (!grammar)
            return NULL;
        sampler_constrain(options->sampler, grammar, TEXT(""));
        grammar_free(grammar);
    }
    struct reply *reply = alloc_zeroed(1, sizeof *reply);
    reply->options = *options;
    return reply;
}

void reply_free(struct reply *reply) {
    if (reply)
        buffer_free(&reply->raw);
    free(reply);
}

static void release(struct reply *reply, size_t end, bool last) {
    struct buffer text = {0};
    reply->emitted += utf8_append_repaired(&text, text_slice(buffer_text(&reply->raw), reply->emitted, end), last);
    if (text.size)
        reply->options.emit(reply->options.listener, &(struct reply_part){.text = buffer_text(&text)});
    buffer_free(&text);
}

struct reply_progress reply_accept(struct reply *reply, token_id id) {
    const struct reply_options *options = &reply->options;
    if (vocab_ends_generation(options->vocab, id))
        return (struct reply_progress){.end = REPLY_END_TOKEN};
    if (options->show_control || !vocab_is_control(options->vocab, id))
        buffer_append_text(&reply->raw, vocab_piece(options->vocab, id));
    size_t safe = reply->raw.size;
    for (size_t at = reply->raw.size; at-- > reply->emitted;) {
        struct text rest = text_slice(buffer_text(&reply->raw), at, reply->raw.size);
        for (int i = 0; i < options->stop_count; i++) {
            if (options->stops[i].size && text_starts_with(rest, options->stops[i])) {
                buffer_truncate(&reply->raw, at);
                return (struct reply_progress){.end = REPLY_END_STOP_STRING, .stop_index = i};
            }
            if (text_starts_with(options->stops[i], rest))
                safe = at;
        }
    }
    release(reply, safe, false);
    return (struct reply_progress){0};
}

void reply_finish(struct reply *reply) {
    release(reply, reply->raw.size, true);
}
