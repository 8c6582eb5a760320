// POST /slots/ID?action=save|restore|erase, in llama-server's shapes.
#include <stdlib.h>

#include "api/endpoints.h"
#include "base/clock.h"
#include "base/memory.h"
#include "store/slot_file.h"

struct slot_call {
    const struct api_backend *backend;
    int slot;
    json_t *body;         // owned
    const char *filename; // in `body`
    struct slot_owner owner;
    double started;
};

static bool read_slot(struct slot_call *call, const char *path, struct error *error) {
    const char *digits = strrchr(path, '/') + 1;
    long slot = digits[0] && !digits[strspn(digits, "0123456789")] ? strtol(digits, NULL, 10) : -1;
    call->slot = (int)slot;
    return (slot >= 0 && slot < call->backend->shape->slots) ||
           fail(error, ERROR_INVALID, "Invalid slot ID: the slots are 0 to %d", call->backend->shape->slots - 1);
}

// As elsewhere, the salt comes in the body or, as for /slots, in the query.
static bool read_call(struct slot_call *call, struct http_exchange *exchange, struct error *error) {
    struct text body = http_body(exchange);
    struct text salt = salt_of_query(exchange);
    call->body = body.size ? wire_read(body, error) : json_object();
    if (!call->body || !read_slot(call, http_path(exchange), error) ||
        !field_text(call->body, "cache_salt", &salt, error))
        return false;
    const struct engine_shape *shape = call->backend->shape;
    call->owner = (struct slot_owner){.tenant = tenant_of(http_key(exchange), salt),
                                      .layout = shape->layout,
                                      .vocab_size = shape->vocab_size,
                                      .context = shape->context};
    return true;
}

static bool prepare_file(struct slot_call *call, struct error *error) {
    return field_required_string(call->body, "filename", &call->filename, error) &&
           slot_file_check_name(call->filename, error) &&
           identity_digest(call->backend->identity, call->owner.identity, error);
}

static json_t *describe(const struct slot_call *call, const char *tokens_key, int tokens, const char *bytes_key,
                        uint64_t bytes, const char *time_key) {
    return json_pack("{si ss si sI s{sf}}", "id_slot", call->slot, "filename", call->filename, tokens_key, tokens,
                     bytes_key, (json_int_t)bytes, "timings", time_key, (clock_now() - call->started) * 1e3);
}

static json_t *save(struct slot_call *call, struct error *error) {
    struct saved_slot saved = {0};
    uint64_t bytes;
    bool done = prepare_file(call, error) &&
                scheduler_save_slot(call->backend->scheduler, call->slot, &call->owner.tenant, &saved, error) &&
                slot_file_save(call->backend->slot_folder, call->filename, &call->owner, &saved, &bytes, error);
    json_t *answer = done ? describe(call, "n_saved", saved.tokens.count, "n_written", bytes, "save_ms") : NULL;
    saved_slot_free(&saved);
    return answer;
}

static json_t *restore(struct slot_call *call, struct error *error) {
    struct saved_slot saved = {0};
    uint64_t bytes;
    bool done = prepare_file(call, error) &&
                slot_file_load(call->backend->slot_folder, call->filename, &call->owner, &saved, &bytes, error) &&
                scheduler_restore_slot(call->backend->scheduler, call->slot, &call->owner.tenant, &saved, error);
    json_t *answer = done ? describe(call, "n_restored", saved.tokens.count, "n_read", bytes, "restore_ms") : NULL;
    saved_slot_free(&saved);
    return answer;
}

static json_t *erase(struct slot_call *call, struct error *error) {
    int erased;
    if (!scheduler_erase_slot(call->backend->scheduler, call->slot, &call->owner.tenant, &erased, error))
        return NULL;
    return json_pack("{si si}", "id_slot", call->slot, "n_erased", erased);
}

static json_t *perform(struct slot_call *call, const char *action, struct error *error) {
    static const struct {
        const char *name;
        json_t *(*run)(struct slot_call *call, struct error *error);
    } actions[] = {{"save", save}, {"restore", restore}, {"erase", erase}};
    for (size_t i = 0; action && i < COUNT_OF(actions); i++)
        if (strcmp(action, actions[i].name) == 0)
            return actions[i].run(call, error);
    fail(error, ERROR_INVALID, "Invalid action: it must be save, restore or erase");
    return NULL;
}

void serve_slot_action(void *context, struct http_exchange *exchange) {
    const struct api *api = context;
    if (!api->backend.slot_folder) {
        respond_refusal(exchange, 501, "This server does not save slots. Start it with --slot-save-path.");
        return;
    }
    struct slot_call call = {.backend = &api->backend, .started = clock_now()};
    struct failure failure = {0};
    json_t *answer = read_call(&call, exchange, &failure.error)
                         ? perform(&call, http_query(exchange, "action"), &failure.error)
                         : NULL;
    json_decref(call.body);
    if (answer)
        respond_json(exchange, 200, answer);
    else
        respond_failure(exchange, NULL, &failure);
}
