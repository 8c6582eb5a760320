// Follows one request's prompts from their arrival to the verdict on each.
#pragma once

#include "api/answer.h"
#include "api/prompts.h"

struct inquiry {
    struct history *history; // borrowed
    struct inquired {
        struct visit *visit; // owned until it joins the history
        struct finding finding;
    } * prompts; // owned; NULL for a request that does not use the cache
    int count;
};

// Compares the prompts with the history, which is work for a worker.
struct inquiry inquiry_open(struct history *history, const struct request *request, const struct prompts *prompts);

// Gives a choice that has ended its verdict, and adds its prompt and reply to the history.
void inquiry_close(struct inquiry *inquiry, const struct request *request, struct answer_choice *choice,
                   const struct job_report *report);
void inquiry_free(struct inquiry *inquiry);
