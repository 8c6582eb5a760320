#include "explain/verdict.h"

#include <math.h>

#include "base/json_string.h"
#include "base/memory.h"

const char *reason_name(enum reason reason) {
    static const char *const names[REASON_COUNT] = {
        "new",           "hit",     "message_changed", "tools_changed", "template_rewrote",
        "no_checkpoint", "evicted", "store_failed",    "disabled"};
    return names[reason];
}

const char *tier_name(enum tier tier) {
    static const char *const names[TIER_COUNT] = {"ram", "disk", "valkey"};
    return names[tier];
}

static enum reason reason_of(enum change_kind kind) {
    if (kind == CHANGE_TOOLS || kind == CHANGE_TOOL_ORDER)
        return REASON_TOOLS_CHANGED;
    return kind == CHANGE_TEMPLATE ? REASON_TEMPLATE_REWROTE : REASON_MESSAGE_CHANGED;
}

// Why the cache gave less than the `common` tokens that have been read before, or REASON_HIT if it did not.
static enum reason cache_fault(const struct finding *finding, const struct job_report *report, int common) {
    // A whole prompt always gets a checkpoint, and the tree keeps the tokens of all that it can still serve.
    bool dropped = report->cached_tokens < MIN(finding->asked, common);
    if (!dropped && common - report->cached_tokens <= NEGLIGIBLE_TOKENS)
        return REASON_HIT;
    if (report->store_failed)
        return REASON_STORE_FAILED;
    return dropped || common - report->seen_tokens > NEGLIGIBLE_TOKENS ? REASON_EVICTED : REASON_NO_CHECKPOINT;
}

// Known tokens past the parting that were read again.
static int change_cost(const struct change *change, int cached) {
    return MAX(0, change->known - change->fresh - MAX(cached, change->parted));
}

static bool change_matters(const struct change *change, int cached) {
    return change->kind != CHANGE_NONE &&
           (change_cost(change, cached) > NEGLIGIBLE_TOKENS || (change->evident && cached <= change->parted));
}

static void find_reason(const struct finding *finding, const struct job_report *report, struct verdict *verdict) {
    const struct change *change = &finding->change;
    int cached = verdict->cached;
    int common = MIN(MAX(finding->common, MAX(report->seen_tokens, report->stored_tokens)), finding->count - 1);
    enum reason fault = cache_fault(finding, report, common);
    // Without the change, the lack of a checkpoint where it lies would not have mattered.
    bool greater_fault = (fault == REASON_EVICTED || fault == REASON_STORE_FAILED) &&
                         common - cached > MAX(NEGLIGIBLE_TOKENS, change_cost(change, cached));
    if (change_matters(change, cached) && !greater_fault) {
        verdict->reason = reason_of(change->kind);
        verdict->change = *change;
        verdict->lost = MAX(change->known - change->fresh, common) - cached;
    } else if (fault != REASON_HIT) {
        verdict->reason = fault;
        verdict->lost = common - cached;
    } else if (cached > 0 && (change->goes_on || 2 * cached >= finding->count || cached >= finding->first_answer)) {
        verdict->reason = REASON_HIT;
    } else {
        verdict->reason = report->store_failed ? REASON_STORE_FAILED : REASON_NEW;
    }
}

struct verdict verdict_reach(const struct finding *finding, const struct job_report *report) {
    struct verdict verdict = {
        .reason = REASON_DISABLED,
        .cached = report->cached_tokens,
        .read = report->read_tokens,
        .tier = report->tier,
        .encoded_images = report->encoded_images,
        .saved_seconds = report->cached_tokens * report->token_seconds,
    };
    if (finding)
        find_reason(finding, report, &verdict);
    verdict.lost = MAX(0, MIN(verdict.lost, verdict.read));
    verdict.lost_seconds = verdict.lost ? report->prompt_seconds * verdict.lost / verdict.read : 0;
    return verdict;
}

static const char *const part_names[PART_COUNT] = {"reasoning", "content", "tool_calls"};

static json_t *place_json(const struct change *change, bool with_text) {
    json_t *place = json_pack("{ss*}", "field", change->field);
    if (change->message >= 0)
        json_object_update_new(place,
                               json_pack("{si ss}", "message", change->message, "part", part_names[change->part]));
    if (change->difference.offset >= 0)
        json_object_set_new(place, "offset", json_integer(change->difference.offset));
    if (with_text)
        json_object_update_new(place, json_pack("{so* so so}", "tool",
                                                *change->tool ? repaired_string(text_of(change->tool)) : NULL, "old",
                                                repaired_string(text_of(change->difference.old)), "new",
                                                repaired_string(text_of(change->difference.new))));
    return place;
}

json_t *verdict_json(const struct verdict *verdict, bool with_text) {
    json_t *object = json_pack("{ss ss* si si si sf}", "reason", reason_name(verdict->reason), "tier",
                               verdict->cached ? tier_name(verdict->tier) : NULL, "cached_tokens", verdict->cached,
                               "read_tokens", verdict->read, "lost_tokens", verdict->lost, "lost_seconds",
                               round(verdict->lost_seconds * 1e4) / 1e4);
    if (verdict->encoded_images)
        json_object_set_new(object, "encoded_images", json_integer(verdict->encoded_images));
    if (verdict->change.kind != CHANGE_NONE)
        json_object_update_new(object, place_json(&verdict->change, with_text));
    return object;
}

void verdict_describe(const struct verdict *verdict, struct buffer *out) {
    const struct change *change = &verdict->change;
    buffer_append_string(out, reason_name(verdict->reason));
    if (change->field)
        buffer_printf(out, " in %s", change->field);
    if (change->field && change->message >= 0)
        buffer_printf(out, "[%d]", change->message);
    if (change->field && change->difference.offset >= 0)
        buffer_printf(out, " at character %d", change->difference.offset);
    if (verdict->lost)
        buffer_printf(out, ", costing %d tokens and %.2f s", verdict->lost, verdict->lost_seconds);
}
