// Parts of adapt.c's work. Each result is new and belongs to the caller.
#pragma once

#include "chat/conversation.h"
#include "chat/guard.h"

// An object. Text that is not a JSON object is kept under one key, so that the model sees what it wrote.
json_t *parse_arguments(json_t *arguments);

// For each call, the index of the message in from..to that answers it, or 0. `used` is set for those, less `from`.
size_t *pair_results(const json_t *messages, const json_t *calls, size_t from, size_t to, bool *used);

// Guarded, and each with a description and parameters, which templates read without asking whether there are any.
json_t *adapt_tools(const struct guard *guard, json_t *tools);

// The variables for reasoning, under the request's own, guarded.
json_t *adapt_settings(const struct guard *guard, const struct conversation *conversation);
