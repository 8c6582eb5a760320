// The endpoints that describe the server, in llama-server's shapes. They run on the loop's thread.
#include "api/endpoints.h"
#include "api/settings.h"
#include "base/memory.h"

void serve_health(void *api, struct http_exchange *exchange) {
    (void)api;
    respond_json(exchange, 200, json_pack("{ss}", "status", "ok"));
}

static json_t *openai_model(const struct api *api) {
    const struct api_backend *backend = &api->backend;
    const struct model_facts *facts = model_facts(backend->model);
    json_t *aliases = json_pack("[s]", api->model_name.data);
    for (int i = 1; i < backend->aliases.count; i++)
        json_array_append_new(aliases, repaired_string(text_of(backend->aliases.items[i])));
    json_t *meta =
        json_pack("{si si si si sI sI}", "n_vocab", backend->shape->vocab_size, "n_ctx", backend->shape->context,
                  "n_ctx_train", facts->trained_context, "n_embd", facts->embedding_size, "n_params",
                  (json_int_t)facts->parameters, "size", (json_int_t)facts->bytes);
    json_t *inputs = json_pack("[s s*]", "text", backend->projector ? "image" : NULL);
    // Clients choose llama-server's extensions by `owned_by`.
    return json_pack("{ss so s[] ss s{so s[s]} sI ss so}", "id", api->model_name.data, "aliases", aliases, "tags",
                     "object", "model", "architecture", "input_modalities", inputs, "output_modalities", "text",
                     "created", api->started, "owned_by", "llamacpp", "meta", meta);
}

static json_t *ollama_model(const struct api *api) {
    return json_pack("{ss ss ss s[s s*] s{ss so}}", "name", api->model_name.data, "model", api->model_name.data, "type",
                     "model", "capabilities", "completion", api->backend.projector ? "multimodal" : NULL, "details",
                     "format", "gguf", "family",
                     repaired_string(text_of(model_facts(api->backend.model)->architecture)));
}

// With Anthropic's members beside OpenAI's, since both SDKs ask at the same path.
static json_t *model_entry(const struct api *api) {
    json_t *model = openai_model(api);
    json_object_update_new(model, json_pack("{ss ss ss ss}", "type", "model", "display_name", api->model_name.data,
                                            "created_at", "1970-01-01T00:00:00Z", "lifecycle", "active"));
    return model;
}

// Like `model` in a request, the name is not checked.
void serve_model(void *api, struct http_exchange *exchange) {
    respond_json(exchange, 200, model_entry(api));
}

void serve_models(void *api, struct http_exchange *exchange) {
    respond_json(exchange, 200,
                 json_pack("{ss s[o] s[o]}", "object", "list", "data", model_entry(api), "models", ollama_model(api)));
}

static json_t *token_text(const struct vocab *vocab, token_id id) {
    return repaired_string(id == TOKEN_NONE ? TEXT("") : vocab_piece(vocab, id));
}

void serve_props(void *context, struct http_exchange *exchange) {
    const struct api *api = context;
    const struct api_backend *backend = &api->backend;
    const struct vocab *vocab = model_vocab(backend->model);
    struct request plain = {.sampling = backend->defaults.sampling, .max_tokens = backend->defaults.max_tokens};
    json_t *props =
        json_pack("{s{so si} si ss so s{sb sb sb}}", "default_generation_settings", "params", settings_describe(&plain),
                  "n_ctx", backend->shape->context, "total_slots", backend->shape->slots, "model_alias",
                  api->model_name.data, "model_path", repaired_string(text_of(model_facts(backend->model)->path)),
                  "modalities", "vision", backend->projector != NULL, "video", false, "audio", false);
    json_object_update_new(props, json_pack("{so so so so}", "chat_template",
                                            repaired_string(text_of(chat_template_source(backend->chat))),
                                            "chat_template_caps", chat_capabilities(backend->chat), "bos_token",
                                            token_text(vocab, vocab_bos(vocab)), "eos_token",
                                            token_text(vocab, vocab_eos(vocab))));
    json_object_update_new(props, json_pack("{sb sb sb ss sb}", "endpoint_slots", backend->slots, "endpoint_props",
                                            false, "endpoint_metrics", backend->metrics, "build_info",
                                            backend->build_info, "is_sleeping", false));
    respond_json(exchange, 200, props);
}

// Of another tenant's slot, only whether it is busy shows.
static json_t *describe_slot(const struct api *api, int id, const struct slot_status *slot,
                             const struct tenant *tenant) {
    json_t *object = json_pack("{si si sb sb}", "id", id, "n_ctx", api->backend.shape->context, "speculative",
                               api->backend.shape->drafts != NULL, "is_processing", slot->processing);
    const struct slot_record *record = &api->slots[id];
    if (slot->job_number == 0 || !tenant_equal(&slot->tenant, tenant))
        return object;
    json_t *settings = tenant_equal(&record->tenant, tenant) ? record->settings : NULL;
    json_int_t limit = settings ? json_integer_value(field(settings, "n_predict")) : -1;
    json_object_update_new(object, json_pack("{sI si si sO* s[{sb sI si}]}", "id_task", (json_int_t)slot->job_number,
                                             "n_prompt_tokens", slot->prompt_tokens, "n_prompt_tokens_cache",
                                             slot->cached_tokens, "params", settings, "next_token", "has_next_token",
                                             slot->processing, "n_remain",
                                             limit < 0 ? -1 : MAX(limit - slot->generated_tokens, 0), "n_decoded",
                                             slot->generated_tokens));
    return object;
}

void serve_slots(void *context, struct http_exchange *exchange) {
    const struct api *api = context;
    if (!api->backend.slots) {
        respond_refusal(exchange, 501, "This server does not show its slots. Start it with --slots.");
        return;
    }
    struct scheduler_status status;
    scheduler_status(api->backend.scheduler, &status);
    if (http_query(exchange, "fail_on_no_slot") && status.running >= api->backend.shape->slots) {
        respond_refusal(exchange, 503, "no slot available");
        return;
    }
    struct tenant tenant = tenant_of_query(exchange);
    json_t *slots = json_array();
    for (int id = 0; id < api->backend.shape->slots; id++)
        json_array_append_new(slots, describe_slot(api, id, &status.slots[id], &tenant));
    respond_json(exchange, 200, slots);
}
