// Chat templates: the Jinja language under the Hugging Face conventions, rendered byte for byte as Jinja2 does.
#pragma once

#include <jansson.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"

// Immutable once compiled, so any number of threads may render it at once.
struct jinja;

struct jinja *jinja_compile(struct text source, struct error *error);
void jinja_free(struct jinja *template);

// Appends to `out`. `variables` is an object and is only read. `now` is the time that strftime_now shows.
// Every failure, raise_exception and exceeded limits included, is ERROR_INVALID.
bool jinja_render(const struct jinja *template, const json_t *variables, time_t now, struct buffer *out,
                  struct error *error);

// Appends `value` as the tojson filter spells it with no options.
void jinja_write_json(const json_t *value, struct buffer *out);
