// The model's parameters: which devices hold which weights, how the file is read, and overridden metadata.
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/arena_printf.h"
#include "base/memory.h"
#include "base/words.h"
#include "engine/kernel_hook.h"
#include "engine/params.h"

// Tensor names, as regular expressions.
static const char expert_tensors[] = "\\.ffn_(up|down|gate|gate_up)_(ch|)exps";
static const char dense_tensors[] = "\\.ffn_(up|down|gate)\\.";

static bool is(const char *option, const char *value) {
    return option && strcmp(option, value) == 0;
}

static bool is_gpu(ggml_backend_dev_t device) {
    enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
    return type == GGML_BACKEND_DEVICE_TYPE_GPU || type == GGML_BACKEND_DEVICE_TYPE_IGPU;
}

static bool choose_layers(struct params *params, const char *layers, struct error *error) {
    long long count = -1; // the engine's default, which fitting may lower
    if (is(layers, "all"))
        count = -2; // every layer too, but fitting leaves it alone
    else if (layers && !is(layers, "auto") && !word_to_integer(layers, &count))
        return fail(error, ERROR_INVALID, "--gpu-layers: '%s' is not a number, all or auto", layers);
    params->model.n_gpu_layers = (int32_t)MAX(-2, MIN(count, INT_MAX / 2));
    return true;
}

static bool choose_devices(struct params *params, const struct placement_options *placement, struct error *error) {
    bool none = is(placement->devices, "none") || (params->model.n_gpu_layers == 0 && placement->no_op_offload);
    if (!none && !placement->devices) {
        for (size_t i = 0; i < ggml_backend_dev_count(); i++)
            params->uses_gpu |= is_gpu(ggml_backend_dev_get(i));
        return true;
    }
    struct words names = {0};
    if (!none)
        words_split(&names, placement->devices, ",", &params->arena);
    if ((size_t)names.count > llama_max_devices())
        return fail(error, ERROR_INVALID, "--device: the engine takes at most %zu devices", llama_max_devices());
    params->model.devices =
        (ggml_backend_dev_t *)arena_alloc(&params->arena, ((size_t)names.count + 1) * sizeof(ggml_backend_dev_t));
    for (int i = 0; i < names.count; i++) {
        ggml_backend_dev_t device = ggml_backend_dev_by_name(names.items[i]);
        if (!device || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU)
            return fail(error, ERROR_INVALID, "--device: '%s' is not in --list-devices; 'none' runs on the CPU",
                        names.items[i]);
        params->model.devices[i] = device;
        params->uses_gpu |= is_gpu(device);
    }
    return true;
}

int params_per_device(const char *flag, const char *list, float *values, struct error *error) {
    struct arena arena = {0};
    struct words words = {0};
    words_split(&words, list, ",/", &arena);
    bool ok = (size_t)words.count <= llama_max_devices();
    for (int i = 0; ok && i < words.count; i++) {
        double value;
        ok = word_to_real(words.items[i], &value) && value >= 0 && value <= INT_MAX;
        values[i] = ok ? (float)value : 0;
    }
    arena_free(&arena);
    if (!ok)
        fail(error, ERROR_INVALID, "%s: '%s' is not a list of up to %zu amounts", flag, list, llama_max_devices());
    return ok ? words.count : -1;
}

static bool choose_split(struct params *params, const struct placement_options *placement, struct error *error) {
    if (params->uses_gpu) { // with no device to split among, the engine rejects these
        params->model.main_gpu = placement->main_gpu;
        params->model.split_mode = is(placement->split_mode, "none")     ? LLAMA_SPLIT_MODE_NONE
                                   : is(placement->split_mode, "row")    ? LLAMA_SPLIT_MODE_ROW
                                   : is(placement->split_mode, "tensor") ? LLAMA_SPLIT_MODE_TENSOR
                                                                         : LLAMA_SPLIT_MODE_LAYER;
    }
    params->tensor_split = arena_alloc(&params->arena, llama_max_devices() * sizeof(float));
    params->model.tensor_split = params->tensor_split;
    return params_per_device("--tensor-split", placement->tensor_split, params->tensor_split, error) >= 0;
}

static ggml_backend_buffer_type_t buffer_type_named(const char *name) {
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(ggml_backend_dev_get(i));
        if (type && strcmp(ggml_backend_buft_name(type), name) == 0)
            return type;
    }
    return NULL;
}

// A rule for each of the first `layers`, in the form of --override-tensor.
static void keep_on_cpu(struct words *rules, int layers, const char *tensors, struct arena *arena) {
    for (int layer = 0; layer < layers; layer++)
        words_add(rules, text_of(arena_printf(arena, "blk\\.%d%s=CPU", layer, tensors)), arena);
}

static struct words placement_rules(const struct placement_options *placement, struct arena *arena) {
    struct words rules = {0};
    words_split(&rules, placement->tensor_overrides, ",", arena);
    if (placement->cpu_experts)
        words_add(&rules, text_of(arena_printf(arena, "%s=CPU", expert_tensors)), arena);
    keep_on_cpu(&rules, placement->cpu_expert_layers, expert_tensors, arena);
    keep_on_cpu(&rules, placement->cpu_dense_layers, dense_tensors, arena);
    return rules;
}

static bool override_tensors(struct params *params, const struct placement_options *placement, struct error *error) {
    size_t most = llama_max_tensor_buft_overrides();
    params->tensor_overrides = arena_alloc(&params->arena, (most + 1) * sizeof *params->tensor_overrides);
    params->model.tensor_buft_overrides = params->tensor_overrides;
    struct words rules = placement_rules(placement, &params->arena);
    if ((size_t)rules.count > most)
        return fail(error, ERROR_INVALID, "--override-tensor: the engine takes at most %zu rules", most);
    for (int i = 0; i < rules.count; i++) {
        const char *rule = rules.items[i], *equals = strrchr(rule, '=');
        ggml_backend_buffer_type_t type = equals ? buffer_type_named(equals + 1) : NULL;
        if (!type)
            return fail(error, ERROR_INVALID, "--override-tensor: '%s' is not PATTERN=CPU or PATTERN=DEVICE", rule);
        params->tensor_overrides[i].pattern =
            arena_copy(&params->arena, (struct text){rule, (size_t)(equals - rule)}).data;
        params->tensor_overrides[i].buft = type;
    }
    return true;
}

static bool read_typed_value(const char *typed, struct llama_model_kv_override *entry) {
    const char *colon = strchr(typed, ':');
    if (!colon)
        return false;
    const char *value = colon + 1;
    struct text type = {typed, (size_t)(colon - typed)};
    if (text_equal(type, TEXT("int"))) {
        long long number;
        bool ok = word_to_integer(value, &number);
        entry->tag = LLAMA_KV_OVERRIDE_TYPE_INT;
        entry->val_i64 = number;
        return ok;
    }
    if (text_equal(type, TEXT("float"))) {
        entry->tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
        return word_to_real(value, &entry->val_f64);
    }
    if (text_equal(type, TEXT("bool"))) {
        entry->tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
        entry->val_bool = is(value, "true");
        return entry->val_bool || is(value, "false");
    }
    entry->tag = LLAMA_KV_OVERRIDE_TYPE_STR;
    return text_equal(type, TEXT("str")) &&
           (size_t)snprintf(entry->val_str, sizeof entry->val_str, "%s", value) < sizeof entry->val_str;
}

bool params_read_overrides(struct params *params, const char *list, struct error *error) {
    struct words items = {0};
    words_split(&items, list, ",", &params->arena);
    struct llama_model_kv_override *entries = arena_alloc(&params->arena, ((size_t)items.count + 1) * sizeof *entries);
    for (int i = 0; i < items.count; i++) {
        const char *item = items.items[i];
        size_t length = strcspn(item, "=");
        if (!length || !item[length] || length >= sizeof entries->key ||
            !read_typed_value(item + length + 1, &entries[i]))
            return fail(error, ERROR_INVALID,
                        "--override-kv: '%s' is not KEY=TYPE:VALUE with the type int, float, bool or str", item);
        memcpy(entries[i].key, item, length);
    }
    params->overrides = entries;
    return true;
}

static void choose_load_mode(struct llama_model_params *model, const char *mode) {
    if (!mode || is(mode, "auto"))
        return;
    bool map = strstr(mode, "mmap"), lock = strstr(mode, "mlock"), direct = is(mode, "dio");
#if ENGINE_HAS_LOAD_MODE
    model->load_mode = direct ? LLAMA_LOAD_MODE_DIRECT_IO
                       : map  ? (lock ? LLAMA_LOAD_MODE_MMAP_MLOCK : LLAMA_LOAD_MODE_MMAP)
                              : (lock ? LLAMA_LOAD_MODE_MLOCK : LLAMA_LOAD_MODE_NONE);
#else
    model->use_mmap = map;
    model->use_mlock = lock;
    model->use_direct_io = direct;
#endif
}

bool params_for_model(struct params *params, const struct engine_options *options, struct error *error) {
    const struct placement_options *placement = &options->placement;
    params->model = llama_model_default_params();
    if (!choose_layers(params, placement->gpu_layers, error) || !choose_devices(params, placement, error) ||
        !choose_split(params, placement, error) || !override_tensors(params, placement, error))
        return false;
    params->model.kv_overrides = params->overrides;
    choose_load_mode(&params->model, options->load_mode);
    params->model.check_tensors = options->check_tensors;
    params->model.no_host = placement->no_host_buffer;
    bool plain_weights =
        options->own_kernels && !params->uses_gpu && kernel_hook_wants_plain_weights(options->model_path);
    params->model.use_extra_bufts = !placement->no_repack && !plain_weights;
    return true;
}
