// A rule says which of the engine's nodes one of our kernels can compute, and how. Only the kernel_*.c files use this.
#pragma once

#include "kernels/kernels.h"

#include <ggml-backend.h>
#include <ggml.h>

// What the rules of one context share.
struct kernel_state {
    const struct kernel_set *set;
    struct team *team;
    const struct ggml_tensor *mapped_mask; // of the last attention in the graph now running
};

// A node's parameters. Of a node that was taken over, only the first KEPT_PARAMS survive; the rest were zero.
enum { KEPT_PARAMS = 8 };
union node_params {
    int32_t ints[KEPT_PARAMS];
    float floats[KEPT_PARAMS];
};

// Where a recurrent step's node reads and writes its states.
struct step_states {
    struct ggml_tensor *olds, *slots; // without slots, the old states are in the order of the sequences
    const float *news;
    size_t bytes; // of one
    int sequences, snapshots;
};

struct kernel_rule {
    const char *name;
    enum ggml_op op;
    // Asked only about a node of that op that is F32, contiguous and not empty, and that lies in plain host memory with
    // all its sources, whose sizes fit an int.
    bool (*accepts)(const struct ggml_tensor *node, const union node_params *params);
    void (*run)(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                struct worker *worker);
    // The nodes of the start-up check, by index; NULL past the last. Their leaves get random numbers.
    struct ggml_tensor *(*example)(struct ggml_context *context, int index);
    float tolerance; // of that check: the root mean square of the difference, relative to that of the result
    struct step_states (*states)(const struct ggml_tensor *node, const union node_params *params); // steps only
};

extern const struct kernel_rule attention_rule, product_rule, expert_rule;
extern const struct kernel_rule delta_rule, mamba_rule, convolution_rule, join_rule;

// FORMAT_COUNT if the kernels have no such format.
enum format kernel_format(enum ggml_type type);
enum ggml_type kernel_format_type(enum format format);

// Whether the node has no more than `sources` sources, and all its parameters from `params` on are zero.
bool node_has_only(const struct ggml_tensor *node, int sources, int params);

// Computes each example on the engine, then again once `take_over` has changed it, and compares.
bool kernel_rule_check(const struct kernel_rule *rule, bool (*take_over)(struct ggml_tensor *node, void *data),
                       void *data);

// The parts of that check. The first gives every leaf the same random numbers each time. The caller frees the backend.
void kernel_rule_fill(struct ggml_context *context);
bool kernel_results_are_close(const float *expected, const float *actual, size_t count, double tolerance);
ggml_backend_t kernel_open_cpu(void);
