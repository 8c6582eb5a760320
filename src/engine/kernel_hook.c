// The engine asks the callback about every node of a graph before it runs any. A node that a rule accepts is turned
// into a custom node, which runs our kernel on the engine's own threads, and stays so for as long as the graph is
// reused. The callback always answers false, so the graph is never split.
#include "engine/kernel_hook.h"

#include "base/log.h"
#include "base/memory.h"
#include "engine/kernel_in_place.h"
#include "engine/kernel_threads.h"

#include <gguf.h>
#include <limits.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct kernel_rule *const rules[] = {&attention_rule, &product_rule,     &expert_rule, &delta_rule,
                                                  &mamba_rule,     &convolution_rule, &join_rule};

// A custom node's own parameters come first. After them we keep the rule's index and the node's old parameters.
enum { RULE_SLOT = 7, KEPT_SLOT = 8 };
_Static_assert(KEPT_SLOT + KEPT_PARAMS <= GGML_MAX_OP_PARAMS / sizeof(int32_t), "a node has room for both");

struct kernel_hook {
    struct kernel_state state;
    struct ggml_tensor custom; // a node that calls run_node
    bool enabled[COUNT_OF(rules)];
    bool missed_attention;
    bool whole_graphs; // no accelerator splits them, so every node is seen before any runs
    struct in_place in_place;
    struct kernel_threads threads;
    char description[160];
};

static union node_params kept_params(const struct ggml_tensor *node) {
    union node_params params;
    memcpy(&params, node->op_params + KEPT_SLOT, sizeof params);
    return params;
}

static void run_node(struct ggml_tensor *node, int thread, int threads, void *data) {
    struct kernel_hook *hook = data;
    union node_params params = kept_params(node);
    struct worker worker = {.team = hook->state.team, .index = thread, .count = threads};
    kernel_threads_note(&hook->threads, &worker);
    rules[node->op_params[RULE_SLOT]]->run(node, &params, &hook->state, &worker);
}

// Weights that the engine has rearranged lie in a buffer that is not a host's, and carry `extra`.
static bool is_plain(const struct ggml_tensor *tensor) {
    ggml_backend_buffer_t buffer = tensor->view_src ? tensor->view_src->buffer : tensor->buffer;
    return tensor->data && buffer && ggml_backend_buffer_is_host(buffer) && !tensor->extra && !ggml_is_empty(tensor) &&
           tensor->ne[0] <= INT_MAX && ggml_nrows(tensor) <= INT_MAX;
}

static bool is_ordinary(const struct ggml_tensor *node) {
    for (size_t i = 0; i < COUNT_OF(node->src); i++)
        if (node->src[i] && !is_plain(node->src[i]))
            return false;
    return node->type == GGML_TYPE_F32 && is_plain(node) && ggml_is_contiguous(node) &&
           node_has_only(node, GGML_MAX_SRC, KEPT_PARAMS);
}

// The engine gives an accelerator library, such as BLAS, every node that the library supports, and the library cannot
// run a custom node. With NULL, this asks whether there is any such library.
static bool goes_to_accelerator(const struct ggml_tensor *node) {
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL &&
            (!node || ggml_backend_dev_supports_op(device, node)))
            return true;
    }
    return false;
}

static bool take_over(struct ggml_tensor *node, void *data) {
    struct kernel_hook *hook = data;
    hook->state.mapped_mask = NULL; // the graph is about to run with new inputs
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i]->op != node->op || !hook->enabled[i])
            continue;
        union node_params params;
        memcpy(&params, node->op_params, sizeof params);
        if (!is_ordinary(node) || !rules[i]->accepts(node, &params) || goes_to_accelerator(node))
            continue;
        node->op = hook->custom.op;
        memcpy(node->op_params, hook->custom.op_params, sizeof node->op_params);
        memcpy(node->op_params + KEPT_SLOT, &params, sizeof params);
        node->op_params[RULE_SLOT] = (int32_t)i;
        return true;
    }
    return false;
}

// Without flash attention, the engine's attention shows as a softmax with a mask.
static bool is_attention(const struct ggml_tensor *node) {
    return !ggml_is_empty(node) &&
           (node->op == GGML_OP_FLASH_ATTN_EXT || (node->op == GGML_OP_SOFT_MAX && node->src[1]));
}

static struct step_states states_of(const struct kernel_hook *hook, const struct ggml_tensor *node) {
    bool ours = node->op == hook->custom.op &&
                memcmp(node->op_params, hook->custom.op_params, RULE_SLOT * sizeof *node->op_params) == 0;
    if (!ours || !rules[node->op_params[RULE_SLOT]]->states)
        return (struct step_states){0};
    union node_params params = kept_params(node);
    return rules[node->op_params[RULE_SLOT]]->states(node, &params);
}

static bool before_node(struct ggml_tensor *node, bool ask, void *data) {
    struct kernel_hook *hook = data;
    if (!ask)
        return true;
    kernel_threads_part(&hook->threads);
    if (!take_over(node, hook) && is_attention(node))
        hook->missed_attention = true;
    if (hook->whole_graphs)
        in_place_see(&hook->in_place, node, states_of(hook, node));
    return false;
}

static bool make_custom_node(struct kernel_hook *hook) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){ggml_tensor_overhead(), NULL, true});
    hook->custom = *ggml_custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, run_node, GGML_N_TASKS_MAX, hook);
    ggml_free(context);
    // Slot 5 ends a function, a count and a pointer; an engine that uses more is not one that we know.
    return node_has_only(&hook->custom, 0, RULE_SLOT - 1);
}

// Returns whether any rule passed.
static bool enable_rules(struct kernel_hook *hook) {
    bool any = false;
    snprintf(hook->description, sizeof hook->description, "%s", hook->state.set->name);
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        hook->enabled[i] = true; // for the check itself
        hook->enabled[i] = kernel_rule_check(rules[i], take_over, hook);
        if (!hook->enabled[i]) {
            log_line(LOG_WARNING, "our %s kernel does not match this engine, which will do that work itself",
                     rules[i]->name);
            continue;
        }
        size_t used = strlen(hook->description);
        snprintf(hook->description + used, sizeof hook->description - used, "%s %s", any ? "," : ":", rules[i]->name);
        any = true;
    }
    return any;
}

struct kernel_hook *kernel_hook_new(struct llama_context_params *params) {
    if (!kernel_set_at(0))
        return NULL;
    struct kernel_hook *hook = alloc_zeroed(1, sizeof *hook);
    hook->state = (struct kernel_state){.set = kernel_set_at(0), .team = team_new()};
    if (!make_custom_node(hook) || !enable_rules(hook)) {
        kernel_hook_free(hook);
        return NULL;
    }
    hook->whole_graphs = !goes_to_accelerator(NULL);
    params->cb_eval = before_node;
    params->cb_eval_user_data = hook;
    return hook;
}

void kernel_hook_free(struct kernel_hook *hook) {
    if (hook)
        team_free(hook->state.team);
    free(hook);
}

bool kernel_hook_attends(const struct kernel_hook *hook) {
    return hook && !hook->missed_attention;
}

const char *kernel_hook_describe(const struct kernel_hook *hook) {
    return hook->description;
}

// The engine has tiled and matrix-unit code for Arm and AMX that our products have not been timed against.
static bool products_are_ahead(void) {
#if defined(__x86_64__)
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    if (!cpu || !kernel_set_at(0))
        return false;
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(cpu);
    ggml_backend_get_features_t features =
        (ggml_backend_get_features_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_get_features");
    for (const struct ggml_backend_feature *feature = features ? features(registry) : NULL; feature && feature->name;
         feature++)
        if (strcmp(feature->name, "AMX_INT8") == 0)
            return false;
    return true;
#else
    return false;
#endif
}

bool kernel_hook_wants_plain_weights(const char *model_path) {
    if (!model_path || !products_are_ahead() || goes_to_accelerator(NULL))
        return false;
    struct gguf_context *file = gguf_init_from_file(model_path, (struct gguf_init_params){.no_alloc = true});
    if (!file)
        return false;
    enum { ANY_ROW = 256 }; // whole blocks in every format
    size_t covered = 0, all = 0;
    for (int64_t i = 0; i < gguf_get_n_tensors(file); i++) {
        size_t size = gguf_get_tensor_size(file, i);
        all += size;
        enum format format = kernel_format(gguf_get_tensor_type(file, i));
        covered += format != FORMAT_COUNT && product_is_covered(format, ANY_ROW) ? size : 0;
    }
    gguf_free(file);
    // The engine may be twice as slow on the rest when it cannot rearrange it, so the rest must be a small part.
    return covered >= all - all / 8;
}
