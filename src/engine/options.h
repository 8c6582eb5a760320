// What the user asked of the engine. Strings are borrowed for the life of the process.
// Zero means "not given" in every field, so a zeroed struct with a `model_path` is complete.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

enum { ENGINE_MAX_SLOTS = 255 }; // libllama has 256 sequences, and we keep one as scratch

enum choice { CHOICE_AUTO, CHOICE_ON, CHOICE_OFF };

// For settings in which 0 is a value.
struct optional_float {
    bool given;
    float value;
};

struct rope_options {
    const char *scaling; // none, linear or yarn
    float frequency_base, frequency_scale;
    int yarn_original_context;
    struct optional_float yarn_extrapolation, yarn_attention, yarn_beta_fast, yarn_beta_slow;
};

// Where the weights go. Lists are separated by commas.
struct placement_options {
    const char *devices;          // names, or none
    const char *gpu_layers;       // a number, all or auto
    const char *split_mode;       // none, layer, row or tensor
    const char *tensor_split;     // a share for each device
    const char *tensor_overrides; // PATTERN=BUFFER_TYPE
    int main_gpu;
    bool cpu_experts;      // the experts of every layer stay on the CPU
    int cpu_expert_layers; // those of the first layers do
    int cpu_dense_layers;  // the dense feed-forward weights of the first layers do
    bool no_kv_offload, no_op_offload, no_host_buffer, no_repack;
};

// Where guesses at the next tokens come from.
struct draft_options {
    bool suffixes;          // text that the request or the tenant's tree already has
    bool head;              // a head for multi-token prediction, in the model's file or in `model_path`
    const char *model_path; // a draft model, or a head
    int longest;            // tokens from a head or draft model, or from suffixes if there is neither
    int longest_suffix;
    int shortest;            // a head's or draft model's draft is dropped if it is shorter
    float least_probability; // and ends before a token that it thinks less likely
    bool fixed;              // drafts are as long as allowed, whatever they cost

    int threads, batch_threads, micro_batch;
    const char *key_type, *value_type;
    struct placement_options placement;
};

struct image_options {
    const char *projector_path;
    const char *device;
    bool no_offload;
    int least_tokens, most_tokens; // of one image
};

struct fit_options {
    bool off;
    const char *margins; // MiB to leave free on each device, separated by commas
    int least_context;
    size_t cache_bytes; // host memory that the user has promised to the cache
};

struct engine_options {
    const char *model_path;
    bool own_kernels;  // on a CPU, run our kernels in place of the engine's
    bool whole_states; // cache whole states, as for a memory layout that we do not know

    int context;          // cells for all slots together
    int context_per_slot; // sizes the context where `context` is not given
    int slots;
    enum choice unified;
    int batch, micro_batch;
    int threads, batch_threads;
    enum choice flash_attention;
    const char *key_type, *value_type; // ggml's names, such as q8_0
    bool full_window;

    const char *load_mode;          // auto, none, mmap, mlock, mmap+mlock or dio
    const char *numa;               // distribute, isolate or numactl
    const char *metadata_overrides; // KEY=TYPE:VALUE, separated by commas
    bool check_tensors;

    struct rope_options rope;
    struct placement_options placement;
    const char *remote_servers; // HOST:PORT of RPC servers, separated by commas
    struct fit_options fit;
    struct draft_options drafts;
    struct image_options images;

    const atomic_bool *stop; // once true, loading gives up with ERROR_UNAVAILABLE
};
