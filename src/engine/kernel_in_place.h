// The engine copies a recurrent layer's states out of its cache, steps them into a third place, and copies them back.
// Where nothing else looks at those copies, they are skipped, and our step works in the cache itself.
#pragma once

#include "engine/kernel_rule.h"

// The states on their way through the layer now being looked at. The nodes are the engine's. Starts as zero.
struct in_place {
    const struct ggml_tensor *cache; // NULL once anything else has touched the states
    struct ggml_tensor *gather;      // the copy out, which Mamba-2 does not read
    struct ggml_tensor *step;
    struct step_states states;
};

// Takes every node of a graph in order, with the inputs set and before any runs, each time that the graph is used.
// `states` is zero unless the node is a step that we have taken over.
void in_place_see(struct in_place *path, struct ggml_tensor *node, struct step_states states);

// Points a step's description at the cache, if its copies are skipped.
void in_place_redirect(const struct ggml_tensor *step, struct recurrence *recurrence);
