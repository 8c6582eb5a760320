// An error on its way to a client, and llama-server's spelling of it.
#pragma once

#include "api/wire.h"

struct failure {
    struct error error;
    int status;                 // 0 to take it from the error's kind
    int prompt_tokens, context; // with ERROR_TOO_LONG
};

int failure_status(const struct failure *failure);
const char *failure_type(int status);

// {"error": {"code", "message", "type"}}. The second differs for a prompt that is too long: it has OpenAI's code and
// wording, which agents look for before they compact.
json_t *failure_as_native(const struct failure *failure);
json_t *failure_as_openai(const struct failure *failure);
