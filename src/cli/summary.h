// The few lines that tell the user what has started.
#pragma once

#include "api/api.h"

void summary_log(const struct api_backend *served, size_t cache_budget);
