// `reprise cache`: shows, checks or empties the disk cache.
#pragma once

#include "base/error.h"

bool cache_command(char *const *arguments, struct error *error);
