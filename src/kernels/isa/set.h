// The entry points of one build of the kernels. ISA() gives each build its own names.
#pragma once

#include "kernels/isa/vector.h"
#include "kernels/kernels.h"

void ISA(attend)(const struct attention *attention, struct worker *worker);
void ISA(multiply)(const struct product *product, struct worker *worker);
