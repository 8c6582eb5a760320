#include "api/inquiry.h"

#include <stdlib.h>

#include "base/memory.h"

struct inquiry inquiry_open(struct history *history, const struct request *request, const struct prompts *prompts) {
    if (!request->cache_prompt)
        return (struct inquiry){0};
    struct inquiry inquiry = {history, alloc_zeroed(prompts->count, sizeof *inquiry.prompts), prompts->count};
    for (int i = 0; i < prompts->count; i++) {
        struct visit *visit = visit_new(&request->tenant, &prompts->items[i], &request->conversation, request->origins);
        inquiry.prompts[i] = (struct inquired){visit, history_find(history, visit)};
    }
    return inquiry;
}

void inquiry_close(struct inquiry *inquiry, const struct request *request, struct answer_choice *choice,
                   const struct job_report *report) {
    struct inquired *prompt = inquiry->prompts ? &inquiry->prompts[choice->index / request->choices] : NULL;
    choice->verdict = verdict_reach(prompt ? &prompt->finding : NULL, report);
    int known = report->cached_tokens + report->read_tokens;
    if (!prompt || !prompt->visit || known == 0)
        return;
    visit_cut(prompt->visit, known);
    if (choice->generated.count > 0) {
        json_t *reply = choice_message(choice);
        visit_add_reply(prompt->visit, reply, &choice->generated);
        json_decref(reply);
    }
    history_add(inquiry->history, prompt->visit);
    prompt->visit = NULL;
}

void inquiry_free(struct inquiry *inquiry) {
    for (int i = 0; i < inquiry->count; i++)
        visit_free(inquiry->prompts[i].visit);
    free(inquiry->prompts);
}
