#include "api/prompts.h"

#include <stdlib.h>

#include "api/inline_image.h"
#include "base/memory.h"

void byte_shares_measure(struct byte_shares *shares, const struct vocab *vocab) {
    size_t longest[COUNT_OF(shares->of)] = {0};
    for (token_id id = 0; id < vocab_size(vocab); id++) {
        struct text piece = vocab_piece(vocab, id);
        for (size_t i = 0; i < piece.size; i++) {
            unsigned char byte = (unsigned char)piece.data[i];
            longest[byte] = MAX(longest[byte], piece.size);
        }
    }
    for (size_t byte = 0; byte < COUNT_OF(longest); byte++)
        shares->of[byte] = longest[byte] ? 1.0 / (double)longest[byte] : 0;
}

static double text_floor(const struct byte_shares *shares, struct text text) {
    double tokens = 0;
    text = text_trim(text); // as templates do
    for (size_t i = 0; i < text.size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        tokens += byte == IMAGE_MARKER ? CELLS_HEAD : shares->of[byte];
        i += byte == IMAGE_MARKER ? IMAGE_LABEL_BYTES : 0;
    }
    return tokens;
}

static size_t piece_count(const json_t *given) {
    return json_is_array(given) ? json_array_size(given) : 1;
}

static const json_t *piece_at(const json_t *given, size_t index) {
    return json_is_array(given) ? json_array_get(given, index) : given;
}

size_t prompts_text_size(const json_t *given) {
    size_t size = 0;
    for (size_t i = 0; i < piece_count(given); i++)
        size += wire_text(piece_at(given, i)).size;
    return size;
}

static double raw_floor(const struct byte_shares *shares, const json_t *given) {
    double tokens = 0;
    for (size_t i = 0; i < piece_count(given); i++)
        tokens += json_is_integer(piece_at(given, i)) ? 1 : text_floor(shares, wire_text(piece_at(given, i)));
    return tokens;
}

// Templates drop reasoning, also from within an assistant's content, so only what follows it counts there.
static double conversation_floor(const struct byte_shares *shares, const json_t *messages) {
    double tokens = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        struct text content = wire_text(field(message, "content"));
        size_t from = content.size;
        while (from > 0 && content.data[from - 1] != '>' && content.data[from - 1] != ']') // the end of any marker
            from--;
        tokens +=
            text_floor(shares, text_slice(content, field_is(message, "role", "assistant") ? from : 0, content.size));
    }
    return tokens;
}

// One position must be left for the reply.
static bool check_fit(double tokens, const char *qualifier, int context, struct failure *failure) {
    if (tokens < context)
        return true;
    failure->prompt_tokens = (int)tokens;
    failure->context = context;
    return fail(&failure->error, ERROR_TOO_LONG, "request (%s%d tokens) exceeds the available context size (%d tokens)",
                qualifier, (int)tokens, context);
}

bool prompts_tokenize(const struct vocab *vocab, const json_t *given, unsigned flags, struct tokens *out,
                      struct error *error) {
    for (size_t i = 0; i < piece_count(given); i++, flags &= ~(unsigned)TOKENIZE_ADD_SPECIAL) {
        const json_t *piece = piece_at(given, i);
        json_int_t id = json_integer_value(piece);
        if (json_is_string(piece)) {
            if (!vocab_tokenize(vocab, wire_text(piece), flags, out, error))
                return false;
        } else if (!json_is_integer(piece)) {
            return fail(error, ERROR_INVALID, "must be a string, or a list of strings and token ids");
        } else if (id < 0 || id >= vocab_size(vocab)) {
            return fail(error, ERROR_INVALID, "token %lld is not in the vocabulary", (long long)id);
        } else {
            tokens_append(out, &(token_id){(token_id)id}, 1);
        }
    }
    return true;
}

static bool make_raw(struct chat_prompt *prompt, const struct vocab *vocab, const json_t *given, struct error *error) {
    if (!prompts_tokenize(vocab, given, TOKENIZE_ADD_SPECIAL | TOKENIZE_PARSE_CONTROL, &prompt->tokens, error))
        return fail_within(error, "prompt");
    for (int i = 0; i < prompt->tokens.count; i++)
        buffer_append_text(&prompt->text, vocab_piece(vocab, prompt->tokens.ids[i]));
    return true;
}

bool prompts_render(struct chat_prompt *prompt, struct request *request, const struct api_backend *backend,
                    struct error *error) {
    return inline_images_lay_out(&request->conversation.images, backend->projector, error) &&
           chat_render(backend->chat, &request->conversation, prompt, error);
}

bool prompts_make(struct prompts *prompts, struct request *request, const struct api_backend *backend,
                  const struct byte_shares *shares, struct failure *failure) {
    const struct conversation *conversation = &request->conversation;
    struct error *error = &failure->error;
    int context = backend->shape->context;
    prompts->count = conversation->messages ? 1 : (int)json_array_size(request->prompts);
    prompts->items = alloc_zeroed(prompts->count, sizeof *prompts->items);
    for (int i = 0; i < prompts->count; i++) {
        struct chat_prompt *prompt = &prompts->items[i];
        const json_t *raw = json_array_get(request->prompts, i);
        double floor = raw ? raw_floor(shares, raw) : conversation_floor(shares, conversation->messages);
        if (!check_fit(floor, "at least ", context, failure))
            return false;
        if (!(raw ? make_raw(prompt, model_vocab(backend->model), raw, error)
                  : prompts_render(prompt, request, backend, error)))
            return false;
        if (prompt->tokens.count == 0)
            return fail(error, ERROR_INVALID, "the prompt has no tokens");
        if (!check_fit(prompt->tokens.count, "", context, failure))
            return false;
    }
    return true;
}

void prompts_free(struct prompts *prompts) {
    for (int i = 0; i < prompts->count; i++)
        chat_prompt_free(&prompts->items[i]);
    free(prompts->items);
}
