// The rest of llama-server's flags, grouped by the reason why they are ignored or refused.
#include "base/memory.h"
#include "cli/flags.h"

#define TOGGLE(names, variable)                                                                                        \
    { names, variable, NULL, .type = TYPE_NONE }
#define VALUED(names, variable)                                                                                        \
    { names, variable, "VALUE", .type = TYPE_NONE }

static const struct flag placement_flags[] = {
    VALUED("-ctxcp --ctx-checkpoints --swa-checkpoints", "CTX_CHECKPOINTS"),
    VALUED("-cms --checkpoint-min-step", "CHECKPOINT_MIN_SPACING_NT"),
    VALUED("-cpent --checkpoint-every-n-tokens", "CHECKPOINT_EVERY_NT"),
    VALUED("-sps --slot-prompt-similarity", NULL),
    VALUED("--cache-reuse", "CACHE_REUSE"),
    TOGGLE("--cache-idle-slots / --no-cache-idle-slots", "CACHE_IDLE_SLOTS"),
    VALUED("-dt --defrag-thold", "DEFRAG_THOLD"),
};

static const struct flag scheduling_flags[] = {
    TOGGLE("-cb --cont-batching / -nocb --no-cont-batching", "CONT_BATCHING"),
    TOGGLE("--warmup / --no-warmup", NULL),
    VALUED("--threads-http", "THREADS_HTTP"),
    TOGGLE("-bs --backend-sampling", "BACKEND_SAMPLING"),
};

static const struct flag shift_flags[] = {
    VALUED("--keep", NULL),
};

static const struct flag affinity_flags[] = {
    VALUED("-C --cpu-mask", NULL),
    VALUED("-Cr --cpu-range", NULL),
    VALUED("--cpu-strict", NULL),
    VALUED("--prio", NULL),
    VALUED("--poll", NULL),
    VALUED("-Cb --cpu-mask-batch", NULL),
    VALUED("-Crb --cpu-range-batch", NULL),
    VALUED("--cpu-strict-batch", NULL),
    VALUED("--prio-batch", NULL),
    VALUED("--poll-batch", NULL),
    VALUED("--spec-draft-cpu-mask -Cd --cpu-mask-draft", NULL),
    VALUED("--spec-draft-cpu-range -Crd --cpu-range-draft", NULL),
    VALUED("--spec-draft-cpu-strict --cpu-strict-draft", NULL),
    VALUED("--spec-draft-prio --prio-draft", NULL),
    VALUED("--spec-draft-poll --poll-draft", NULL),
    VALUED("--spec-draft-cpu-mask-batch -Cbd --cpu-mask-batch-draft", NULL),
    VALUED("--spec-draft-cpu-strict-batch --cpu-strict-batch-draft", NULL),
    VALUED("--spec-draft-prio-batch --prio-batch-draft", NULL),
    VALUED("--spec-draft-poll-batch --poll-batch-draft", NULL),
};

static const struct flag residence_flags[] = {
    VALUED("-lzm --lazy-mode", "LAZY_MODE"),
    VALUED("--moe-cache-mib", "MOE_CACHE_MIB"),
    VALUED("--sleep-idle-seconds", NULL),
};

static const struct flag jinja_flags[] = {
    TOGGLE("--no-jinja", "NO_JINJA"),
};

static const struct flag web_flags[] = {
    VALUED("--path", "STATIC_PATH"),
    VALUED("--ui-config --webui-config", "UI_CONFIG"),
    VALUED("--ui-config-file --webui-config-file", "UI_CONFIG_FILE"),
    VALUED("--tags", "TAGS"),
    TOGGLE("--props", "ENDPOINT_PROPS"),
};

static const struct flag socket_flags[] = {
    TOGGLE("--reuse-port", "REUSE_PORT"),
    VALUED("--cors-methods", "CORS_METHODS"),
    VALUED("--cors-headers", "CORS_HEADERS"),
    TOGGLE("--cors-credentials / --no-cors-credentials", "CORS_CREDENTIALS"),
};

static const struct flag log_flags[] = {
    TOGGLE("--log-jsonl / --no-log-jsonl", "LOG_JSONL"),
    {"--log-colors", "LOG_COLORS", "[on|off|auto]", .type = TYPE_NONE},
    TOGGLE("--log-prefix / --no-log-prefix", "LOG_PREFIX"),
    TOGGLE("--log-timestamps / --no-log-timestamps", "LOG_TIMESTAMPS"),
    VALUED("--log-prompts-dir", NULL),
    TOGGLE("--perf / --no-perf", "PERF"),
};

static const struct flag media_flags[] = {
    VALUED("--mtmd-batch-max-tokens", "MTMD_BATCH_MAX_TOKENS"),
    VALUED("--video-fps", "VIDEO_FPS"),
    VALUED("--video-timestamp-interval", "VIDEO_TIMESTAMP_INTERVAL"),
    VALUED("--video-ffmpeg-dir", "VIDEO_FFMPEG_DIR"),
    VALUED("--media-path", NULL),
};

static const struct flag dependent_flags[] = {
    VALUED("--mirostat-lr", NULL),
    VALUED("--mirostat-ent", NULL),
    VALUED("--adaptive-decay", NULL),
    VALUED("--pooling", "POOLING"),
    VALUED("--embd-normalize", NULL),
    TOGGLE("--tts-use-guide-tokens", NULL),
    TOGGLE("--spm-infill", NULL),
    TOGGLE("--lora-init-without-apply", NULL),
    {"--control-vector-layer-range", NULL, "FIRST LAST", .type = TYPE_NONE},
    VALUED("--models-max", "MODELS_MAX"),
    TOGGLE("--models-autoload / --no-models-autoload", "MODELS_AUTOLOAD"),
    VALUED("--tools-runtime", "TOOLS_RUNTIME"),
};

static const struct flag draft_flags[] = {
    VALUED("--spec-synth-len", "SPEC_SYNTH_LEN"),
    VALUED("--spec-synth-rates", "SPEC_SYNTH_RATES"),
    VALUED("--spec-draft-p-split --draft-p-split", "SPEC_DRAFT_P_SPLIT"),
    TOGGLE("--spec-draft-backend-sampling / --no-spec-draft-backend-sampling", "SPEC_DRAFT_BACKEND_SAMPLING"),
    VALUED("--spec-draft-sampling", "SPEC_DRAFT_SAMPLING"),
    VALUED("--spec-ngram-mod-n-min", NULL),
    VALUED("--spec-ngram-mod-n-match", NULL),
    VALUED("--spec-ngram-simple-size-n", NULL),
    VALUED("--spec-ngram-simple-min-hits", NULL),
    VALUED("--spec-ngram-map-k-size-n", NULL),
    VALUED("--spec-ngram-map-k-min-hits", NULL),
    VALUED("--spec-ngram-map-k4v-size-n", NULL),
    VALUED("--spec-ngram-map-k4v-min-hits", NULL),
    VALUED("--spec-ngram-size-n", NULL),
    VALUED("--spec-ngram-min-hits", NULL),
    VALUED("-lcs --lookup-cache-static", NULL),
    VALUED("-lcd --lookup-cache-dynamic", NULL),
};

static const struct flag adapter_flags[] = {
    VALUED("--lora", NULL),
    VALUED("--lora-scaled", NULL),
    VALUED("--control-vector", NULL),
    VALUED("--control-vector-scaled", NULL),
};

static const struct flag shifting_flags[] = {
    TOGGLE("--context-shift / --no-context-shift", "CONTEXT_SHIFT"),
};

static const struct flag sampler_flags[] = {
    {"--mirostat", NULL, "VALUE", .harmless = "0"},
    {"--adaptive-target", NULL, "VALUE", .harmless = "-1"},
};

static const struct flag reply_flags[] = {
    TOGGLE("--skip-chat-parsing / --no-skip-chat-parsing", "SKIP_CHAT_PARSING"),
    VALUED("--reasoning-budget-message", "THINK_BUDGET_MESSAGE"),
};

static const struct flag embedding_flags[] = {
    VALUED("-mv --model-vocoder", NULL),         VALUED("-hfv -hfrv --hf-repo-v", "HF_REPO_V"),
    VALUED("-hffv --hf-file-v", "HF_FILE_V"),    TOGGLE("--embedding --embeddings", "EMBEDDINGS"),
    TOGGLE("--rerank --reranking", "RERANKING"),
};

static const struct flag projector_flags[] = {
    VALUED("-mmu --mmproj-url", "MMPROJ_URL"),
};

static const struct flag router_flags[] = {
    VALUED("--models-dir", "MODELS_DIR"),
    VALUED("--models-preset", "MODELS_PRESET"),
};

static const struct flag agent_flags[] = {
    VALUED("--tools", "TOOLS"),
    VALUED("--mcp-servers-config", "MCP_SERVERS_CONFIG"),
    VALUED("--mcp-servers-json", "MCP_SERVERS_JSON"),
    TOGGLE("-ag --agent / -no-ag --no-agent", "AGENT"),
    TOGGLE("--ui-mcp-proxy --webui-mcp-proxy / --no-ui-mcp-proxy --no-webui-mcp-proxy", "UI_MCP_PROXY"),
};

static const struct flag source_flags[] = {
    VALUED("-mu --model-url", "MODEL_URL"),     VALUED("-dr --docker-repo", "DOCKER_REPO"),
    TOGGLE("--embd-gemma-default", NULL),       TOGGLE("--fim-qwen-1.5b-default", NULL),
    TOGGLE("--fim-qwen-3b-default", NULL),      TOGGLE("--fim-qwen-7b-default", NULL),
    TOGGLE("--fim-qwen-7b-spec", NULL),         TOGGLE("--fim-qwen-14b-spec", NULL),
    TOGGLE("--fim-qwen-30b-default", NULL),     TOGGLE("--gpt-oss-20b-default", NULL),
    TOGGLE("--gpt-oss-120b-default", NULL),     TOGGLE("--vision-gemma-4b-default", NULL),
    TOGGLE("--vision-gemma-12b-default", NULL),
};

static const struct flag licence_flags[] = {
    TOGGLE("--license", NULL),
};

const struct flag_group other_flags[] = {
    {FLAG_IGNORED, "the cache places and reuses its checkpoints by itself", placement_flags, COUNT_OF(placement_flags)},
    {FLAG_IGNORED, "batching, warm-up and HTTP threads need no tuning", scheduling_flags, COUNT_OF(scheduling_flags)},
    {FLAG_IGNORED, "the context is never shifted", shift_flags, COUNT_OF(shift_flags)},
    {FLAG_IGNORED, "use taskset and nice to place threads and set their priority", affinity_flags,
     COUNT_OF(affinity_flags)},
    {FLAG_IGNORED, "the weights stay where loading put them", residence_flags, COUNT_OF(residence_flags)},
    {FLAG_IGNORED, "chats are always rendered with Jinja", jinja_flags, COUNT_OF(jinja_flags)},
    {FLAG_IGNORED, "the page at / has no settings", web_flags, COUNT_OF(web_flags)},
    {FLAG_IGNORED, "only --host and --cors-origins decide who may connect", socket_flags, COUNT_OF(socket_flags)},
    {FLAG_IGNORED, "the log has one format, and holds no prompts", log_flags, COUNT_OF(log_flags)},
    {FLAG_IGNORED, "only inline images are read, one at a time", media_flags, COUNT_OF(media_flags)},
    {FLAG_IGNORED, "they tune features that are not in use", dependent_flags, COUNT_OF(dependent_flags)},
    {FLAG_IGNORED, "drafts are chosen by their measured acceptance and cost", draft_flags, COUNT_OF(draft_flags)},
    {FLAG_REFUSED, "adapters and control vectors are not applied", adapter_flags, COUNT_OF(adapter_flags)},
    {FLAG_REFUSED, "shifting the context would change what the model reads", shifting_flags, COUNT_OF(shifting_flags)},
    {FLAG_REFUSED, "there is no such sampler", sampler_flags, COUNT_OF(sampler_flags)},
    {FLAG_REFUSED, "replies are always parsed, and nothing is added to them", reply_flags, COUNT_OF(reply_flags)},
    {FLAG_REFUSED, "only text generation is served", embedding_flags, COUNT_OF(embedding_flags)},
    {FLAG_REFUSED, "give the projector with --mmproj or -hf", projector_flags, COUNT_OF(projector_flags)},
    {FLAG_REFUSED, "one process serves one model", router_flags, COUNT_OF(router_flags)},
    {FLAG_REFUSED, "the server runs no tools itself", agent_flags, COUNT_OF(agent_flags)},
    {FLAG_REFUSED, "name the model with -m or -hf", source_flags, COUNT_OF(source_flags)},
    {FLAG_REFUSED, "see the file LICENSE", licence_flags, COUNT_OF(licence_flags)},
    {0},
};
