// `reprise verify`: compares the logits after each kind of restore with those of a cold run, on the user's model.
#pragma once

#include "base/error.h"

bool verify_command(char *const *arguments, struct error *error);
