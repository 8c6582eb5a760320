// Reads one body in every dialect. What is accepted must be a conversation in the form that chat/ relies on, and
// answers and errors must come out as JSON.
#include <assert.h>
#include <stdlib.h>

#include "api/dialect.h"
#include "base/memory.h"
#include "base/utf8.h"

// Releases `value`, and returns what a client would read.
static json_t *over_the_wire(json_t *value) {
    struct buffer text = {0};
    assert(value);
    wire_write(&text, value);
    json_t *read = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    assert(read);
    buffer_free(&text);
    return read;
}

static void check_messages(const json_t *messages) {
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        assert(json_is_string(field(message, "role")) && json_is_string(field(message, "content")));
        assert(utf8_valid(wire_text(field(message, "content"))));
        assert(field_is(message, "role", "tool") == json_is_string(field(message, "tool_call_id")));
        assert(field_is(message, "role", "tool") || !field(message, "loaded_tools"));
        assert(field_is(message, "role", "assistant") || !field(message, "tool_calls"));
    }
}

static void check_result(const struct api_dialect *dialect, const struct request *request, struct text text) {
    const json_t *tool = field(json_array_get(request->conversation.tools, 0), "function");
    const struct reply_part parts[] = {
        {.kind = REPLY_REASONING, .text = text},
        {.kind = REPLY_TEXT, .text = text},
        {REPLY_CALL, TEXT("{\"input\": \"x\"}"), wire_text(field(tool, "name")), TEXT("id")},
    };
    struct chat_prompt prompt = {0};
    struct answer answer = {.request = request, .model = "model", .build = "build"};
    answer_start(&answer, request->choices);
    for (int i = 0; i < answer.choice_count; i++) {
        answer.choices[i].prompt = &prompt;
        answer.choices[i].finish = FINISH_END_TOKEN;
    }
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        choice_add_part(answer.choices, &parts[i]);
    json_decref(over_the_wire(dialect->result(&answer)));
    answer_free(&answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct api_dialect *dialects[] = {&native_dialect, &completions_dialect, &chat_dialect, &messages_dialect,
                                            &responses_dialect};
    const struct api_defaults defaults = api_defaults();
    struct text body = {(const char *)data, size};
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        struct request request;
        struct failure failure = {0};
        if (request_init(&request, body, "", &defaults, &failure.error) &&
            dialects[i]->read(&request, &failure.error)) {
            check_messages(request.conversation.messages);
            check_result(dialects[i], &request, body);
            json_t *copy = over_the_wire(json_incref(request.body));
            assert(json_equal(copy, request.body));
            json_decref(copy);
        } else {
            assert(failure.error.kind == ERROR_INVALID);
            json_decref(over_the_wire(dialects[i]->failure(&failure)));
        }
        request_free(&request);
    }
    return 0;
}
