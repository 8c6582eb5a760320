// Which of a sequence's earlier checkpoints stay on the disk for as long as the sequence is in use.
#pragma once

#include "store/survey.h"

// Whether it is one of the sequence's first few, which are never thinned out.
bool retention_is_opening(const struct survey *stored, const struct piece *checkpoint);

// Marks as used, with their windows, the opening checkpoints and enough others to give long runs of rows a use.
// The rows must have been marked already.
void retention_renew(const struct survey *stored, struct index *index, int64_t now);
