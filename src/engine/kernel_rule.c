// What the rules have in common, and their start-up check against the engine.
#include "engine/kernel_rule.h"

#include "base/memory.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const enum ggml_type format_types[FORMAT_COUNT] = {
    [FORMAT_F32] = GGML_TYPE_F32,   [FORMAT_F16] = GGML_TYPE_F16,   [FORMAT_BF16] = GGML_TYPE_BF16,
    [FORMAT_Q8_0] = GGML_TYPE_Q8_0, [FORMAT_Q4_0] = GGML_TYPE_Q4_0, [FORMAT_Q5_0] = GGML_TYPE_Q5_0,
    [FORMAT_Q4_K] = GGML_TYPE_Q4_K, [FORMAT_Q5_K] = GGML_TYPE_Q5_K, [FORMAT_Q6_K] = GGML_TYPE_Q6_K,
};

enum ggml_type kernel_format_type(enum format format) {
    return format_types[format];
}

enum format kernel_format(enum ggml_type type) {
    enum format format = 0;
    while (format < FORMAT_COUNT && format_types[format] != type)
        format++;
    return format;
}

bool node_has_only(const struct ggml_tensor *node, int sources, int params) {
    for (size_t i = (size_t)sources; i < COUNT_OF(node->src); i++)
        if (node->src[i])
            return false;
    for (size_t i = (size_t)params; i < COUNT_OF(node->op_params); i++)
        if (node->op_params[i] != 0)
            return false;
    return true;
}

enum { EXAMPLE_NODES = 32 }; // tensors in an example, at most

// Evenly spread over [-1, 1).
static float next_random(uint32_t *seed) {
    *seed = *seed * 1664525 + 1013904223;
    return (float)(int32_t)*seed * 0x1p-31F;
}

// Indices count 0, 1, 2 over and over. A tensor named "mask" hides a third of its cells; one named "negative" is.
static void fill_leaf(struct ggml_tensor *leaf, uint32_t *seed) {
    size_t count = (size_t)ggml_nelements(leaf);
    if (leaf->type == GGML_TYPE_I32) {
        for (size_t i = 0; i < count; i++)
            ((int32_t *)leaf->data)[i] = (int32_t)(i % 3);
        return;
    }
    bool is_mask = strcmp(leaf->name, "mask") == 0, is_negative = strcmp(leaf->name, "negative") == 0;
    float *values = alloc_zeroed(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        float value = next_random(seed);
        values[i] = is_mask ? (value < -0.33F ? -INFINITY : 0) : is_negative ? -fabsf(value) : value;
    }
    ggml_quantize_chunk(leaf->type, values, leaf->data, 0, ggml_nrows(leaf), leaf->ne[0], NULL);
    free(values);
}

void kernel_rule_fill(struct ggml_context *context) {
    uint32_t seed = 1;
    for (struct ggml_tensor *t = ggml_get_first_tensor(context); t; t = ggml_get_next_tensor(context, t))
        if (t->op == GGML_OP_NONE)
            fill_leaf(t, &seed);
}

bool kernel_results_are_close(const float *expected, const float *actual, size_t count, double tolerance) {
    double size = 0, error = 0;
    for (size_t i = 0; i < count; i++) {
        size += (double)expected[i] * expected[i];
        error += ((double)expected[i] - actual[i]) * ((double)expected[i] - actual[i]);
    }
    return size > 0 && error <= tolerance * tolerance * size;
}

struct check {
    const struct kernel_rule *rule;
    bool (*take_over)(struct ggml_tensor *node, void *data);
    void *data;
    ggml_backend_t backend;
};

static bool results_agree(const struct check *check, struct ggml_context *context, struct ggml_tensor *node) {
    kernel_rule_fill(context);
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, EXAMPLE_NODES, false);
    ggml_build_forward_expand(graph, node);
    memset(node->data, 0, ggml_nbytes(node));
    if (ggml_backend_graph_compute(check->backend, graph) != GGML_STATUS_SUCCESS)
        return false;
    float *expected = alloc_copy(node->data, ggml_nbytes(node));
    memset(node->data, 0, ggml_nbytes(node));
    bool agree = check->take_over(node, check->data) &&
                 ggml_backend_graph_compute(check->backend, graph) == GGML_STATUS_SUCCESS &&
                 kernel_results_are_close(expected, node->data, (size_t)ggml_nelements(node), check->rule->tolerance);
    free(expected);
    return agree;
}

// One thread: idle ones would spin on a busy machine, and the check is about meaning, not scheduling.
ggml_backend_t kernel_open_cpu(void) {
    ggml_backend_t backend = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (!backend)
        return NULL;
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    if (set_threads)
        set_threads(backend, 1);
    return backend;
}

bool kernel_rule_check(const struct kernel_rule *rule, bool (*take_over)(struct ggml_tensor *node, void *data),
                       void *data) {
    struct check check = {rule, take_over, data, kernel_open_cpu()};
    size_t size = EXAMPLE_NODES * ggml_tensor_overhead() + ggml_graph_overhead_custom(EXAMPLE_NODES, false);
    int passed = 0;
    bool failed = !check.backend;
    for (bool more = true; more && !failed;) {
        struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
        struct ggml_tensor *node = rule->example(context, passed);
        more = node != NULL;
        if (more) {
            ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, check.backend);
            failed = !buffer || !results_agree(&check, context, node);
            passed += !failed;
            ggml_backend_buffer_free(buffer);
        }
        ggml_free(context);
    }
    ggml_backend_free(check.backend);
    return passed > 0 && !failed;
}
