// The entry points of one build of the kernels. ISA() gives each build its own names.
#pragma once

#include "kernels/isa/vector.h"
#include "kernels/kernels.h"

void ISA(attend)(const struct attention *attention, struct worker *worker);
void ISA(multiply)(const struct product *product, struct worker *worker);
void ISA(recur)(const struct recurrence *recurrence, struct worker *worker);
void ISA(join_series)(const struct series_join *join, struct worker *worker);
void ISA(convolve)(const struct convolution *convolution, struct worker *worker);
double ISA(spin_floats)(size_t rounds);
double ISA(spin_shorts)(size_t rounds);
double ISA(spin_bytes)(size_t rounds);
void ISA(read_memory)(const char *first, size_t size);
