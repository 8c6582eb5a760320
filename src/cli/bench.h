// `reprise bench`: times the first token of the user's model, cold and from each tier of the cache.
#pragma once

#include "base/error.h"

bool bench_command(char *const *arguments, struct error *error);
