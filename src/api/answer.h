// An answer as it grows, in the one form that every dialect writes from. Only the loop's thread uses it.
#pragma once

#include "api/request.h"
#include "chat/reply.h"
#include "explain/verdict.h"
#include "http/exchange.h"

enum finish { FINISH_NONE, FINISH_END_TOKEN, FINISH_STOP_STRING, FINISH_LIMIT, FINISH_CONTEXT_FULL };

struct figures {
    int slot;
    int prompt, cached, read; // tokens
    int generated, reasoning; // tokens; the second are among the first
    int drafted, accepted;    // tokens; the second are among the first
    double prompt_seconds, generation_seconds;
};

// A run of text, a run of reasoning, or one call.
struct item {
    enum reply_part_kind kind;
    struct buffer text; // for a call, its arguments
    struct buffer name, call_id;
};

struct answer_choice {
    int index;
    const struct chat_prompt *prompt; // borrowed
    struct figures figures;
    enum finish finish;
    struct text stop;       // with FINISH_STOP_STRING
    struct verdict verdict; // once it has ended

    struct item *items; // owned
    size_t item_count, item_capacity;
    int call_count;
    struct tokens generated;
    int tokens_taken;
    struct buffer logprobs; // JSON values between commas, for the tokens since they were last taken
};

struct answer {
    const struct request *request; // borrowed, as are the next three
    const struct vocab *vocab;
    const char *model, *build;
    struct http_exchange *exchange;
    bool shows_excerpts; // of earlier prompts
    char id[25];         // random; each dialect puts its prefix before it
    json_int_t created;
    struct answer_choice *choices; // owned
    int choice_count;

    // Where a stream has got to, in the dialects that number things.
    int events;
    int blocks;
    enum reply_part_kind block_kind; // of the latest block
};

// Gives the answer its id, its time and `count` empty choices.
void answer_start(struct answer *answer, int count);
void answer_free(struct answer *answer);

// `top` holds the request's top_logprobs alternatives.
void answer_add_token(const struct answer *answer, struct answer_choice *choice, struct token_probability token,
                      const struct token_probability *top);

// Returns whether the part opens a new item.
bool choice_add_part(struct answer_choice *choice, const struct reply_part *part);

// Each returns a new value: all the text of one kind, or a list of what has come since the last call.
json_t *choice_text(const struct answer_choice *choice, enum reply_part_kind kind);
json_t *choice_take_tokens(struct answer_choice *choice);
json_t *choice_take_logprobs(struct answer_choice *choice);

// New values in the form of Chat Completions, which is also that of chat/conversation.h: a call, and a whole reply.
json_t *item_call(const struct item *item, struct text arguments);
json_t *choice_message(const struct answer_choice *choice);

// Did the reply end before the model was done?
bool choice_cut_short(const struct answer_choice *choice);

// All choices together. A prompt counts once, as cached only so far as none of its choices read it.
struct figures answer_figures(const struct answer *answer);

// Of the choice that read most.
const struct verdict *answer_verdict(const struct answer *answer);

// Adds `cache` to `object`, and returns that.
json_t *answer_with_verdict(const struct answer *answer, const struct verdict *verdict, json_t *object);

// llama-server's `timings`, and its `prompt_progress`.
json_t *figures_timings(const struct figures *figures);
json_t *figures_progress(const struct figures *figures);

// Sends and releases `data`, as an event of the stream. `name` may be NULL.
void answer_send(const struct answer *answer, const char *name, json_t *data);
