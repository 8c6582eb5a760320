// A wire format: how it is read into a request, and how an answer is written in it.
#pragma once

#include "api/answer.h"
#include "api/failure.h"

struct api_dialect {
    // Fills what request_init has not. Runs on a worker; all that follows runs on the loop.
    bool (*read)(struct request *request, struct error *error);

    // New values: the whole of an answer that is not streamed, and the body of an error.
    json_t *(*result)(struct answer *answer);
    json_t *(*failure)(const struct failure *failure);

    // A stream. All but `part` and `abort` may be NULL; a comment line then serves as the heartbeat.
    void (*begin)(struct answer *answer);
    void (*heartbeat)(struct answer *answer);
    void (*progress)(struct answer *answer, struct answer_choice *choice); // admitted, or more of the prompt was read
    // The part is already in the choice's last item, which it has opened or continued.
    void (*part)(struct answer *answer, struct answer_choice *choice, const struct reply_part *part, bool opens);
    void (*finish)(struct answer *answer, struct answer_choice *choice);
    void (*end)(struct answer *answer);
    void (*abort)(struct answer *answer, const struct failure *failure); // in place of `end`
};

extern const struct api_dialect native_dialect, completions_dialect, chat_dialect, messages_dialect, responses_dialect;
