#include "api/answer.h"

#include <event2/util.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/memory.h"

void answer_start(struct answer *answer, int count) {
    static const char letters[] = "0123456789abcdefghijklmnopqrstuv";
    evutil_secure_rng_get_bytes(answer->id, sizeof answer->id - 1);
    for (size_t i = 0; i < sizeof answer->id - 1; i++)
        answer->id[i] = letters[(unsigned char)answer->id[i] % (sizeof letters - 1)];
    answer->created = time(NULL);
    answer->choices = alloc_zeroed(count, sizeof *answer->choices);
    answer->choice_count = count;
    for (int i = 0; i < count; i++)
        answer->choices[i].index = i;
}

void answer_free(struct answer *answer) {
    for (int i = 0; i < answer->choice_count; i++) {
        struct answer_choice *choice = &answer->choices[i];
        for (size_t j = 0; j < choice->item_count; j++) {
            buffer_free(&choice->items[j].text);
            buffer_free(&choice->items[j].name);
            buffer_free(&choice->items[j].call_id);
        }
        free(choice->items);
        tokens_free(&choice->generated);
        buffer_free(&choice->logprobs);
    }
    free(answer->choices);
}

// All but the closing brace. Written as text at once, because a thousand objects for each token would be slow.
static void write_probability(struct buffer *out, const struct vocab *vocab, struct token_probability token) {
    struct text piece = vocab_piece(vocab, token.id);
    buffer_printf(out, "{\"id\":%d,\"token\":", token.id);
    wire_write_string(out, piece);
    buffer_append_string(out, ",\"bytes\":[");
    for (size_t i = 0; i < piece.size; i++)
        buffer_printf(out, "%s%u", i ? "," : "", (unsigned char)piece.data[i]);
    buffer_append_string(out, "],\"logprob\":");
    wire_write_float(out, token.logprob);
}

void answer_add_token(const struct answer *answer, struct answer_choice *choice, struct token_probability token,
                      const struct token_probability *top) {
    tokens_append(&choice->generated, &token.id, 1);
    if (!answer->request->logprobs)
        return;
    struct buffer *out = &choice->logprobs;
    buffer_append_string(out, out->size ? "," : "");
    write_probability(out, answer->vocab, token);
    buffer_append_string(out, ",\"top_logprobs\":[");
    for (int i = 0; i < answer->request->top_logprobs; i++) {
        buffer_append_string(out, i ? "," : "");
        write_probability(out, answer->vocab, top[i]);
        buffer_append_byte(out, '}');
    }
    buffer_append_string(out, "]}");
}

bool choice_add_part(struct answer_choice *choice, const struct reply_part *part) {
    bool opens =
        choice->item_count == 0 || part->kind == REPLY_CALL || part->kind != choice->items[choice->item_count - 1].kind;
    if (opens) {
        choice->items = alloc_grow(choice->items, &choice->item_capacity, choice->item_count + 1, sizeof(struct item));
        choice->items[choice->item_count++] = (struct item){.kind = part->kind};
    }
    struct item *item = &choice->items[choice->item_count - 1];
    buffer_append_text(&item->text, part->text);
    if (part->kind == REPLY_CALL) {
        buffer_append_text(&item->name, part->name);
        buffer_append_text(&item->call_id, part->call_id);
        choice->call_count++;
    }
    return opens;
}

json_t *choice_text(const struct answer_choice *choice, enum reply_part_kind kind) {
    struct buffer text = {0};
    for (size_t i = 0; i < choice->item_count; i++)
        if (choice->items[i].kind == kind)
            buffer_append_text(&text, buffer_text(&choice->items[i].text));
    json_t *string = repaired_string(buffer_text(&text));
    buffer_free(&text);
    return string;
}

json_t *item_call(const struct item *item, struct text arguments) {
    return json_pack("{so ss s{so so}}", "id", repaired_string(buffer_text(&item->call_id)), "type", "function",
                     "function", "name", repaired_string(buffer_text(&item->name)), "arguments",
                     repaired_string(arguments));
}

json_t *choice_message(const struct answer_choice *choice) {
    json_t *message = json_pack("{ss so}", "role", "assistant", "content", choice_text(choice, REPLY_TEXT));
    json_t *reasoning = choice_text(choice, REPLY_REASONING);
    json_t *calls = json_array();
    for (size_t i = 0; i < choice->item_count; i++)
        if (choice->items[i].kind == REPLY_CALL)
            json_array_append_new(calls, item_call(&choice->items[i], buffer_text(&choice->items[i].text)));
    if (json_string_length(reasoning) > 0)
        json_object_set(message, "reasoning_content", reasoning);
    if (choice->call_count > 0)
        json_object_set(message, "tool_calls", calls);
    json_decref(reasoning);
    json_decref(calls);
    return message;
}

json_t *choice_take_tokens(struct answer_choice *choice) {
    json_t *list = json_array();
    while (choice->tokens_taken < choice->generated.count)
        json_array_append_new(list, json_integer(choice->generated.ids[choice->tokens_taken++]));
    return list;
}

json_t *choice_take_logprobs(struct answer_choice *choice) {
    return wire_list(&choice->logprobs);
}

bool choice_cut_short(const struct answer_choice *choice) {
    return choice->finish == FINISH_LIMIT || choice->finish == FINISH_CONTEXT_FULL;
}

struct figures answer_figures(const struct answer *answer) {
    struct figures total = {0};
    int each = answer->request->choices;
    for (int first = 0; first < answer->choice_count; first += each) {
        const struct figures *reader = &answer->choices[first].figures;
        for (int i = first; i < first + each; i++) {
            const struct figures *figures = &answer->choices[i].figures;
            if (figures->cached < reader->cached)
                reader = figures;
            total.generated += figures->generated;
            total.reasoning += figures->reasoning;
            total.drafted += figures->drafted;
            total.accepted += figures->accepted;
            total.generation_seconds = MAX(total.generation_seconds, figures->generation_seconds);
        }
        total.prompt += reader->prompt;
        total.cached += reader->cached;
        total.read += reader->read;
        total.prompt_seconds = MAX(total.prompt_seconds, reader->prompt_seconds);
    }
    return total;
}

const struct verdict *answer_verdict(const struct answer *answer) {
    const struct verdict *verdict = &answer->choices->verdict;
    for (int i = 1; i < answer->choice_count; i++)
        verdict = answer->choices[i].verdict.read > verdict->read ? &answer->choices[i].verdict : verdict;
    return verdict;
}

json_t *answer_with_verdict(const struct answer *answer, const struct verdict *verdict, json_t *object) {
    json_object_set_new(object, "cache", verdict_json(verdict, answer->shows_excerpts));
    return object;
}

// To a thousandth, and 0 where there is nothing to divide by.
static double ratio(double amount, double per) {
    return per > 0 ? round(amount / per * 1e3) / 1e3 : 0;
}

json_t *figures_timings(const struct figures *figures) {
    int read = figures->prompt - figures->cached;
    double prompt_ms = figures->prompt_seconds * 1e3;
    double generation_ms = figures->generation_seconds * 1e3;
    json_t *timings =
        json_pack("{si si sf sf sf si sf sf sf}", "cache_n", figures->cached, "prompt_n", read, "prompt_ms",
                  ratio(prompt_ms, 1), "prompt_per_token_ms", ratio(prompt_ms, read), "prompt_per_second",
                  ratio(read, figures->prompt_seconds), "predicted_n", figures->generated, "predicted_ms",
                  ratio(generation_ms, 1), "predicted_per_token_ms", ratio(generation_ms, figures->generated),
                  "predicted_per_second", ratio(figures->generated, figures->generation_seconds));
    if (figures->drafted > 0)
        json_object_update_new(
            timings, json_pack("{si si}", "draft_n", figures->drafted, "draft_n_accepted", figures->accepted));
    return timings;
}

json_t *figures_progress(const struct figures *figures) {
    return json_pack("{si si si sI}", "total", figures->prompt, "cache", figures->cached, "processed",
                     MIN(figures->cached + figures->read, figures->prompt), "time_ms",
                     (json_int_t)(figures->prompt_seconds * 1e3));
}

void answer_send(const struct answer *answer, const char *name, json_t *data) {
    struct buffer line = {0};
    wire_write(&line, data);
    http_stream_event(answer->exchange, name, buffer_text(&line));
    buffer_free(&line);
}
