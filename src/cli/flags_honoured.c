// The flags that take effect. Names, variables and meanings are llama-server's, except where a variable is REPRISE_.
#include <limits.h>

#include "base/memory.h"
#include "cli/flags.h"

enum {
    MOST_TOKENS = 1 << 28, // far above any model's context, and safe from overflow in the engine
    MOST_BATCH = 1 << 20,  // the engine sizes buffers by it
    MOST_IMAGE_TOKENS = 1 << 16,
    MOST_THREADS = 512, // ggml's own limit
    MOST_LAYERS = 2048, // people write 999 for "all"
};

#define ON_OFF_AUTO "[on|off|auto]"
#define KV_TYPES "f32|f16|bf16|q8_0|q5_1|q5_0|q4_1|q4_0|iq4_nl"
#define SAMPLING served.defaults.sampling
#define DRAFTS engine.drafts

// The offset of a field, which does not compile unless the field has the C type that its flag stores.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a type name cannot be bracketed
#define AT(field, type) _Generic(((struct settings *)0)->field, type : offsetof(struct settings, field))
#define NOTHING TYPE_NONE, 0, 0, 0
#define SWITCH(field) TYPE_SWITCH, AT(field, bool), 0, 0
#define INVERSE(field) TYPE_INVERSE, AT(field, bool), 0, 0
#define CHOICE(field) TYPE_CHOICE, AT(field, enum choice), 0, 0
#define INTEGER(field, least, most) TYPE_INTEGER, AT(field, int), least, most
#define SEED(field) TYPE_SEED, AT(field, uint32_t), 0, 0
#define REAL(field, least) TYPE_REAL, AT(field, float), least, 0
#define OPTIONAL_REAL(field) TYPE_OPTIONAL_REAL, AT(field, struct optional_float), INT_MIN, 0
#define STRING(field) TYPE_STRING, AT(field, const char *), 0, 0
#define ONE_OF(field) TYPE_ONE_OF, AT(field, const char *), 0, 0
#define JOINED(field) TYPE_JOINED, AT(field, const char *), 0, 0
#define LIST(field) TYPE_LIST, AT(field, struct words), 0, 0
#define EACH(field) TYPE_EACH, AT(field, struct words), 0, 0

static const struct flag model_flags[] = {
    {"-m --model", "MODEL", "FILE", STRING(engine.model_path),
     .help = "The GGUF file, or the first part of a split one."},
    {"-a --alias", "ALIAS", "NAME,...", LIST(aliases),
     .help = "Names for the model in the API. Default: the file's name."},
    {"-hf -hfr --hf-repo", "HF_REPO", "OWNER/REPO[:QUANT]", STRING(hub.repository),
     .help = "Download the model from the Hugging Face Hub. Default quant: Q4_K_M, then Q8_0, then any."},
    {"-hff --hf-file", "HF_FILE", "FILE", STRING(hub.file),
     .help = "The file to take from that repository, in place of a quant."},
    {"-hft --hf-token", "$HF_TOKEN", "TOKEN", STRING(hub.token),
     .help = "The access token for a private or gated repository."},
    {"--offline", "OFFLINE", NULL, SWITCH(hub.offline), .help = "Use only models that are already downloaded."},
    {"-lm --load-mode", "LOAD_MODE", "auto|none|mmap|mlock|mmap+mlock|dio", ONE_OF(engine.load_mode),
     .help = "How the weights are read. Default: auto."},
    {"--mmap / --no-mmap", "MMAP", NULL, SWITCH(map_weights),
     .help = "Map the weights, unless --load-mode is given. Default: on."},
    {"--mlock", "MLOCK", NULL, SWITCH(lock_weights), .help = "Lock the weights in RAM, unless --load-mode is given."},
    {"-dio --direct-io / -ndio --no-direct-io", "DIO", NULL, SWITCH(direct_io),
     .help = "Read the weights past the page cache, unless --load-mode is given."},
    {"--check-tensors", NULL, NULL, SWITCH(engine.check_tensors),
     .help = "Check the weights for invalid values while loading."},
    {"--override-kv", NULL, "KEY=TYPE:VALUE,...", JOINED(engine.metadata_overrides),
     .help = "Replace metadata of the file. TYPE is int, float, bool or str."},
};

static const struct flag context_flags[] = {
    {"-c --ctx-size", "CTX_SIZE", "N", INTEGER(engine.context, 0, MOST_TOKENS),
     .help = "Tokens of context for all slots together. Default: 0, the model's own, or as much of it as fits."},
    {"-np --parallel", "N_PARALLEL", "N", INTEGER(engine.slots, -1, ENGINE_MAX_SLOTS),
     .help = "Requests computed at once. Default: -1, four slots that share the context."},
    {"-kvu --kv-unified / -no-kvu --no-kv-unified", "KV_UNIFIED", NULL, CHOICE(engine.unified),
     .help = "Slots share the context; off divides it among them. Default: on, unless -np is above 1."},
    {"--kv-unified-per-slot", "KV_UNIFIED_PER_SLOT", "N", INTEGER(engine.context_per_slot, 0, MOST_TOKENS),
     .help = "Without -c, make the context N tokens for each slot. One request may use more of a shared one."},
    {"-cram --cache-ram", "CACHE_RAM", "MIB", INTEGER(cache_mib, CACHE_MIB_UNLIMITED, INT_MAX),
     .help = "The hard budget of the prompt cache. 0 keeps only live conversations; -1 is no limit. Default: half the "
             "memory that the model and context leave free."},
    {"--cache-dir", "$REPRISE_CACHE_DIR", "FOLDER", STRING(cache_folder),
     .help = "Where the prompt cache is kept on disk. Default: $XDG_CACHE_HOME/reprise, or ~/.cache/reprise."},
    {"--cache-disk-size", "$REPRISE_CACHE_DISK_SIZE", "MIB", INTEGER(cache_disk_mib, 0, INT_MAX),
     .help = "The hard cap on that folder, over all models. 0 turns the disk cache off. Default: a quarter of the free "
             "space, up to 100 GiB."},
    {"--cache-url", "$REPRISE_CACHE_URL", "URL", STRING(cache_url),
     .help = "A Valkey or Redis server or cluster through which servers share their caches, as "
             "valkey://[[USER]:PASSWORD@]HOST[:PORT], or valkeys:// for TLS. Needs REPRISE_CACHE_SECRET."},
    {"--slot-save-path", "SLOT_SAVE_PATH", "FOLDER", STRING(served.slot_folder),
     .help = "Serve /slots/ID?action=save, restore and erase, with the files in this folder."},
    {"--cache-prompt / --no-cache-prompt", "CACHE_PROMPT", NULL, SWITCH(served.defaults.cache_prompt),
     .help = "Use the cache for requests that do not say. Default: on."},
    {"--warming / --no-warming", "$REPRISE_WARMING", NULL, SWITCH(served.warming),
     .help = "While idle, read what the next request of each chat will start with. Default: on."},
    {"--cache-whole-states", "$REPRISE_CACHE_WHOLE_STATES", NULL, SWITCH(engine.whole_states),
     .help = "Cache whole states, as for a model whose memory layout is unknown."},
    {"-ctk --cache-type-k", "CACHE_TYPE_K", KV_TYPES, ONE_OF(engine.key_type),
     .help = "The type of attention keys. Default: f16."},
    {"-ctv --cache-type-v", "CACHE_TYPE_V", KV_TYPES, ONE_OF(engine.value_type),
     .help = "The type of attention values; quantized ones need flash attention. Default: f16."},
    {"--swa-full", "SWA_FULL", NULL, SWITCH(engine.full_window),
     .help = "Give sliding-window layers room for the whole context. The cache does not need it."},
    {"-fit --fit", "FIT", ON_OFF_AUTO, CHOICE(fit),
     .help = "Size an unset -c and -ngl to the free memory. Default: on."},
    {"-fitt --fit-target", "FIT_TARGET", "MIB,...", STRING(engine.fit.margins),
     .help =
         "Memory to leave free on each device. Default: 1024 on a GPU, and on a CPU none beyond the cache's share."},
    {"-fitc --fit-ctx", "FIT_CTX", "N", INTEGER(engine.fit.least_context, 0, MOST_TOKENS),
     .help = "The smallest context that fitting may choose. Default: 4096."},
};

static const struct flag compute_flags[] = {
    {"-t --threads", "THREADS", "N", INTEGER(engine.threads, -1, MOST_THREADS),
     .help = "Threads for generating. Default: the physical cores that affinity and the cgroup quota allow."},
    {"-tb --threads-batch", NULL, "N", INTEGER(engine.batch_threads, -1, MOST_THREADS),
     .help = "Threads for reading prompts. Default: as --threads."},
    {"-b --batch-size", "BATCH", "N", INTEGER(engine.batch, 1, MOST_BATCH),
     .help = "The most tokens in one call to the engine. Default: 2048."},
    {"-ub --ubatch-size", "UBATCH", "N", INTEGER(engine.micro_batch, 0, MOST_BATCH),
     .help = "The most tokens in one pass through the model. Default: 512."},
    {"-fa --flash-attn", "FLASH_ATTN", ON_OFF_AUTO, CHOICE(engine.flash_attention),
     .help = "Flash attention. Default: auto, which is on without a GPU."},
    {"--kernels / --no-kernels", "$REPRISE_KERNELS", NULL, SWITCH(engine.own_kernels),
     .help = "Without a GPU, run Reprise's own kernels in place of the engine's. Default: on."},
    {"--repack / -nr --no-repack", "REPACK", NULL, INVERSE(engine.placement.no_repack),
     .help = "Let the engine rearrange weights for its CPU kernels. Default: on."},
    {"--numa", "NUMA", "distribute|isolate|numactl", ONE_OF(engine.numa),
     .help = "How threads are spread over NUMA nodes."},
};

static const struct flag gpu_flags[] = {
    {"-ngl --gpu-layers --n-gpu-layers", "N_GPU_LAYERS", "N", STRING(engine.placement.gpu_layers),
     .help = "Layers to keep on GPUs: a number, all or auto. Default: auto, as many as fit."},
    {"-dev --device", "DEVICE", "NAME,...", STRING(engine.placement.devices),
     .help = "The devices to use, or none. Default: every GPU."},
    {"-sm --split-mode", "SPLIT_MODE", "none|layer|row|tensor", ONE_OF(engine.placement.split_mode),
     .help = "How the model is divided among GPUs. Default: layer."},
    {"-ts --tensor-split", "TENSOR_SPLIT", "SHARE,...", STRING(engine.placement.tensor_split),
     .help = "Each GPU's share of the model, such as 3,1."},
    {"-mg --main-gpu", "MAIN_GPU", "N", INTEGER(engine.placement.main_gpu, -1, INT_MAX),
     .help = "The GPU that holds what is not divided. Default: 0."},
    {"-ot --override-tensor", "OVERRIDE_TENSOR", "PATTERN=DEVICE,...", JOINED(engine.placement.tensor_overrides),
     .help = "Place the tensors whose names match a regular expression."},
    {"-cmoe --cpu-moe", "CPU_MOE", NULL, SWITCH(engine.placement.cpu_experts), .help = "Keep all experts on the CPU."},
    {"-ncmoe --n-cpu-moe", "N_CPU_MOE", "N", INTEGER(engine.placement.cpu_expert_layers, 0, MOST_LAYERS),
     .help = "Keep the experts of the first N layers on the CPU."},
    {"-ncffn --n-cpu-ffn", "N_CPU_FFN", "N", INTEGER(engine.placement.cpu_dense_layers, 0, MOST_LAYERS),
     .help = "Keep the dense feed-forward weights of the first N layers on the CPU."},
    {"-kvo --kv-offload / -nkvo --no-kv-offload", "KV_OFFLOAD", NULL, INVERSE(engine.placement.no_kv_offload),
     .help = "Keep each layer's KV cache on that layer's GPU. Default: on."},
    {"--op-offload / --no-op-offload", NULL, NULL, INVERSE(engine.placement.no_op_offload),
     .help = "Send large operations on CPU weights to a GPU. Default: on."},
    {"--no-host", "NO_HOST", NULL, SWITCH(engine.placement.no_host_buffer),
     .help = "Keep CPU weights out of the GPU's pinned host memory."},
    {"--rpc", "RPC", "HOST:PORT,...", JOINED(engine.remote_servers),
     .help = "Use the devices of these llama.cpp RPC servers as GPUs. Needs an engine with the RPC backend."},
};

static const struct flag draft_flags[] = {
    {"--spec-type", "SPEC_TYPE", "TYPE,...", LIST(draft_types),
     .help = "draft-mtp adds the prediction head, and draft-simple the model of -md. Each ngram type means suffix "
             "drafts. none turns all drafts off."},
    {"--suffix-drafts --spec-default / --no-suffix-drafts", "$REPRISE_SUFFIX_DRAFTS", NULL, SWITCH(DRAFTS.suffixes),
     .help = "Draft from text that the request or its tenant's cache already has. Default: on."},
    {"-mtp --multi-token-prediction / -no-mtp --no-multi-token-prediction", NULL, NULL, SWITCH(DRAFTS.head),
     .help = "Draft with the model's head for multi-token prediction."},
    {"-md --spec-draft-model --model-draft", "SPEC_DRAFT_MODEL", "FILE", STRING(DRAFTS.model_path),
     .help = "A draft model with the same vocabulary, or a prediction head in a file of its own."},
    {"-hfd -hfrd --spec-draft-hf --hf-repo-draft", "SPEC_DRAFT_HF_REPO", "OWNER/REPO[:QUANT]", STRING(draft_repository),
     .help = "Download the draft model from the Hugging Face Hub."},
    {"--spec-draft-n-max", "SPEC_DRAFT_N_MAX", "N", INTEGER(DRAFTS.longest, 0, MOST_TOKENS),
     .help = "The longest draft from a head or draft model, or else from suffixes; at most 255, and 0 turns drafts "
             "off. Default: 3 from a head, 8 from a model."},
    {"--draft --draft-n --draft-max", "DRAFT_MAX", "N", INTEGER(DRAFTS.longest, 0, MOST_TOKENS), .help = "The same."},
    {"--spec-draft-n-min", "SPEC_DRAFT_N_MIN", "N", INTEGER(DRAFTS.shortest, 0, MOST_TOKENS),
     .help = "Drop a head's or draft model's draft if it is shorter. Default: 0."},
    {"--draft-min --draft-n-min", "DRAFT_MIN", "N", INTEGER(DRAFTS.shortest, 0, MOST_TOKENS), .help = "The same."},
    {"--spec-draft-p-min --draft-p-min", "SPEC_DRAFT_P_MIN", "P", REAL(DRAFTS.least_probability, 0),
     .help = "End such a draft before a token that it thinks less likely. Default: 0."},
    {"--spec-ngram-mod-n-max --spec-ngram-size-m", NULL, "N", INTEGER(DRAFTS.longest_suffix, 0, MOST_TOKENS),
     .help = "The longest suffix draft; at most 255. Default: 63."},
    {"--spec-ngram-simple-size-m --spec-ngram-map-k-size-m --spec-ngram-map-k4v-size-m", NULL, "N",
     INTEGER(DRAFTS.longest_suffix, 0, MOST_TOKENS), .help = "The same."},
    {"--draft-adapt / --no-draft-adapt", "$REPRISE_DRAFT_ADAPT", NULL, INVERSE(DRAFTS.fixed),
     .help = "Shorten drafts, down to none, by their measured acceptance and cost. Default: on."},
    {"-ngld --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft", "N_GPU_LAYERS_DRAFT", "N",
     STRING(DRAFTS.placement.gpu_layers), .help = "As -ngl, for the file of -md. Default: all."},
    {"-devd --spec-draft-device --device-draft", NULL, "NAME,...", STRING(DRAFTS.placement.devices),
     .help = "As -dev, for that file. Default: the model's devices."},
    {"-otd --spec-draft-override-tensor --override-tensor-draft", NULL, "PATTERN=DEVICE,...",
     JOINED(DRAFTS.placement.tensor_overrides), .help = "As -ot, for that file."},
    {"-cmoed --spec-draft-cpu-moe --cpu-moe-draft", "SPEC_DRAFT_CPU_MOE", NULL, SWITCH(DRAFTS.placement.cpu_experts),
     .help = "As -cmoe, for that file."},
    {"-ncmoed --spec-draft-n-cpu-moe --spec-draft-ncmoe --n-cpu-moe-draft", "SPEC_DRAFT_N_CPU_MOE", "N",
     INTEGER(DRAFTS.placement.cpu_expert_layers, 0, MOST_LAYERS), .help = "As -ncmoe, for that file."},
    {"-ctkd --spec-draft-type-k --cache-type-k-draft", "SPEC_DRAFT_CACHE_TYPE_K", KV_TYPES, ONE_OF(DRAFTS.key_type),
     .help = "As -ctk, for the head or draft model. Default: f16."},
    {"-ctvd --spec-draft-type-v --cache-type-v-draft", "SPEC_DRAFT_CACHE_TYPE_V", KV_TYPES, ONE_OF(DRAFTS.value_type),
     .help = "As -ctv, for it. Default: f16."},
    {"-td --spec-draft-threads --threads-draft", NULL, "N", INTEGER(DRAFTS.threads, -1, MOST_THREADS),
     .help = "As -t, for it. Default: the model's."},
    {"-tbd --spec-draft-threads-batch --threads-batch-draft", NULL, "N",
     INTEGER(DRAFTS.batch_threads, -1, MOST_THREADS), .help = "As -tb, for it. Default: as -td, or the model's."},
    {"--spec-draft-n-ubatch", "SPEC_DRAFT_N_UBATCH", "N", INTEGER(DRAFTS.micro_batch, 0, MOST_BATCH),
     .help = "As -ub, for it. Default: the model's."},
};

static const struct flag image_flags[] = {
    {"-mm --mmproj", "MMPROJ", "FILE", STRING(engine.images.projector_path),
     .help = "The model's projector, with which it sees images. Default: that of the -hf repository, if it has one."},
    {"--mmproj-auto / --no-mmproj --no-mmproj-auto", "MMPROJ_AUTO", NULL, INVERSE(no_projector),
     .help = "Off, no projector is downloaded or loaded. Default: on."},
    {"--mmproj-offload / --no-mmproj-offload", "MMPROJ_OFFLOAD", NULL, INVERSE(engine.images.no_offload),
     .help = "Run the projector on a GPU if the model uses one. Default: on."},
    {"-mmdev --mmproj-device", "$MTMD_BACKEND_DEVICE", "NAME", STRING(engine.images.device),
     .help = "The projector's device, or none for the CPU. Default: the first GPU."},
    {"--image-min-tokens", "IMAGE_MIN_TOKENS", "N", INTEGER(engine.images.least_tokens, -1, MOST_IMAGE_TOKENS),
     .help = "Scale smaller images up to this many tokens, if the model allows. Default: the model's."},
    {"--image-max-tokens", "IMAGE_MAX_TOKENS", "N", INTEGER(engine.images.most_tokens, -1, MOST_IMAGE_TOKENS),
     .help = "Scale larger images down to this many. Default: the model's."},
};

static const struct flag rope_flags[] = {
    {"--rope-scaling", "ROPE_SCALING_TYPE", "none|linear|yarn", ONE_OF(engine.rope.scaling),
     .help = "How positions are scaled."},
    {"--rope-scale", "ROPE_SCALE", "X", REAL(rope_stretch, 0), .help = "Stretch the context by this factor."},
    {"--rope-freq-base", "ROPE_FREQ_BASE", "X", REAL(engine.rope.frequency_base, 0), .help = "The base frequency."},
    {"--rope-freq-scale", "ROPE_FREQ_SCALE", "X", REAL(engine.rope.frequency_scale, 0),
     .help = "The inverse of --rope-scale."},
    {"--yarn-orig-ctx", "YARN_ORIG_CTX", "N", INTEGER(engine.rope.yarn_original_context, 0, MOST_TOKENS),
     .help = "The context length before YaRN's scaling."},
    {"--yarn-ext-factor", "YARN_EXT_FACTOR", "X", OPTIONAL_REAL(engine.rope.yarn_extrapolation),
     .help = "YaRN's share of extrapolation."},
    {"--yarn-attn-factor", "YARN_ATTN_FACTOR", "X", OPTIONAL_REAL(engine.rope.yarn_attention),
     .help = "YaRN's scale for attention."},
    {"--yarn-beta-slow", "YARN_BETA_SLOW", "X", OPTIONAL_REAL(engine.rope.yarn_beta_slow), .help = "YaRN's alpha."},
    {"--yarn-beta-fast", "YARN_BETA_FAST", "X", OPTIONAL_REAL(engine.rope.yarn_beta_fast), .help = "YaRN's beta."},
};

static const struct flag chat_flags[] = {
    {"--chat-template", "CHAT_TEMPLATE", "JINJA", STRING(chat.template_source),
     .help = "A Jinja template, or a built-in one's name such as chatml. Default: the model's own, or ChatML if it has "
             "none."},
    {"--chat-template-file", "CHAT_TEMPLATE_FILE", "FILE", STRING(template_file), .help = "The same, from a file."},
    {"--chat-template-kwargs", "CHAT_TEMPLATE_KWARGS", "JSON", STRING(template_arguments),
     .help = "An object of variables for the template."},
    {"--jinja", "JINJA", NULL, NOTHING, .help = "Render chats with Jinja, as is always done."},
    {"--tool-format", "$REPRISE_TOOL_FORMAT", "NAME", STRING(chat.tool_format),
     .help = "The syntax of the model's tool calls. Default: found from the template."},
    {"--prefill-assistant / --no-prefill-assistant", "PREFILL_ASSISTANT", NULL,
     SWITCH(served.defaults.prefill_assistant),
     .help = "Continue a final assistant message instead of answering it. Default: on."},
    {"-rea --reasoning", "REASONING", ON_OFF_AUTO, CHOICE(reasoning),
     .help = "Whether the model reasons first. Default: auto, as its template has it."},
    {"--reasoning-format", "THINK", "auto|none|deepseek|deepseek-legacy", ONE_OF(reasoning_format),
     .help = "Reasoning goes in its own field (auto, deepseek), stays in the text (none), or both. Default: auto."},
    {"--reasoning-effort", "REASONING_EFFORT", "LEVEL", STRING(served.defaults.reasoning_effort),
     .help = "The effort that the template asks for, such as low or high. Default: the template's."},
    {"--reasoning-budget", "THINK_BUDGET", "N", INTEGER(served.defaults.reasoning_budget, -1, INT_MAX),
     .help = "The most tokens of reasoning. Default: -1, no limit."},
    {"--reasoning-preserve / --no-reasoning-preserve", "REASONING_PRESERVE", NULL,
     SWITCH(served.defaults.preserve_reasoning),
     .help = "Keep the reasoning of earlier turns, where the template can. Default: on."},
};

static const struct flag generation_flags[] = {
    {"-n --predict --n-predict", "N_PREDICT", "N", INTEGER(served.defaults.max_tokens, -2, INT_MAX),
     .help = "The most tokens in any reply. Default: -1, no limit."},
    {"-s --seed", NULL, "N", SEED(SAMPLING.seed), .help = "Default: -1, a random seed for each request."},
    {"--temp --temperature", "TEMPERATURE", "X", REAL(SAMPLING.temperature, INT_MIN),
     .help = "Default: 0.8; 0 takes the likeliest token."},
    {"--top-k", "TOP_K", "N", INTEGER(SAMPLING.top_k, -1, INT_MAX), .help = "Default: 40; 0 is off."},
    {"--top-p", "TOP_P", "X", REAL(SAMPLING.top_p, 0), .help = "Default: 0.95; 1 is off."},
    {"--min-p", "MIN_P", "X", REAL(SAMPLING.min_p, 0), .help = "Default: 0.05; 0 is off."},
    {"--top-nsigma --top-n-sigma", NULL, "X", REAL(SAMPLING.top_n_sigma, INT_MIN), .help = "Default: -1, off."},
    {"--typical --typical-p", NULL, "X", REAL(SAMPLING.typical_p, 0), .help = "Default: 1, off."},
    {"--xtc-probability", NULL, "X", REAL(SAMPLING.xtc_probability, 0), .help = "Default: 0, off."},
    {"--xtc-threshold", NULL, "X", REAL(SAMPLING.xtc_threshold, 0), .help = "Default: 0.1."},
    {"--dynatemp-range", NULL, "X", REAL(SAMPLING.dynatemp_range, 0), .help = "Default: 0, off."},
    {"--dynatemp-exp", NULL, "X", REAL(SAMPLING.dynatemp_exponent, 0), .help = "Default: 1."},
    {"--repeat-last-n", NULL, "N", INTEGER(SAMPLING.repeat_last_n, -1, INT_MAX),
     .help = "How many tokens the next three look back. Default: 64."},
    {"--repeat-penalty", "REPEAT_PENALTY", "X", REAL(SAMPLING.repeat_penalty, 0), .help = "Default: 1, off."},
    {"--presence-penalty", "PRESENCE_PENALTY", "X", REAL(SAMPLING.presence_penalty, INT_MIN),
     .help = "Default: 0, off."},
    {"--frequency-penalty", "FREQUENCY_PENALTY", "X", REAL(SAMPLING.frequency_penalty, INT_MIN),
     .help = "Default: 0, off."},
    {"--dry-multiplier", NULL, "X", REAL(SAMPLING.dry_multiplier, 0), .help = "Default: 0, off."},
    {"--dry-base", NULL, "X", REAL(SAMPLING.dry_base, 0), .help = "Default: 1.75."},
    {"--dry-allowed-length", NULL, "N", INTEGER(SAMPLING.dry_allowed_length, 0, INT_MAX), .help = "Default: 2."},
    {"--dry-penalty-last-n", NULL, "N", INTEGER(SAMPLING.dry_penalty_last_n, -1, INT_MAX),
     .help = "How many tokens DRY looks back; 0 is off."},
    {"--dry-sequence-breaker", NULL, "TEXT", EACH(dry_breakers),
     .help = "Replaces DRY's breakers; repeat it for more, or give none."},
    {"--samplers", NULL, "NAME;...", STRING(SAMPLING.samplers),
     .help = "Default: penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature."},
    {"--sampler-seq --sampling-seq", NULL, "LETTERS", STRING(sampler_letters),
     .help = "The same by letters. Default: edskypmxt."},
    {"--ignore-eos", NULL, NULL, SWITCH(SAMPLING.ignore_eos), .help = "Never choose a token that ends the reply."},
    {"-l --logit-bias", NULL, "ID+BIAS", EACH(logit_biases),
     .help = "Change a token's logit, as in 15043+1, 15043-0.5 or 15043-inf; repeat it for more."},
    {"-r --reverse-prompt", NULL, "TEXT", EACH(stops), .help = "End a reply at this text; repeat it for more."},
    {"-e --escape / --no-escape", NULL, NULL, SWITCH(escapes),
     .help = "Read backslash escapes in stop texts and breakers. Default: on."},
    {"-sp --special", NULL, NULL, SWITCH(served.defaults.show_control), .help = "Spell control tokens out in replies."},
    {"--grammar", NULL, "GBNF", STRING(served.defaults.grammar), .help = "Hold replies to a grammar."},
    {"--grammar-file", NULL, "FILE", STRING(grammar_file), .help = "The same, from a file."},
    {"-j --json-schema", NULL, "JSON", STRING(schema), .help = "Hold replies to a JSON Schema."},
    {"-jf --json-schema-file", NULL, "FILE", STRING(schema_file), .help = "The same, from a file."},
};

static const struct flag server_flags[] = {
    {"--host", "HOST", "HOST,...", LIST(hosts),
     .help = "Addresses to listen on; a path that ends in .sock is a Unix socket. Default: 127.0.0.1."},
    {"--port", "PORT", "N", INTEGER(http.port, 0, UINT16_MAX), .help = "Default: 9931; 0 takes a free port."},
    {"--api-prefix", "API_PREFIX", "PATH", STRING(http.api_prefix), .help = "Serve every endpoint under this path."},
    {"--api-key", "$LLAMA_API_KEY", "KEY,...", LIST(api_keys),
     .help = "Require one of these keys. Each key has its own cache."},
    {"--api-key-file", "API_KEY_FILE", "FILE", STRING(api_key_file),
     .help = "More keys, one on each line; a line that starts with # is a comment."},
    {"--ssl-key-file", "SSL_KEY_FILE", "FILE", STRING(http.ssl_key_file), .help = "Serve HTTPS with this PEM key."},
    {"--ssl-cert-file", "SSL_CERT_FILE", "FILE", STRING(http.ssl_cert_file), .help = "Its PEM certificate chain."},
    {"--cors-origins", "CORS_ORIGINS", "ORIGIN,...", LIST(cors_origins),
     .help = "Web origins that may call the server, or * for all. Default: only loopback's and its own."},
    {"--allowed-hosts", "$REPRISE_ALLOWED_HOSTS", "HOST,...", LIST(allowed_hosts),
     .help = "Host names that may read prompts from a loopback server without keys, or * for all."},
    {"-to --timeout", "TIMEOUT", "SECONDS", INTEGER(http.timeout_seconds, -1, INT_MAX),
     .help = "Drop a client that neither sends nor reads for this long. Default: 3600."},
    {"--sse-ping-interval", "SSE_PING_INTERVAL", "SECONDS", INTEGER(http.ping_seconds, -1, INT_MAX),
     .help = "Between the heartbeats of a silent stream; -1 sends none."},
    {"--metrics", "ENDPOINT_METRICS", NULL, SWITCH(served.metrics), .help = "Serve /metrics."},
    {"--slots / --no-slots", "ENDPOINT_SLOTS", NULL, SWITCH(served.slots), .help = "Serve /slots. Default: on."},
    {"--ui --webui / --no-ui --no-webui", "UI", NULL, SWITCH(served.page),
     .help = "Serve the page at / that shows the cache."},
};

static const struct flag log_flags[] = {
    {"--log-file", "LOG_FILE", "FILE", STRING(log_file), .help = "Append the log to this file too."},
    {"-lv --verbosity --log-verbosity", "LOG_VERBOSITY", "N", INTEGER(verbosity, INT_MIN, INT_MAX),
     .help = "1 logs errors, 2 adds warnings, 3 information and 4 everything. Default: 3."},
    {"-v --verbose --log-verbose", NULL, NULL, SWITCH(verbose),
     .help = "Log everything, the engine's own lines included."},
    {"--log-disable", NULL, NULL, SWITCH(quiet), .help = "Log only errors."},
    {"-h --help --usage", NULL, NULL, SWITCH(help), .help = "Print the flags and exit."},
    {"--version", NULL, NULL, SWITCH(version), .help = "Print Reprise's version and the engine's, and exit."},
    {"--list-devices", NULL, NULL, SWITCH(list_devices), .help = "Print the names that --device takes, and exit."},
    {"-cl --cache-list", NULL, NULL, SWITCH(list_cache), .help = "Print the downloaded models and exit."},
    {"--completion-bash", NULL, NULL, SWITCH(bash_completion), .help = "Print a completion script for bash and exit."},
};

const struct flag_group honoured_flags[] = {
    {FLAG_HONOURED, "Model", model_flags, COUNT_OF(model_flags)},
    {FLAG_HONOURED, "Context and cache", context_flags, COUNT_OF(context_flags)},
    {FLAG_HONOURED, "Computing", compute_flags, COUNT_OF(compute_flags)},
    {FLAG_HONOURED, "GPUs", gpu_flags, COUNT_OF(gpu_flags)},
    {FLAG_HONOURED, "Drafts (speculative decoding)", draft_flags, COUNT_OF(draft_flags)},
    {FLAG_HONOURED, "Images", image_flags, COUNT_OF(image_flags)},
    {FLAG_HONOURED, "RoPE (defaults come from the model)", rope_flags, COUNT_OF(rope_flags)},
    {FLAG_HONOURED, "Chat and reasoning", chat_flags, COUNT_OF(chat_flags)},
    {FLAG_HONOURED, "Generation (a request overrides these, and these override the model's metadata)", generation_flags,
     COUNT_OF(generation_flags)},
    {FLAG_HONOURED, "Server", server_flags, COUNT_OF(server_flags)},
    {FLAG_HONOURED, "Log and information", log_flags, COUNT_OF(log_flags)},
    {0},
};
