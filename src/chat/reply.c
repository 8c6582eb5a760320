// Joins the parser, the stop strings and the sampler: tokens feed the parser, and its events switch the grammar.
#include "chat/reply.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "base/log.h"
#include "base/memory.h"
#include "chat/parser.h"
#include "chat/steering.h"
#include "chat/stops.h"
#include "chat/template.h"

struct reply {
    struct reply_options options;
    struct dialect plain; // for a raw completion
    json_t *toolbox;      // owned, or NULL
    struct steering steering;
    struct grammar *after_reasoning; // owned; made ahead if the reply starts in reasoning
    struct parser parser;
    struct stops stops;
    int reasoning_left; // tokens; negative for no limit
    bool closing;       // the end of the reasoning is being forced
};

static void emit(const struct reply *reply, struct reply_part part) {
    if (part.text.size)
        reply->options.emit(reply->options.listener, &part);
}

static void emit_call(const struct reply *reply, struct text arguments, const char *name) {
    uint64_t random[2] = {0};
    if (getentropy(random, sizeof random) != 0)
        abort();
    struct buffer id = {0};
    buffer_printf(&id, "call_%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    emit(reply, (struct reply_part){REPLY_CALL, arguments, text_of(name), buffer_text(&id)});
    buffer_free(&id);
}

static void take_part(void *listener, enum parser_part part, struct text text, const char *name) {
    struct reply *reply = listener;
    if (reply->stops.stopped)
        return;
    if (part == PART_REASONING) {
        emit(reply, (struct reply_part){.kind = REPLY_REASONING, .text = text});
        return;
    }
    struct text passed = part == PART_TEXT ? stops_pass(&reply->stops, text) : stops_flush(&reply->stops);
    emit(reply, (struct reply_part){.kind = REPLY_TEXT, .text = passed});
    if (part == PART_CALL)
        emit_call(reply, text, name);
}

static void close_reasoning(struct reply *reply) {
    const struct dialect *dialect = reply->steering.dialect;
    struct buffer text = {0};
    struct tokens tokens = {0};
    struct error error = {0};
    buffer_printf(&text, "%s%s", dialect->reasoning_end.glue, dialect->style->close);
    if (vocab_tokenize(reply->options.vocab, buffer_text(&text), TOKENIZE_PARSE_CONTROL, &tokens, &error))
        sampler_force(reply->options.sampler, tokens.ids, tokens.count);
    else
        log_line(LOG_WARNING, "cannot end the reasoning: %s", error.message);
    reply->closing = true;
    tokens_free(&tokens);
    buffer_free(&text);
}

static void enforce_budget(struct reply *reply) {
    if (reply->parser.state == IN_REASONING && reply->reasoning_left == 0 && !reply->closing)
        close_reasoning(reply);
}

// Puts `grammar` in force after `marker`. If the last token ran past the marker with bytes that do not fit, they go.
static void take_over(struct reply *reply, const struct grammar *grammar, struct text marker) {
    struct buffer already = {0};
    buffer_append_text(&already, marker);
    buffer_append_text(&already, parser_overrun(&reply->parser));
    if (!sampler_constrain(reply->options.sampler, grammar, buffer_text(&already))) {
        parser_drop_overrun(&reply->parser);
        sampler_constrain(reply->options.sampler, grammar, marker);
    }
    buffer_free(&already);
}

// Most replies never need these grammars, and no first token should wait for them.
static void take_over_lazily(struct reply *reply, enum steering_point point, struct text marker) {
    struct error error = {0};
    struct grammar *grammar = steering_grammar(&reply->steering, point, &error);
    if (!grammar) {
        log_line(LOG_WARNING, "a reply goes on without its grammar: %s", error.message);
        return;
    }
    take_over(reply, grammar, marker);
    grammar_free(grammar);
}

static void steer(struct reply *reply, enum parser_event event) {
    bool held = steering_holds_answer(&reply->steering);
    if (event == EVENT_REASONING_STARTS) {
        reply->closing = false;
        sampler_constrain(reply->options.sampler, NULL, TEXT(""));
    } else if (event == EVENT_REASONING_ENDS && reply->after_reasoning) {
        take_over(reply, reply->after_reasoning, TEXT(""));
    } else if (event == EVENT_REASONING_ENDS && held) {
        take_over_lazily(reply, STEER_AFTER_REASONING, TEXT(""));
    } else if (event == EVENT_CALLS_START && !held) {
        take_over_lazily(reply, STEER_CALLS, text_of(reply->parser.row->start));
    }
}

// The text of a final message that is being continued, which a grammar may count as its own start.
static struct text continued_text(const struct conversation *conversation) {
    if (!conversation || !conversation->continue_final_message)
        return TEXT("");
    return member_text(json_array_get(conversation->messages, json_array_size(conversation->messages) - 1), "content");
}

static bool hold_answer(struct reply *reply, enum reply_start start, struct error *error) {
    static const enum steering_point points[] = {[START_OPEN] = STEER_OPENING,
                                                 [START_REASONING] = STEER_AFTER_REASONING,
                                                 [START_ANSWER] = STEER_ANSWER,
                                                 [START_TEXT] = STEER_TEXT};
    struct grammar *grammar = steering_grammar(&reply->steering, points[start], error);
    if (!grammar)
        return false;
    if (start == START_REASONING) {
        reply->after_reasoning = grammar;
        return true;
    }
    struct text already =
        start == START_TEXT && !reply->toolbox ? continued_text(reply->options.conversation) : TEXT("");
    if (!sampler_constrain(reply->options.sampler, grammar, already))
        sampler_constrain(reply->options.sampler, grammar, TEXT(""));
    grammar_free(grammar);
    return true;
}

static enum reply_start read_conversation(struct reply *reply) {
    const struct conversation *conversation = reply->options.conversation;
    const struct chat_prompt *prompt = reply->options.prompt;
    reply->toolbox = steering_toolbox(conversation);
    reply->steering.dialect = prompt->dialect;
    reply->steering.toolbox = reply->toolbox;
    reply->steering.must_call = conversation->tool_choice == TOOL_CHOICE_REQUIRED;
    reply->steering.parallel = conversation->parallel_tool_calls;
    reply->reasoning_left = prompt->reasoning_off ? 0 : conversation->reasoning_budget;
    return (enum reply_start)prompt->reply_start;
}

struct reply *reply_new(const struct reply_options *options, struct error *error) {
    struct reply *reply = alloc_zeroed(1, sizeof *reply);
    reply->options = *options;
    reply->plain.style = style_detect(TEXT(""));
    reply->steering = (struct steering){
        .vocab = options->vocab, .dialect = &reply->plain, .gbnf = options->grammar, .schema = options->schema};
    enum reply_start start = options->chat ? read_conversation(reply) : START_TEXT;
    bool held = steering_holds_answer(&reply->steering);
    parser_init(&reply->parser, &(struct parser_options){
                                    .dialect = reply->steering.dialect,
                                    .start = start,
                                    .reasoning_format = options->chat ? options->conversation->reasoning_format
                                                                      : REASONING_FORMAT_APART,
                                    .toolbox = reply->toolbox,
                                    .constrained = held,
                                    .emit = take_part,
                                    .listener = reply,
                                });
    stops_init(&reply->stops, options->stops, options->stop_count);
    if (held && !hold_answer(reply, start, error)) {
        reply_free(reply);
        return NULL;
    }
    enforce_budget(reply);
    return reply;
}

void reply_free(struct reply *reply) {
    if (!reply)
        return;
    if (reply->after_reasoning)
        grammar_free(reply->after_reasoning);
    parser_free(&reply->parser);
    stops_free(&reply->stops);
    json_decref(reply->toolbox);
    free(reply);
}

// A control token is left out, unless a grammar chose it or something is looking for it.
static bool is_heard(const struct reply *reply, token_id id) {
    enum parser_state state = reply->parser.state;
    if (reply->options.show_control || !vocab_is_control(reply->options.vocab, id) || state == IN_CALL ||
        state == AFTER_CALL || (state != IN_REASONING && steering_holds_answer(&reply->steering)))
        return true;
    struct text piece = vocab_piece(reply->options.vocab, id);
    for (int i = 0; i < reply->options.stop_count; i++)
        if (text_find(reply->options.stops[i], piece, 0) != TEXT_NOT_FOUND)
            return true;
    return dialect_uses(reply->steering.dialect, piece);
}

struct reply_progress reply_accept(struct reply *reply, token_id id) {
    struct reply_progress progress = {.reasoning = reply->parser.state == IN_REASONING};
    if (vocab_ends_generation(reply->options.vocab, id)) {
        // A reply that owes a call or a schema's value cannot end in its reasoning.
        if (!progress.reasoning || reply->closing || !steering_holds_answer(&reply->steering))
            return (struct reply_progress){.end = REPLY_END_TOKEN};
        close_reasoning(reply);
        return progress;
    }
    if (is_heard(reply, id))
        parser_append(&reply->parser, vocab_piece(reply->options.vocab, id));
    if (progress.reasoning && reply->reasoning_left > 0)
        reply->reasoning_left--;
    for (enum parser_event event; (event = parser_advance(&reply->parser, false));) {
        progress.boundary = progress.boundary || event != EVENT_REASONING_STARTS;
        progress.reasoning = progress.reasoning || event == EVENT_REASONING_STARTS;
        steer(reply, event);
    }
    enforce_budget(reply);
    if (reply->stops.stopped) {
        progress.end = REPLY_END_STOP_STRING;
        progress.stop_index = reply->stops.index;
    }
    return progress;
}

void reply_finish(struct reply *reply) {
    while (parser_advance(&reply->parser, true))
        continue;
    emit(reply, (struct reply_part){.kind = REPLY_TEXT, .text = stops_flush(&reply->stops)});
}
