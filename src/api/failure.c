#include "api/failure.h"

int failure_status(const struct failure *failure) {
    if (failure->status)
        return failure->status;
    switch (failure->error.kind) {
    case ERROR_UNAVAILABLE:
        return 503;
    case ERROR_NONE:
    case ERROR_INTERNAL:
        return 500;
    default: // also what is unsupported, because clients retry a 5xx
        return 400;
    }
}

const char *failure_type(int status) {
    switch (status) {
    case 401:
        return "authentication_error";
    case 403:
        return "permission_error";
    case 404:
        return "not_found_error";
    case 500:
        return "server_error";
    case 501:
        return "not_supported_error";
    case 503:
        return "unavailable_error";
    default:
        return "invalid_request_error";
    }
}

// Takes `code` and `message`.
static json_t *overflow(const struct failure *failure, json_t *code, json_t *message) {
    return json_pack("{s{so so ss si si}}", "error", "code", code, "message", message, "type",
                     "exceed_context_size_error", "n_prompt_tokens", failure->prompt_tokens, "n_ctx", failure->context);
}

json_t *failure_as_native(const struct failure *failure) {
    int status = failure_status(failure);
    json_t *message = repaired_string(text_of(failure->error.message));
    if (failure->error.kind == ERROR_TOO_LONG)
        return overflow(failure, json_integer(status), message);
    return json_pack("{s{si so ss}}", "error", "code", status, "message", message, "type", failure_type(status));
}

json_t *failure_as_openai(const struct failure *failure) {
    if (failure->error.kind != ERROR_TOO_LONG)
        return failure_as_native(failure);
    return overflow(failure, json_string("context_length_exceeded"),
                    json_sprintf("This model's maximum context length is %d tokens. However, your messages resulted "
                                 "in %d tokens. Please reduce the length of the messages: the %s",
                                 failure->context, failure->prompt_tokens, failure->error.message));
}
