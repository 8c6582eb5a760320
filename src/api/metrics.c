// GET /metrics, in Prometheus's text format: llama-server's metrics, and ours. It runs on the loop's thread.
#include "api/endpoints.h"
#include "base/memory.h"
#include "store/store.h"

static double rate(uint64_t amount, double per) {
    return per > 0 ? (double)amount / per : 0;
}

static void write_heading(struct buffer *out, const char *name, const char *type, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_plain(struct buffer *out, const struct scheduler_status *status, const struct totals *totals) {
    const struct {
        const char *name, *type;
        double value;
        const char *help;
    } metrics[] = {
        {"llamacpp:prompt_tokens_total", "counter", (double)status->read_tokens, "Prompt tokens read."},
        {"llamacpp:prompt_tokens_cached_total", "counter", (double)status->cached_tokens, "Prompt tokens not read."},
        {"llamacpp:prompt_seconds_total", "counter", status->read_seconds, "Time spent reading prompts."},
        {"llamacpp:tokens_predicted_total", "counter", (double)status->generated_tokens, "Tokens generated."},
        {"llamacpp:tokens_predicted_seconds_total", "counter", status->generation_seconds, "Time spent generating."},
        {"llamacpp:n_decode_total", "counter", (double)status->decode_calls, "Calls to the engine."},
        {"llamacpp:n_tokens_max", "counter", status->longest_sequence, "Tokens in the longest sequence."},
        {"llamacpp:spec_decode_num_draft_tokens_total", "counter", (double)status->drafted_tokens,
         "Draft tokens checked."},
        {"llamacpp:spec_decode_num_accepted_tokens_total", "counter", (double)status->accepted_tokens,
         "Draft tokens accepted."},
        {"llamacpp:spec_decode_num_drafts_total", "counter", (double)status->drafts, "Drafts checked."},
        {"llamacpp:prompt_tokens_seconds", "gauge", rate(status->read_tokens, status->read_seconds),
         "Prompt tokens read per second, since the start."},
        {"llamacpp:predicted_tokens_seconds", "gauge", rate(status->generated_tokens, status->generation_seconds),
         "Tokens generated per second, since the start."},
        {"llamacpp:requests_processing", "gauge", status->running, "Requests in a slot."},
        {"llamacpp:requests_deferred", "gauge", status->waiting, "Requests waiting for a slot."},
        {"llamacpp:n_busy_slots_per_decode", "gauge", rate(status->decoded_spans, (double)status->decode_calls),
         "Slots in the average call to the engine."},
        {"reprise_warmed_tokens_total", "counter", (double)status->warmed_tokens, "Tokens read ahead while idle."},
        {"reprise_cache_bytes", "gauge", (double)status->cache_bytes, "Bytes in the prompt cache."},
        {"reprise_cache_budget_bytes", "gauge", (double)status->cache_budget, "Bytes that the prompt cache may hold."},
        {"reprise_cache_checkpoints", "gauge", status->checkpoints, "Checkpoints in the prompt cache."},
        {"reprise_saved_seconds_total", "counter", totals->saved_seconds, "Reading time that cached tokens spared."},
    };
    for (size_t i = 0; i < COUNT_OF(metrics); i++) {
        write_heading(out, metrics[i].name, metrics[i].type, metrics[i].help);
        buffer_printf(out, "%s %.15g\n", metrics[i].name, metrics[i].value);
    }
}

// A metric with one label. A row of the table gives the value for each of its labels.
struct labelled {
    const char *name, *type, *help;
    double values[REASON_COUNT];
};

static void write_labelled(struct buffer *out, const struct labelled *metrics, size_t count, const char *label,
                           const char *const *names) {
    for (const struct labelled *metric = metrics; metric < metrics + count; metric++) {
        write_heading(out, metric->name, metric->type, metric->help);
        for (int i = 0; i < REASON_COUNT; i++)
            if (names[i])
                buffer_printf(out, "%s{%s=\"%s\"} %.15g\n", metric->name, label, names[i], metric->values[i]);
    }
}

static void write_misses(struct buffer *out, const struct totals *totals) {
    struct labelled metrics[] = {
        {"reprise_cache_misses_total", "counter", "Requests that were not hits.", {0}},
        {"reprise_cache_lost_tokens_total", "counter", "Tokens that misses read again.", {0}},
        {"reprise_cache_lost_seconds_total", "counter", "Time that misses spent reading again.", {0}},
    };
    const char *names[REASON_COUNT];
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        names[reason] = reason == REASON_HIT ? NULL : reason_name(reason);
        metrics[0].values[reason] = (double)totals->requests[reason];
        metrics[1].values[reason] = (double)totals->lost_tokens[reason];
        metrics[2].values[reason] = totals->lost_seconds[reason];
    }
    write_labelled(out, metrics, COUNT_OF(metrics), "reason", names);
}

static void write_tiers(struct buffer *out, const struct totals *totals, const struct store_status *store) {
    struct labelled served[] = {
        {"reprise_cache_hits_total", "counter", "Requests that were hits, by the furthest tier that served.", {0}},
        {"reprise_cache_served_tokens_total", "counter", "Cached tokens, by the furthest tier that served.", {0}},
    };
    struct labelled stored[] = {
        {"reprise_store_bytes", "gauge", "Bytes in a tier, from all servers, when last seen.", {0}},
        {"reprise_store_read_bytes_total", "counter", "Bytes read from a tier.", {0}},
        {"reprise_store_written_bytes_total", "counter", "Bytes written to a tier.", {0}},
        {"reprise_store_up", "gauge", "Whether a tier can be reached.", {0}},
    };
    const char *all[REASON_COUNT] = {0}, *in_use[REASON_COUNT] = {0};
    for (int tier = 0; tier < TIER_COUNT; tier++) {
        const struct tier_status *status = &store->tiers[tier];
        all[tier] = tier_name(tier);
        in_use[tier] = status->on ? all[tier] : NULL;
        served[0].values[tier] = (double)totals->hits[tier];
        served[1].values[tier] = (double)totals->served_tokens[tier];
        stored[0].values[tier] = (double)status->used_bytes;
        stored[1].values[tier] = (double)status->read_bytes;
        stored[2].values[tier] = (double)status->written_bytes;
        stored[3].values[tier] = status->reachable;
    }
    write_labelled(out, served, COUNT_OF(served), "tier", all);
    write_labelled(out, stored, COUNT_OF(stored), "tier", in_use);
}

static void write_histogram(struct buffer *out, const char *name, const char *help, const struct latencies *latencies) {
    write_heading(out, name, "histogram", help);
    unsigned long long count = 0;
    for (int i = 0; i < LATENCY_BUCKETS; i++)
        buffer_printf(out, "%s_bucket{le=\"%g\"} %llu\n", name, latency_bounds[i], count += latencies->counts[i]);
    count += latencies->counts[LATENCY_BUCKETS];
    buffer_printf(out, "%s_bucket{le=\"+Inf\"} %llu\n%s_sum %.15g\n%s_count %llu\n", name, count, name,
                  latencies->seconds, name, count);
}

void serve_metrics(void *context, struct http_exchange *exchange) {
    const struct api *api = context;
    if (!api->backend.metrics) {
        respond_refusal(exchange, 501, "This server does not show metrics. Start it with --metrics.");
        return;
    }
    const struct activity *activity = &api->activity;
    struct scheduler_status status;
    scheduler_status(api->backend.scheduler, &status);
    struct store_status store = scheduler_store_status(api->backend.scheduler);
    struct buffer text = {0};
    write_plain(&text, &status, &activity->accounts.all);
    write_misses(&text, &activity->accounts.all);
    write_tiers(&text, &activity->accounts.all, &store);
    write_histogram(&text, "reprise_first_token_seconds", "From a request's arrival to its first token.",
                    &activity->first_token);
    write_histogram(&text, "reprise_request_seconds", "From a request's arrival to its end.", &activity->whole);
    http_respond(exchange, 200, "text/plain; version=0.0.4", &text);
}
