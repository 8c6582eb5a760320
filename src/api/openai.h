// What Chat Completions and the older Completions share: the envelope around their choices, and the end of a stream.
#pragma once

#include "api/dialect.h"

struct openai_shape {
    const char *id_prefix;
    const char *whole_object, *chunk_object;
};

// The answer that is not streamed. `fields` makes what is particular to a choice.
json_t *openai_result(struct answer *answer, const struct openai_shape *shape,
                      json_t *(*fields)(const struct answer_choice *));

// A chunk with one choice. Both take `fields`; the second is sent only if the request asks for progress.
void openai_send(struct answer *answer, const struct openai_shape *shape, struct answer_choice *choice, json_t *fields);
void openai_send_progress(struct answer *answer, const struct openai_shape *shape, struct answer_choice *choice,
                          json_t *fields);

void openai_end(struct answer *answer, const struct openai_shape *shape);
void openai_abort(struct answer *answer, const struct failure *failure);
