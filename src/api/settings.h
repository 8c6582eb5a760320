// The sampling fields, under llama-server's names: read from a request, and shown back.
#pragma once

#include "api/request.h"

// Checks types. The sampler checks ranges.
bool settings_read(struct request *request, struct error *error);

// Reads `logit_bias`, whose strings stand for their tokens.
bool settings_read_bias(struct request *request, const struct vocab *vocab, struct error *error);

// llama-server's `params` as a new object, for wire_write. It holds none of the request's text.
json_t *settings_describe(const struct request *request);
