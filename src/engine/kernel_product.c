// The rules for the engine's products of a matrix of weights, and of the experts that each token chose.
#include "engine/kernel_rule.h"

enum { WEIGHTS, INPUTS, CHOICES };
enum { PRECISION, HINT }; // a hint says that the engine knows a shortcut, such as a Hadamard transform

static bool operands_are_covered(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[WEIGHTS], *inputs = node->src[INPUTS];
    enum format format = kernel_format(weights->type);
    return format != FORMAT_COUNT && product_is_covered(format, weights->ne[0]) && ggml_is_contiguous(weights) &&
           weights->ne[3] == 1 && weights->ne[0] == inputs->ne[0] && weights->ne[1] == node->ne[0] &&
           inputs->type == GGML_TYPE_F32 && inputs->nb[0] == sizeof(float);
}

// Whether the rows of all higher dimensions follow each other at the stride of the first that has several.
static bool rows_are_evenly_spaced(const struct ggml_tensor *tensor, size_t *stride) {
    size_t rows = 1;
    *stride = 0;
    for (int i = 1; i < GGML_MAX_DIMS; rows *= (size_t)tensor->ne[i++]) {
        if (rows == 1)
            *stride = tensor->nb[i];
        else if (tensor->ne[i] > 1 && tensor->nb[i] != rows * *stride)
            return false;
    }
    return true;
}

static bool accepts_matrix(const struct ggml_tensor *node, const union node_params *params) {
    (void)params;
    size_t stride;
    return node_has_only(node, CHOICES, HINT) && operands_are_covered(node) && node->src[WEIGHTS]->ne[2] == 1 &&
           rows_are_evenly_spaced(node->src[INPUTS], &stride);
}

static bool accepts_experts(const struct ggml_tensor *node, const union node_params *params) {
    (void)params;
    const struct ggml_tensor *inputs = node->src[INPUTS], *choices = node->src[CHOICES];
    return node_has_only(node, CHOICES + 1, HINT) && operands_are_covered(node) && choices->type == GGML_TYPE_I32 &&
           choices->nb[0] == sizeof(int32_t) && choices->ne[0] == node->ne[1] && choices->ne[1] == node->ne[2] &&
           (inputs->ne[1] == 1 || inputs->ne[1] == node->ne[1]) && inputs->ne[2] == node->ne[2] && node->ne[3] == 1;
}

static void run(const struct ggml_tensor *node, const union node_params *params, struct kernel_state *state,
                struct worker *worker) {
    (void)params;
    const struct ggml_tensor *weights = node->src[WEIGHTS], *inputs = node->src[INPUTS], *choices = node->src[CHOICES];
    struct product product = {.format = kernel_format(weights->type),
                              .rows = (int)weights->ne[1],
                              .columns = (int)weights->ne[0],
                              .weights = weights->data,
                              .experts = (int)weights->ne[2],
                              .chosen = choices ? (int)choices->ne[0] : 1,
                              .inputs = {.data = inputs->data},
                              .out = node->data};
    product.tokens = (int)(node->ne[1] * node->ne[2] * node->ne[3] / product.chosen);
    if (choices) {
        product.choices = (struct rows){.data = choices->data, .token_stride = choices->nb[1]};
        product.inputs.token_stride = inputs->nb[2];
        product.inputs.head_stride = inputs->ne[1] == 1 ? 0 : inputs->nb[1];
    } else {
        rows_are_evenly_spaced(inputs, &product.inputs.token_stride);
    }
    state->set->multiply(&product, worker);
}

enum { COLUMNS = 256, ROWS = 32, TOKENS = 2, EXPERTS = 3, CHOSEN = 2 }; // rows enough for the widest vectors

static struct ggml_tensor *matrix_example(struct ggml_context *context, int index) {
    for (enum format format = 0; format < FORMAT_COUNT; format++)
        if (product_is_covered(format, COLUMNS) && index-- == 0)
            return ggml_mul_mat(context, ggml_new_tensor_2d(context, kernel_format_type(format), COLUMNS, ROWS),
                                ggml_new_tensor_3d(context, GGML_TYPE_F32, COLUMNS, TOKENS, 2));
    return NULL;
}

static struct ggml_tensor *experts_example(struct ggml_context *context, int index) {
    if (index == 2)
        return NULL;
    return ggml_mul_mat_id(context, ggml_new_tensor_3d(context, GGML_TYPE_Q8_0, COLUMNS, ROWS, EXPERTS),
                           ggml_new_tensor_3d(context, GGML_TYPE_F32, COLUMNS, index == 0 ? 1 : CHOSEN, TOKENS),
                           ggml_new_tensor_2d(context, GGML_TYPE_I32, CHOSEN, TOKENS));
}

// Rounding the inputs to 8 bits moves a result by about 0.4%.
const struct kernel_rule product_rule = {"products", GGML_OP_MUL_MAT, accepts_matrix, run, matrix_example, 0.015F,
                                         NULL};
const struct kernel_rule expert_rule = {"experts", GGML_OP_MUL_MAT_ID, accepts_experts, run, experts_example, 0.015F,
                                        NULL};
