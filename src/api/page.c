// The page at /, and the two endpoints that it draws from. Each shows a tenant only its own requests.
#include <stdlib.h>
#include <string.h>

#include "api/endpoints.h"
#include "base/memory.h"
#include "cache/outline.h"
#include "store/store.h"

enum { LIVE_SHOWN = 64 };

static const unsigned char index_html[] = {
#include "index.html.bytes"
};
static const unsigned char page_css[] = {
#include "page.css.bytes"
};
static const unsigned char page_js[] = {
#include "page.js.bytes"
};

static const struct page_file {
    const char *path, *content_type;
    const unsigned char *bytes;
    size_t size;
} page_files[] = {
    {"/", "text/html; charset=utf-8", index_html, sizeof index_html},
    {"/page.css", "text/css; charset=utf-8", page_css, sizeof page_css},
    {"/page.js", "text/javascript; charset=utf-8", page_js, sizeof page_js},
};

static bool page_is_on(const struct api *api, struct http_exchange *exchange) {
    if (!api->backend.page)
        respond_refusal(exchange, 404, "This server has no page. Start it without --no-ui.");
    return api->backend.page;
}

void serve_page_file(void *api, struct http_exchange *exchange) {
    if (!page_is_on(api, exchange))
        return;
    const struct page_file *file = page_files + COUNT_OF(page_files) - 1;
    while (file > page_files && strcmp(file->path, http_path(exchange)) != 0)
        file--;
    struct buffer body = {0};
    buffer_append(&body, file->bytes, file->size);
    http_add_header(exchange, "Content-Security-Policy",
                    "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    http_add_header(exchange, "Cache-Control", "no-cache");
    http_respond(exchange, 200, file->content_type, &body);
}

static json_t *live_json(const struct activity *activity, const struct tenant *tenant) {
    json_t *list = json_array();
    for (const struct live_request *live = activity->live; live && json_array_size(list) < LIVE_SHOWN;
         live = live->next) {
        const struct answer *answer = live->answer;
        if (!tenant_equal(&answer->request->tenant, tenant))
            continue;
        struct figures figures = answer_figures(answer);
        json_array_append_new(list, json_pack("{sb si si si si si}", "waiting", answer->choices->figures.slot < 0,
                                              "prompt_tokens", figures.prompt, "cached_tokens", figures.cached,
                                              "read_tokens", figures.read, "generated_tokens", figures.generated,
                                              "seconds", (int)http_age(answer->exchange)));
    }
    return list;
}

static json_t *tiers_json(const struct api *api, const struct totals *totals) {
    struct scheduler_status status;
    scheduler_status(api->backend.scheduler, &status);
    struct store_status store = scheduler_store_status(api->backend.scheduler);
    store.tiers[TIER_RAM] = (struct tier_status){.on = true, .reachable = true, .used_bytes = status.cache_bytes};
    const uint64_t limits[TIER_COUNT] = {status.cache_budget == SIZE_MAX ? 0 : status.cache_budget, store.capacity};
    json_t *list = json_array();
    for (int tier = 0; tier < TIER_COUNT; tier++)
        json_array_append_new(list, json_pack("{ss sb sb sI sI sI}", "name", tier_name(tier), "on",
                                              store.tiers[tier].on, "reachable", store.tiers[tier].reachable, "bytes",
                                              (json_int_t)store.tiers[tier].used_bytes, "limit_bytes",
                                              (json_int_t)limits[tier], "served_tokens",
                                              (json_int_t)totals->served_tokens[tier]));
    return list;
}

static json_t *reasons_json(const struct totals *totals) {
    json_t *reasons = json_object();
    for (int reason = 0; reason < REASON_COUNT; reason++)
        json_object_set_new(reasons, reason_name(reason),
                            json_pack("{sI sI sf}", "requests", (json_int_t)totals->requests[reason], "lost_tokens",
                                      (json_int_t)totals->lost_tokens[reason], "lost_seconds",
                                      totals->lost_seconds[reason]));
    return reasons;
}

static json_t *advice_json(const struct totals *totals) {
    json_t *list = json_array();
    for (int kind = 0; kind < ADVICE_KINDS; kind++) {
        struct buffer text = {0};
        if (advice_write(&totals->recurrences, kind, &text))
            json_array_append_new(list, json_string(text.data));
        buffer_free(&text);
    }
    return list;
}

static json_t *misses_json(const struct account *account) {
    json_t *list = json_array();
    for (uint64_t age = 1; age <= MIN(account->miss_count, MISSES_KEPT); age++) {
        const struct miss *miss = &account->misses[(account->miss_count - age) % MISSES_KEPT];
        json_t *object = verdict_json(&miss->verdict, true);
        json_object_set_new(object, "time", json_integer(miss->time));
        json_array_append_new(list, object);
    }
    return list;
}

void serve_cache(void *context, struct http_exchange *exchange) {
    static const struct account unused;
    const struct api *api = context;
    if (!page_is_on(api, exchange))
        return;
    struct tenant tenant = tenant_of_query(exchange);
    const struct account *account = accounts_find(&api->activity.accounts, &tenant);
    account = account ? account : &unused;
    const struct totals *totals = &account->totals;
    respond_json(exchange, 200,
                 json_pack("{ss ss sI sf so so so so so}", "model", api->model_name.data, "memory",
                           memory_kind_name(api->backend.shape->layout.kind), "read_tokens",
                           (json_int_t)totals->read_tokens, "saved_seconds", totals->saved_seconds, "live",
                           live_json(&api->activity, &tenant), "tiers", tiers_json(api, totals), "reasons",
                           reasons_json(totals), "advice", advice_json(totals), "misses", misses_json(account)));
}

static json_t *branch_json(const struct branch *branch, const struct vocab *vocab) {
    json_t *checkpoints = json_array();
    for (int i = 0; i < MIN(branch->checkpoint_count, OUTLINE_CHECKPOINTS); i++)
        json_array_append_new(checkpoints, json_integer(branch->checkpoints[i]));
    struct buffer text = {0};
    for (int i = 0; i < MIN(branch->end - branch->first, OUTLINE_TOKENS); i++)
        buffer_append_text(&text, image_spell_token(vocab, branch->tokens, i));
    json_t *object = json_pack("{si si si sI sb so so}", "parent", branch->parent, "first", branch->first, "end",
                               branch->end, "bytes", (json_int_t)branch->bytes, "live", branch->live, "checkpoints",
                               checkpoints, "text", repaired_string(buffer_text(&text)));
    buffer_free(&text);
    return object;
}

void serve_cache_tree(void *context, struct http_exchange *exchange) {
    const struct api *api = context;
    if (!page_is_on(api, exchange))
        return;
    struct tenant tenant = tenant_of_query(exchange);
    struct outline *outline = alloc_zeroed(1, sizeof *outline);
    struct failure failure = {0};
    if (scheduler_outline(api->backend.scheduler, &tenant, outline, &failure.error)) {
        json_t *branches = json_array();
        for (int i = 0; i < outline->count; i++)
            json_array_append_new(branches, branch_json(&outline->branches[i], model_vocab(api->backend.model)));
        respond_json(exchange, 200, json_pack("{so sb}", "branches", branches, "cut", outline->cut));
    } else {
        respond_failure(exchange, NULL, &failure);
    }
    free(outline);
}
