// Prints what some of our kernels gain on a whole model: its speed with all kernels over its speed without those.
// usage: kernel_gain MODEL THREADS OPS...
// Each OPS names the engine's operations that are left to it in one comparison, such as SSM_CONV,CONCAT.
#include "hooked_model.h"

#include <math.h>
#include <string.h>

enum { ROUNDS = 2, MAX_CASES = 16 };

static const struct {
    const char *name;
    int tokens, batches;
} stages[] = {{"prefill", 512, 1}, {"turn", 40, 1}, {"generation", 1, 12}};

struct filter {
    ggml_backend_sched_eval_callback hook;
    void *hook_data;
    const char *left_out;
};

static bool lists(const char *list, const char *word) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
    }
    return false;
}

static bool filter_node(struct ggml_tensor *node, bool ask, void *data) {
    const struct filter *filter = data;
    return lists(filter->left_out, ggml_op_name(node->op)) ? !ask : filter->hook(node, ask, filter->hook_data);
}

// Raises each speed to this round's if that is higher. The stages differ in size, so each builds a new graph.
static void run_round(struct hooked_model *model, double *speeds) {
    struct llama_batch batch = llama_batch_init(stages[0].tokens, 0, 1);
    llama_memory_clear(llama_get_memory(model->context), false);
    for (int stage = 0, position = 0; stage < (int)COUNT_OF(stages); stage++) {
        int64_t start = llama_time_us();
        for (int i = 0; i < stages[stage].batches; i++) {
            for (batch.n_tokens = 0; batch.n_tokens < stages[stage].tokens; position++)
                batch_append(&batch, 3 + position % 300, position, 0, batch.n_tokens == stages[stage].tokens - 1);
            hooked_model_decode(model, batch);
        }
        double seconds = (double)(llama_time_us() - start) * 1e-6;
        speeds[stage] = fmax(speeds[stage], stages[stage].tokens * stages[stage].batches / seconds);
    }
    llama_batch_free(batch);
}

int main(int argc, char **argv) {
    int cases = argc - 2; // the first leaves nothing out
    if (cases < 2 || cases > MAX_CASES)
        give_up("usage: kernel_gain MODEL THREADS OPS...");
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = 1024;
    params.n_threads = params.n_threads_batch = MAX((int)strtol(argv[2], NULL, 10), 1);
    struct hooked_model model = hooked_model_load(argv[1], &params, true);
    struct filter filter = {params.cb_eval, params.cb_eval_user_data, ""};
    params.cb_eval = filter_node;
    params.cb_eval_user_data = &filter;
    hooked_model_start(&model, params);
    double speeds[MAX_CASES][COUNT_OF(stages)] = {0};
    for (int i = 0; i < ROUNDS * cases; i++) {
        filter.left_out = i % cases ? argv[2 + i % cases] : "";
        run_round(&model, speeds[i % cases]);
    }
    for (int i = 0; i < cases; i++) {
        printf("%-32s", i ? argv[2 + i] : "tokens/s with all kernels");
        for (size_t stage = 0; stage < COUNT_OF(stages); stage++)
            printf(i ? "  %s %6.2fx" : "  %s %7.1f", stages[stage].name, speeds[0][stage] / (i ? speeds[i][stage] : 1));
        putchar('\n');
    }
    hooked_model_close(&model);
    return 0;
}
