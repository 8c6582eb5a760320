// Runs a whole model with and without our kernels, and prints how far the logits are apart, as JSON.
// usage: kernel_logits engine|splits|moved MODEL KV_TYPE unified|streams|plain THREADS TOKENS
//   engine  ours against the engine's, on three sequences that share batches, fork and reuse freed cells
//   splits  ours on one sequence in large batches, against ours on the same tokens in small ones
//   moved   the same, with the second run in other cells of the cache
// `plain` turns flash attention off.
#include "../bench/hooked_model.h"

#include <math.h>
#include <string.h>

enum { SEQUENCES = 3, BATCH = 512 };

struct trace {
    float *logits; // of every output, in order
    size_t count, capacity;
};

static llama_token token_at(int sequence, int position) {
    return 3 + (position * position * 7 + position * 13 + sequence * 101) % 300; // ordinary in every test model
}

static void decode(struct hooked_model *model, struct llama_batch *batch, struct trace *trace) {
    hooked_model_decode(model, *batch);
    size_t size = (size_t)model->vocabulary;
    for (int i = 0; i < batch->n_tokens; i++) {
        if (!batch->logits[i])
            continue;
        trace->logits = alloc_grow(trace->logits, &trace->capacity, trace->count + size, sizeof(float));
        memcpy(trace->logits + trace->count, llama_get_logits_ith(model->context, i), size * sizeof(float));
        trace->count += size;
    }
    batch->n_tokens = 0;
}

static void run_sequences(struct hooked_model *model, struct llama_batch *batch, struct trace *trace, int tokens) {
    static const int sizes[] = {50, 1, 1, 1, 7, 1, 2, 23};
    llama_memory_t memory = llama_get_memory(model->context);
    int ends[SEQUENCES] = {0};
    for (size_t round = 0; ends[1] < tokens; round++) {
        if (round == 3) {
            llama_memory_seq_rm(memory, 0, -1, -1);
            llama_memory_seq_rm(memory, 2, -1, -1);
            llama_memory_seq_cp(memory, 1, 2, -1, -1);
            ends[0] = 0;
        }
        int size = sizes[round % COUNT_OF(sizes)];
        for (int sequence = 0; sequence < SEQUENCES; sequence++)
            for (int i = 0; i < size; i++, ends[sequence]++)
                batch_append(batch, token_at(sequence, ends[sequence]), ends[sequence], sequence, i == size - 1);
        decode(model, batch, trace);
    }
}

static void run_one(struct hooked_model *model, struct llama_batch *batch, struct trace *trace, int tokens,
                    bool split) {
    static const int sizes[] = {131, 1, 1, 40, 3, 17};
    for (int position = 0, round = 0; position < tokens; round++) {
        for (int end = MIN(tokens, position + (split ? sizes[round % COUNT_OF(sizes)] : BATCH)); position < end;
             position++)
            batch_append(batch, token_at(0, position), position, 0, position == tokens - 1);
        decode(model, batch, trace);
    }
}

static void occupy_cells(struct hooked_model *model, struct llama_batch *batch) {
    for (int position = 0; position < 37; position++)
        batch_append(batch, token_at(1, position), position, 1, position == 36);
    hooked_model_decode(model, *batch);
    batch->n_tokens = 0;
}

static struct llama_context_params parse_params(char **argv, int tokens) {
    struct llama_context_params params = llama_context_default_params();
    params.type_k = 0;
    while (strcmp(ggml_type_name(params.type_k), argv[3]) != 0)
        if (++params.type_k == GGML_TYPE_COUNT)
            give_up("no such KV type");
    params.type_v = params.type_k;
    params.kv_unified = strcmp(argv[4], "streams") != 0;
    params.flash_attn_type =
        strcmp(argv[4], "plain") == 0 ? LLAMA_FLASH_ATTN_TYPE_DISABLED : LLAMA_FLASH_ATTN_TYPE_ENABLED;
    params.n_threads = params.n_threads_batch = (int)strtol(argv[5], NULL, 10);
    params.n_seq_max = SEQUENCES;
    params.n_ctx = (uint32_t)(SEQUENCES * (tokens + BATCH));
    return params;
}

struct watch {
    ggml_backend_sched_eval_callback hook;
    void *hook_data;
    int skipped_copies;
};

static bool watch_node(struct ggml_tensor *node, bool ask, void *data) {
    struct watch *watch = data;
    int32_t flags = node->flags;
    bool answer = watch->hook(node, ask, watch->hook_data);
    watch->skipped_copies += node->op == GGML_OP_CPY && node->flags != flags;
    return answer;
}

static struct hooked_model open_watched(const char *path, struct llama_context_params params, bool ours,
                                        struct watch *watch) {
    struct hooked_model model = hooked_model_load(path, &params, ours);
    *watch = (struct watch){params.cb_eval, params.cb_eval_user_data, 0};
    params.cb_eval = ours ? watch_node : NULL;
    params.cb_eval_user_data = watch;
    hooked_model_start(&model, params);
    return model;
}

int main(int argc, char **argv) {
    if (argc != 7)
        give_up("usage: kernel_logits engine|splits|moved MODEL KV_TYPE unified|streams|plain THREADS TOKENS");
    bool splits = strcmp(argv[1], "engine") != 0, moved = strcmp(argv[1], "moved") == 0;
    int tokens = (int)strtol(argv[6], NULL, 10);
    struct trace traces[2] = {0};
    struct llama_batch batch = llama_batch_init(BATCH, 0, 1);
    for (int second = 0; second < 2; second++) {
        struct watch watch;
        struct hooked_model model = open_watched(argv[2], parse_params(argv, tokens), splits || second, &watch);
        if (moved && second)
            occupy_cells(&model, &batch);
        if (splits)
            run_one(&model, &batch, &traces[second], tokens, second);
        else
            run_sequences(&model, &batch, &traces[second], tokens);
        if (second)
            printf("{\"kernels\": \"%s\", \"attends\": %s, \"skipped_copies\": %d, \"accelerators\": %d, ",
                   kernel_hook_describe(model.hook), kernel_hook_attends(model.hook) ? "true" : "false",
                   watch.skipped_copies, ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL) != NULL);
        hooked_model_close(&model);
    }
    double largest = 0, error = 0, size = 0;
    for (size_t i = 0; i < traces[0].count; i++) {
        double difference = (double)traces[0].logits[i] - traces[1].logits[i];
        largest = fmax(largest, fabs(difference));
        error += difference * difference;
        size += (double)traces[0].logits[i] * traces[0].logits[i];
    }
    printf("\"largest\": %g, \"relative\": %g}\n", largest, sqrt(error / size));
    llama_batch_free(batch);
    free(traces[0].logits);
    free(traces[1].logits);
    return 0;
}
