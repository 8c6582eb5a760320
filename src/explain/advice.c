#include "explain/advice.h"

enum { RECURRING = 3 }; // an edit or a restart can cause two misses in a row

static const struct {
    enum reason reason;
    enum change_kind change;
    const char *cause, *remedy;
} advice[ADVICE_KINDS] = {
    {REASON_MESSAGE_CHANGED, CHANGE_CLOCK, "a number in the system prompt keeps changing, probably a clock",
     "Move it to the end of the latest user message, or leave it out"},
    {REASON_MESSAGE_CHANGED, CHANGE_INSTRUCTION, "the system prompt keeps changing",
     "Keep it fixed, and send what changes in a new message"},
    {REASON_MESSAGE_CHANGED, CHANGE_MESSAGE, "earlier messages keep changing",
     "Have the client only add to a conversation, and trim it seldom"},
    {REASON_MESSAGE_CHANGED, CHANGE_REPLY, "replies keep coming back changed",
     "Have the client send each reply back as it came, with its reasoning"},
    {REASON_TOOLS_CHANGED, CHANGE_TOOL_ORDER, "the same tools keep coming in another order", "Sort them"},
    {REASON_TOOLS_CHANGED, CHANGE_TOOLS, "the tool list keeps changing",
     "Send one list throughout, and narrow the choice with tool_choice"},
    {REASON_TEMPLATE_REWROTE, CHANGE_TEMPLATE, "the chat template keeps rewriting earlier text",
     "Keep the reasoning settings fixed and leave warming on, or use a template that preserves reasoning"},
    {REASON_NO_CHECKPOINT, CHANGE_NONE, "prompts keep parting where no checkpoint stands",
     "Put the text that varies into a message of its own, after the text that does not"},
    {REASON_EVICTED, CHANGE_NONE, "conversations keep being evicted", "Raise --cache-ram or --cache-disk-size"},
    {REASON_STORE_FAILED, CHANGE_NONE, "stored states keep failing to load",
     "Check the disk of --cache-dir and the server of --cache-url"},
};

int recurrences_add(struct recurrences *recurrences, const struct verdict *verdict) {
    for (int kind = 0; kind < ADVICE_KINDS && verdict->lost > NEGLIGIBLE_TOKENS; kind++) {
        if (advice[kind].reason != verdict->reason || advice[kind].change != verdict->change.kind)
            continue;
        struct recurrence *recurrence = &recurrences->of[kind];
        recurrence->tokens += verdict->lost;
        recurrence->seconds += verdict->lost_seconds;
        return ++recurrence->misses == RECURRING ? kind : -1;
    }
    return -1;
}

bool advice_write(const struct recurrences *recurrences, int kind, struct buffer *out) {
    const struct recurrence *recurrence = &recurrences->of[kind];
    if (recurrence->misses < RECURRING)
        return false;
    buffer_printf(out, "%s: %d requests have read %lld tokens again, in %.1f s. %s.", advice[kind].cause,
                  recurrence->misses, (long long)recurrence->tokens, recurrence->seconds, advice[kind].remedy);
    return true;
}
