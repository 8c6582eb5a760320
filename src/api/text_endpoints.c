// The endpoints that need the tokenizer and the template, but not the engine. They run on workers.
#include "api/endpoints.h"
#include "base/utf8.h"

// Several times the longest context. Their answers are up to forty times the size of the text.
enum { MAX_TOKENIZE_BYTES = 8 << 20 };

// A piece that is not UTF-8 is a list of its bytes.
static void write_piece(struct buffer *out, struct text piece) {
    if (utf8_valid(piece)) {
        wire_write_string(out, piece);
        return;
    }
    for (size_t i = 0; i < piece.size; i++)
        buffer_printf(out, "%c%u", i ? ',' : '[', (unsigned char)piece.data[i]);
    buffer_append_byte(out, ']');
}

static json_t *token_list(const struct vocab *vocab, const struct tokens *tokens, bool with_pieces) {
    struct buffer list = {0};
    for (int i = 0; i < tokens->count; i++) {
        buffer_printf(&list, "%s%s%d", i ? "," : "", with_pieces ? "{\"id\":" : "", tokens->ids[i]);
        if (with_pieces) {
            buffer_append_string(&list, ",\"piece\":");
            write_piece(&list, vocab_piece(vocab, tokens->ids[i]));
            buffer_append_byte(&list, '}');
        }
    }
    return wire_list(&list);
}

static bool tokens_of_member(const struct vocab *vocab, const json_t *body, const char *name, unsigned flags,
                             struct tokens *tokens, struct error *error) {
    const json_t *given = field(body, name);
    if (prompts_text_size(given) > MAX_TOKENIZE_BYTES)
        return fail(error, ERROR_INVALID, "%s may hold at most %d MiB", name, MAX_TOKENIZE_BYTES >> 20);
    return !given || prompts_tokenize(vocab, given, flags, tokens, error) || fail_within(error, "%s", name);
}

static json_t *tokenize(const struct vocab *vocab, const json_t *body, struct error *error) {
    bool add_special = false;
    bool parse_special = true;
    bool with_pieces = false;
    if (!field_bool(body, "add_special", &add_special, error) ||
        !field_bool(body, "parse_special", &parse_special, error) ||
        !field_bool(body, "with_pieces", &with_pieces, error))
        return NULL;
    unsigned flags = (add_special ? TOKENIZE_ADD_SPECIAL : 0) | (parse_special ? TOKENIZE_PARSE_CONTROL : 0);
    struct tokens tokens = {0};
    json_t *result = NULL;
    if (tokens_of_member(vocab, body, "content", flags, &tokens, error))
        result = json_pack("{so}", "tokens", token_list(vocab, &tokens, with_pieces));
    tokens_free(&tokens);
    return result;
}

static json_t *detokenize(const struct vocab *vocab, const json_t *body, struct error *error) {
    struct tokens tokens = {0};
    struct buffer text = {0};
    json_t *result = NULL;
    if (prompts_text_size(field(body, "tokens")) > 0)
        fail(error, ERROR_INVALID, "tokens must be a list of token ids");
    else if (tokens_of_member(vocab, body, "tokens", 0, &tokens, error) &&
             vocab_detokenize(vocab, tokens.ids, tokens.count, &text, error))
        result = json_pack("{so}", "content", repaired_string(buffer_text(&text)));
    tokens_free(&tokens);
    buffer_free(&text);
    return result;
}

// `result` is NULL after a failure.
static void respond(struct http_exchange *exchange, json_t *result, const struct failure *failure) {
    if (result)
        respond_json(exchange, 200, result);
    else
        respond_failure(exchange, http_route_detail(exchange), failure);
}

static void serve_with_vocab(const struct api *api, struct http_exchange *exchange,
                             json_t *(*compute)(const struct vocab *, const json_t *, struct error *)) {
    struct failure failure = {0};
    json_t *body = wire_read(http_body(exchange), &failure.error);
    respond(exchange, body ? compute(model_vocab(api->backend.model), body, &failure.error) : NULL, &failure);
    json_decref(body);
}

void serve_tokenize(void *api, struct http_exchange *exchange) {
    serve_with_vocab(api, exchange, tokenize);
}

void serve_detokenize(void *api, struct http_exchange *exchange) {
    serve_with_vocab(api, exchange, detokenize);
}

// The prompt need not fit the context: a client counts in order to learn whether it does.
static void serve_with_prompt(const struct api *api, struct http_exchange *exchange,
                              json_t *(*describe)(const struct chat_prompt *)) {
    const struct api_dialect *dialect = http_route_detail(exchange);
    struct failure failure = {0};
    struct request request;
    struct chat_prompt prompt = {0};
    bool rendered =
        request_init(&request, http_body(exchange), http_key(exchange), &api->backend.defaults, &failure.error) &&
        dialect->read(&request, &failure.error) && prompts_render(&prompt, &request, &api->backend, &failure.error);
    json_t *result = rendered ? describe(&prompt) : NULL;
    if (result && request.return_tokens)
        json_object_set_new(result, "tokens", token_list(model_vocab(api->backend.model), &prompt.tokens, false));
    respond(exchange, result, &failure);
    chat_prompt_free(&prompt);
    request_free(&request);
}

static json_t *prompt_text(const struct chat_prompt *prompt) {
    return json_pack("{so}", "prompt", repaired_string(buffer_text(&prompt->text)));
}

static json_t *prompt_size(const struct chat_prompt *prompt) {
    return json_pack("{ss si}", "object", "response.input_tokens", "input_tokens", prompt->tokens.count);
}

void serve_apply_template(void *api, struct http_exchange *exchange) {
    serve_with_prompt(api, exchange, prompt_text);
}

void serve_count_tokens(void *api, struct http_exchange *exchange) {
    serve_with_prompt(api, exchange, prompt_size);
}
