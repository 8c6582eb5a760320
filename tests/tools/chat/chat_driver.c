// Drives src/chat for tests/chat: `chat_driver GGUF` answers each line of JSON with one. Only the vocabulary is loaded.
// A request's `op` is open, render, next, parse or generate; the other members are named after the C fields.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "chat/parser.h"
#include "chat/reply.h"
#include "chat/steering.h"
#include "chat/template.h"

struct session {
    struct vocab *vocab;
    struct chat *chat;
    json_t *request;
    struct conversation conversation;
    struct chat_prompt prompt;
    struct error error;
};

// Unlike the wall clock, it does not depend on how busy the machine is.
static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static int number_at(const json_t *object, const char *key, int otherwise) {
    const json_t *value = json_object_get(object, key);
    return !value ? otherwise : json_is_boolean(value) ? json_is_true(value) : (int)json_integer_value(value);
}

static struct conversation read_conversation(const json_t *request) {
    return (struct conversation){
        .messages = json_object_get(request, "messages"),
        .tools = json_object_get(request, "tools"),
        .tool_choice = number_at(request, "tool_choice", TOOL_CHOICE_AUTO),
        .required_tool = string_at(request, "required_tool"),
        .parallel_tool_calls = number_at(request, "parallel_tool_calls", true),
        .template_arguments = json_object_get(request, "template_arguments"),
        .add_generation_prompt = number_at(request, "add_generation_prompt", true),
        .continue_final_message = number_at(request, "continue_final_message", false),
        .reasoning = number_at(request, "reasoning", REASONING_AUTO),
        .reasoning_format = number_at(request, "reasoning_format", REASONING_FORMAT_APART),
        .reasoning_effort = string_at(request, "reasoning_effort"),
        .reasoning_budget = number_at(request, "reasoning_budget", -1),
        .preserve_reasoning = number_at(request, "preserve_reasoning", false),
    };
}

static json_t *open_template(struct session *session) {
    struct chat_options options = {string_at(session->request, "source"), string_at(session->request, "tool_use"),
                                   string_at(session->request, "tool_format")};
    chat_free(session->chat);
    session->chat = chat_new(session->vocab, &options, &session->error);
    if (!session->chat)
        return NULL;
    return json_pack("{ss?so}", "format", chat_tool_format(session->chat), "caps", chat_capabilities(session->chat));
}

static json_t *integers(const int *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

static json_t *describe_prompt(const struct chat_prompt *prompt, double seconds) {
    json_t *marks = json_array();
    for (int i = 0; i < prompt->mark_count; i++)
        json_array_append_new(marks, json_pack("[ii]", prompt->marks[i].position, prompt->marks[i].kind));
    return json_pack("{ss%sosososf}", "text", buffer_text(&prompt->text).data, prompt->text.size, "tokens",
                     integers(prompt->tokens.ids, prompt->tokens.count), "marks", marks, "starts",
                     integers(prompt->message_starts, prompt->message_count), "seconds", seconds);
}

static json_t *next_prefix(struct session *session) {
    struct tokens tokens = {0};
    bool ok = chat_next_prefix(session->chat, &session->conversation, json_object_get(session->request, "reply"),
                               &tokens, &session->error);
    json_t *answer = ok ? json_pack("{so}", "tokens", integers(tokens.ids, tokens.count)) : NULL;
    tokens_free(&tokens);
    return answer;
}

struct parts {
    struct buffer text, reasoning;
    json_t *calls, *ids;
};

static void take_part(void *listener, enum parser_part part, struct text text, const char *name) {
    struct parts *parts = listener;
    if (part == PART_CALL)
        json_array_append_new(parts->calls, json_pack("[ss%]", name, text.data, text.size));
    else
        buffer_append_text(part == PART_TEXT ? &parts->text : &parts->reasoning, text);
}

static void take_reply_part(void *listener, const struct reply_part *part) {
    struct parts *parts = listener;
    if (part->kind == REPLY_CALL)
        json_array_append_new(parts->ids, marked_string(part->call_id));
    take_part(parts,
              part->kind == REPLY_CALL   ? PART_CALL
              : part->kind == REPLY_TEXT ? PART_TEXT
                                         : PART_REASONING,
              part->text, part->name.data);
}

static json_t *finish_parts(struct parts *parts) {
    json_t *answer = json_pack("{sososo}", "text", marked_string(buffer_text(&parts->text)), "reasoning",
                               marked_string(buffer_text(&parts->reasoning)), "calls", parts->calls);
    buffer_free(&parts->text);
    buffer_free(&parts->reasoning);
    return answer;
}

// Feeds the first `head` bytes at once, and the rest `step` at a time.
static json_t *parse_once(const struct session *session, const json_t *toolbox, size_t head, size_t step) {
    struct text text = member_text(session->request, "output");
    struct parts parts = {.calls = json_array()};
    struct parser parser;
    parser_init(&parser, &(struct parser_options){.dialect = session->prompt.dialect,
                                                  .start = session->prompt.reply_start,
                                                  .reasoning_format = session->conversation.reasoning_format,
                                                  .toolbox = toolbox,
                                                  .emit = take_part,
                                                  .listener = &parts});
    for (size_t from = 0, to = head; from < text.size; from = to, to = MIN(to + step, text.size)) {
        parser_append(&parser, text_slice(text, from, to));
        while (parser_advance(&parser, false))
            continue;
    }
    while (parser_advance(&parser, true))
        continue;
    parser_free(&parser);
    return finish_parts(&parts);
}

// The distinct results of parsing `output` byte by byte, and cut in two at each byte unless `bytewise_only` is set.
static json_t *parse(const struct session *session) {
    json_t *toolbox = steering_toolbox(&session->conversation), *results = json_array();
    size_t size = member_text(session->request, "output").size;
    double started = cpu_seconds();
    json_array_append_new(results, parse_once(session, toolbox, 0, 1));
    double seconds = cpu_seconds() - started;
    for (size_t cut = 0; cut < size && !number_at(session->request, "bytewise_only", false); cut++) {
        json_t *result = parse_once(session, toolbox, cut, size);
        if (!json_equal(result, json_array_get(results, 0)))
            json_array_append(results, result);
        json_decref(result);
    }
    json_decref(toolbox);
    return json_pack("{sosf}", "results", results, "seconds", seconds);
}

// A model that wants to write `script` in the longest tokens and then end. With a seed, it then writes at random, and
// likes long tokens, which are the ones that close things.
static void fill_logits(const struct vocab *vocab, struct text script, uint64_t *seed, float *logits) {
    for (token_id id = 0; id < vocab_size(vocab); id++) {
        struct text piece = vocab_piece(vocab, id);
        bool ends = vocab_ends_generation(vocab, id);
        *seed = *seed * 6364136223846793005U + (*seed ? 1442695040888963407U : 0);
        logits[id] = (float)(*seed >> 40) / (1 << 24) * (piece.size > 1 ? 1.05F : 1);
        if (script.size ? !ends && piece.size && text_starts_with(script, piece) : ends && !*seed)
            logits[id] = 100 + (float)piece.size;
    }
}

static json_t *run_reply(const struct session *session, struct sampler *sampler, struct reply *reply,
                         const struct parts *parts) {
    float *logits = alloc_zeroed((size_t)vocab_size(session->vocab), sizeof *logits);
    struct text script = member_text(session->request, "script");
    uint64_t seed = (uint64_t)number_at(session->request, "seed", 0);
    json_t *steps = json_array();
    struct reply_progress progress = {0};
    for (int left = number_at(session->request, "limit", 4000); left > 0 && !progress.end; left--) {
        fill_logits(session->vocab, script, &seed, logits);
        token_id id = sampler_next(sampler, logits);
        if (id == TOKEN_NONE)
            break;
        struct text piece = vocab_piece(session->vocab, id);
        if (text_starts_with(script, piece))
            script = text_slice(script, piece.size, script.size);
        double started = cpu_seconds();
        progress = reply_accept(reply, id);
        json_array_append_new(steps, json_pack("{sisbsbsisisf}", "id", id, "boundary", progress.boundary, "reasoning",
                                               progress.reasoning, "text", (int)parts->text.size, "calls",
                                               (int)json_array_size(parts->calls), "seconds", cpu_seconds() - started));
    }
    reply_finish(reply);
    free(logits);
    return json_pack("{sosisi}", "steps", steps, "end", progress.end, "stop_index", progress.stop_index);
}

static json_t *generate(struct session *session) {
    const json_t *stops = json_object_get(session->request, "stops");
    struct text *texts = alloc_zeroed(json_array_size(stops) + 1, sizeof *texts);
    for (size_t i = 0; i < json_array_size(stops); i++)
        texts[i] = text_of(json_string_value(json_array_get(stops, i)));
    struct sampling sampling = sampling_defaults();
    sampling.temperature = 0;
    struct sampler *sampler = sampler_new(session->vocab, &sampling, &session->prompt.tokens, &session->error);
    struct parts parts = {.calls = json_array(), .ids = json_array()};
    struct reply_options options = {.vocab = session->vocab,
                                    .sampler = sampler,
                                    .chat = number_at(session->request, "raw", false) ? NULL : session->chat,
                                    .conversation = &session->conversation,
                                    .prompt = &session->prompt,
                                    .stops = texts,
                                    .stop_count = (int)json_array_size(stops),
                                    .grammar = string_at(session->request, "grammar"),
                                    .schema = json_object_get(session->request, "schema"),
                                    .show_control = number_at(session->request, "show_control", false),
                                    .emit = take_reply_part,
                                    .listener = &parts};
    struct reply *reply = reply_new(&options, &session->error);
    json_t *answer = reply ? run_reply(session, sampler, reply, &parts) : NULL;
    json_object_update_new(answer, finish_parts(&parts));
    json_object_set_new(answer, "ids", parts.ids);
    reply_free(reply);
    sampler_free(sampler);
    free(texts);
    return answer;
}

static json_t *serve(struct session *session) {
    const char *op = string_at(session->request, "op");
    if (strcmp(op, "open") == 0)
        return open_template(session);
    session->conversation = read_conversation(session->request);
    if (strcmp(op, "next") == 0)
        return next_prefix(session);
    double started = cpu_seconds();
    if (!chat_render(session->chat, &session->conversation, &session->prompt, &session->error))
        return NULL;
    json_t *answer = strcmp(op, "render") == 0  ? describe_prompt(&session->prompt, cpu_seconds() - started)
                     : strcmp(op, "parse") == 0 ? parse(session)
                                                : generate(session);
    chat_prompt_free(&session->prompt);
    return answer;
}

int main(int argc, char **argv) {
    struct llama_model_params params = llama_model_default_params();
    params.vocab_only = true;
    struct llama_model *model = argc == 2 ? llama_model_load_from_file(argv[1], params) : NULL;
    if (!model)
        return 2;
    struct session session = {.vocab = vocab_new((struct metadata){model, NULL})};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        session.request = json_loads(line, JSON_ALLOW_NUL, NULL);
        json_t *answer = serve(&session);
        if (!answer)
            answer = json_pack("{ss}", "error", session.error.message);
        if (json_dumpf(answer, stdout, JSON_COMPACT) != 0) // invalid UTF-8
            abort();
        puts("");
        fflush(stdout);
        json_decref(answer);
        json_decref(session.request);
    }
    free(line);
    chat_free(session.chat);
    vocab_free(session.vocab);
    llama_model_free(model);
    return 0;
}
