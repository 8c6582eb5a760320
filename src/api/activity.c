#include "api/activity.h"

#include "base/clock.h"
#include "base/log.h"

const double latency_bounds[LATENCY_BUCKETS] = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,
                                                2.5,   5,    10,    30,   60,  120,  300, 600};

static const double LONG_READ_SECONDS = 1;
static const double PROGRESS_INTERVAL = 0.2;

static void add_latency(struct latencies *latencies, const struct answer *answer) {
    double seconds = http_age(answer->exchange);
    int bucket = 0;
    while (bucket < LATENCY_BUCKETS && seconds > latency_bounds[bucket])
        bucket++;
    latencies->counts[bucket]++;
    latencies->seconds += seconds;
}

void activity_begin(struct activity *activity, struct live_request *live, const struct answer *answer) {
    *live = (struct live_request){.next = activity->live, .answer = answer};
    if (live->next)
        live->next->previous = live;
    activity->live = live;
}

void activity_note_progress(struct activity *activity, const struct figures *figures) {
    int needed = figures->prompt - figures->cached;
    if (figures->prompt_seconds < LONG_READ_SECONDS || figures->read == 0)
        return;
    if (figures->read >= needed) {
        log_end_progress();
    } else if (clock_now() - activity->progress_shown_at >= PROGRESS_INTERVAL) {
        activity->progress_shown_at = clock_now();
        double rate = figures->read / figures->prompt_seconds;
        log_progress("reading: %d of %d tokens (%.0f%%), %.0f a second, %.0f s left", figures->read, needed,
                     100.0 * figures->read / needed, rate, (needed - figures->read) / rate);
    }
}

void activity_note_token(struct activity *activity, struct live_request *live) {
    if (!live->answering)
        add_latency(&activity->first_token, live->answer);
    live->answering = true;
}

static void note_outcome(const struct answer *answer, const struct verdict *verdict) {
    static const char *const endings[] = {"unfinished", "ended by the model", "ended by a stop string",
                                          "ended by the token limit", "ended by a full context"};
    struct figures total = answer_figures(answer);
    struct buffer reason = {0};
    verdict_describe(verdict, &reason);
    http_note(answer->exchange,
              "%s; prompt %d tokens (%d cached%s%s, %d read in %.2f s), reply %d tokens in %.2f s, %s", reason.data,
              total.prompt, total.cached, verdict->cached ? " in " : "",
              verdict->cached ? tier_name(verdict->tier) : "", total.read, total.prompt_seconds, total.generated,
              total.generation_seconds, endings[answer->choices[0].finish]);
    buffer_free(&reason);
}

void activity_end(struct activity *activity, struct live_request *live) {
    *(live->previous ? &live->previous->next : &activity->live) = live->next;
    if (live->next)
        live->next->previous = live->previous;
    const struct verdict *verdict = answer_verdict(live->answer);
    if (verdict->cached + verdict->read == 0) // it ended while it waited
        return;
    accounts_add(&activity->accounts, &live->answer->request->tenant, verdict);
    add_latency(&activity->whole, live->answer);
    note_outcome(live->answer, verdict);
}
