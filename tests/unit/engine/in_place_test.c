// Recurrent steps with the engine's copies around them, on our hook and without it, among nodes that look at the
// copies.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <llama.h>

#include "base/memory.h"
#include "engine/backend.h"
#include "engine/kernel_hook.h"
#include "engine/kernel_rule.h"

// cmocka has a macro of the same name as our error function, so it comes last.
#include <cmocka.h>

typedef struct ggml_tensor *tensor;

enum { NODES = 64, SLOTS = 12, SNAPSHOT_SLOTS = 4, SEQUENCES = 2, FIRST_SLOT = 1 };
enum { DELTA_VALUES = 2, DELTA_STATES = 5, MAMBA_STATES = 0, MAMBA_VALUES = 1, MAMBA_SLOTS = 6 };

enum onlooker {
    NONE,
    GATHERS_IN_VAIN,
    GATHERS_FOR_LATER,
    READS_CACHE_BETWEEN,
    WRITES_CACHE_BETWEEN,
    READS_NEWS_BETWEEN,
    READS_NEWS_LATER,
    READS_OLDS_LATER,
    ONLOOKERS
};

struct layer {
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_cgraph *graph;
    tensor slots, results[3]; // the cache, the step's outputs, and what the onlooker saw
};

static tensor add_node(struct layer *layer, tensor node) {
    ggml_build_forward_expand(layer->graph, node);
    return node;
}

// Starts from the rule's own example, and has it take its states from a cache and return them there.
static bool build(struct layer *layer, const struct kernel_rule *rule, int example, enum onlooker onlooker) {
    struct ggml_context *context = layer->context;
    tensor step = rule->example(context, example);
    if (!step)
        return false;
    bool delta = rule == &delta_rule;
    tensor *olds = &step->src[delta ? DELTA_STATES : MAMBA_STATES];
    int64_t outputs = ggml_nelements(step->src[delta ? DELTA_VALUES : MAMBA_VALUES]), *ne = (*olds)->ne;
    int64_t size = delta ? ggml_nelements(*olds) / SEQUENCES : ne[0] * ne[1] * ne[2];
    int64_t snapshots = (ggml_nelements(step) - outputs) / SEQUENCES / size;
    size_t bytes = (size_t)size * sizeof(float);
    tensor cache = ggml_new_tensor_2d(context, GGML_TYPE_F32, size, SLOTS);
    layer->slots = delta ? ggml_new_tensor_1d(context, GGML_TYPE_I32, SEQUENCES) : step->src[MAMBA_SLOTS];
    *olds = delta ? ggml_reshape(context, ggml_get_rows(context, cache, layer->slots), *olds)
                  : ggml_reshape_4d(context, cache, ne[0], ne[1], ne[2], SLOTS);
    tensor news = ggml_view_3d(context, add_node(layer, step), size, SEQUENCES, snapshots, bytes, SEQUENCES * bytes,
                               (size_t)outputs * sizeof(float));
    tensor seen = cache, gathered = NULL;
    if (onlooker == READS_CACHE_BETWEEN || onlooker == READS_NEWS_BETWEEN)
        seen = add_node(layer, ggml_scale(context, onlooker == READS_CACHE_BETWEEN ? cache : news, 2));
    if (onlooker == GATHERS_IN_VAIN || onlooker == GATHERS_FOR_LATER)
        gathered = add_node(layer, ggml_get_rows(context, cache, layer->slots));
    if (onlooker == WRITES_CACHE_BETWEEN)
        add_node(layer, ggml_scale_inplace(context, cache, 2));
    add_node(layer, ggml_cpy(context, news,
                             ggml_view_3d(context, cache, size, SEQUENCES, snapshots, bytes, SNAPSHOT_SLOTS * bytes,
                                          FIRST_SLOT * bytes)));
    if (onlooker == READS_NEWS_LATER || onlooker == READS_OLDS_LATER)
        seen = add_node(layer, ggml_scale(context, onlooker == READS_NEWS_LATER ? news : *olds, 2));
    if (onlooker == GATHERS_FOR_LATER)
        seen = add_node(layer, ggml_scale(context, gathered, 2));
    layer->results[0] = cache;
    layer->results[1] = add_node(layer, ggml_scale(context, ggml_view_1d(context, step, outputs, 0), 2));
    layer->results[2] = seen;
    return true;
}

static bool open_layer(struct layer *layer, ggml_backend_t backend, const struct kernel_rule *rule, int example,
                       enum onlooker onlooker) {
    size_t size = NODES * ggml_tensor_overhead() + ggml_graph_overhead_custom(NODES, false);
    *layer = (struct layer){.context = ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true})};
    layer->graph = ggml_new_graph_custom(layer->context, NODES, false);
    if (!build(layer, rule, example, onlooker))
        return false;
    layer->buffer = ggml_backend_alloc_ctx_tensors(layer->context, backend);
    ggml_backend_buffer_clear(layer->buffer, 0);
    kernel_rule_fill(layer->context);
    return true;
}

static void close_layer(struct layer *layer) {
    ggml_backend_buffer_free(layer->buffer);
    ggml_free(layer->context);
}

// Returns how many nodes were skipped.
static int run(struct layer *layer, ggml_backend_t backend, const int32_t *slots,
               const struct llama_context_params *hook) {
    memcpy(layer->slots->data, slots, SEQUENCES * sizeof *slots);
    int nodes = ggml_graph_n_nodes(layer->graph), skipped = 0;
    for (int i = 0; hook && i < nodes; i++)
        assert_false(hook->cb_eval(ggml_graph_node(layer->graph, i), true, hook->cb_eval_user_data));
    for (int i = 0; i < nodes; i++)
        skipped += !(ggml_graph_node(layer->graph, i)->flags & GGML_TENSOR_FLAG_COMPUTE);
    assert_int_equal(ggml_backend_graph_compute(backend, layer->graph), GGML_STATUS_SUCCESS);
    return skipped;
}

static int needless_copies(const struct kernel_rule *rule, enum onlooker onlooker) {
    if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL))
        return 0;
    if (rule == &delta_rule)
        return onlooker == NONE ? 2 : 0;
    return onlooker == GATHERS_IN_VAIN ? 2 : onlooker == NONE || onlooker == READS_OLDS_LATER;
}

// One graph is used again and again, as the sequences stay in their slots, trade them, or share one.
static void compare(ggml_backend_t backend, const struct llama_context_params *hook, const struct kernel_rule *rule,
                    int example, enum onlooker onlooker) {
    static const int32_t slots[][SEQUENCES] = {{1, 2}, {1, 2}, {2, 1}, {1, 2}, {1, 1}, {0, 1}, {2, 3}, {1, 2}};
    struct layer ours, theirs;
    bool exists = open_layer(&ours, backend, rule, example, onlooker);
    exists = open_layer(&theirs, backend, rule, example, onlooker) && exists;
    assert_true(exists || example > 0); // older engines have no snapshots
    for (size_t round = 0; exists && round < COUNT_OF(slots); round++) {
        bool stay = slots[round][0] == FIRST_SLOT && slots[round][1] == FIRST_SLOT + 1;
        run(&theirs, backend, slots[round], NULL);
        assert_int_equal(run(&ours, backend, slots[round], hook), stay ? needless_copies(rule, onlooker) : 0);
        for (size_t i = 0; i < COUNT_OF(ours.results); i++)
            assert_true(kernel_results_are_close(theirs.results[i]->data, ours.results[i]->data,
                                                 (size_t)ggml_nelements(ours.results[i]), 1e-4));
    }
    close_layer(&ours);
    close_layer(&theirs);
}

static void test_copies_are_skipped_only_where_nothing_can_tell(void **state) {
    (void)state;
    struct error error = {0};
    assert_true(backend_start(&error));
    struct llama_context_params params = llama_context_default_params();
    struct kernel_hook *hook = kernel_hook_new(&params);
    ggml_backend_t backend = kernel_open_cpu();
    assert_true(hook && backend);
    for (int example = 0; example < 2; example++) {
        for (enum onlooker onlooker = NONE; onlooker < ONLOOKERS; onlooker++) {
            compare(backend, &params, &delta_rule, example, onlooker);
            compare(backend, &params, &mamba_rule, example, onlooker);
        }
    }
    ggml_backend_free(backend);
    kernel_hook_free(hook);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_copies_are_skipped_only_where_nothing_can_tell)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
