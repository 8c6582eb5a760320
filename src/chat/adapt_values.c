// The adaptations that need no knowledge of the turns around them.
#include "chat/adapt_values.h"

#include <string.h>

#include "base/memory.h"
#include "chat/adapt.h"

bool has_role(const json_t *message, const char *role) {
    return text_equal(member_text(message, "role"), text_of(role));
}

bool is_instruction(const json_t *message) {
    return has_role(message, "system") || has_role(message, "developer");
}

json_t *parse_arguments(json_t *arguments) {
    if (json_is_object(arguments))
        return json_incref(arguments);
    struct text text = {json_string_value(arguments), json_string_length(arguments)};
    if (!text.size || !text_trim(text).size)
        return json_object();
    json_t *parsed = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    if (json_is_object(parsed))
        return parsed;
    json_decref(parsed);
    return json_pack("{sO}", "invalid_json", arguments);
}

size_t *pair_results(const json_t *messages, const json_t *calls, size_t from, size_t to, bool *used) {
    size_t count = json_array_size(calls), *answers = alloc_zeroed(count, sizeof *answers);
    json_t *waiting = json_object();
    for (size_t i = count; i-- > 0;)
        json_object_set_new_nocheck(waiting, member_text(json_array_get(calls, i), "id").data,
                                    json_integer((json_int_t)i));
    for (size_t at = from; at < to; at++) {
        const json_t *message = json_array_get(messages, at);
        const json_t *call = json_object_get(waiting, member_text(message, "tool_call_id").data);
        used[at - from] = has_role(message, "tool") && call && !answers[json_integer_value(call)];
        if (used[at - from])
            answers[json_integer_value(call)] = at;
    }
    // Results whose ids say nothing answer the remaining calls in order.
    for (size_t at = from, i = 0; at < to; at++) {
        while (i < count && answers[i])
            i++;
        if (i < count && !used[at - from] && has_role(json_array_get(messages, at), "tool")) {
            answers[i] = at;
            used[at - from] = true;
        }
    }
    json_decref(waiting);
    return answers;
}

json_t *adapt_tools(const struct guard *guard, json_t *tools) {
    json_t *complete = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_copy(json_array_get(tools, i)), *function = json_copy(json_object_get(tool, "function"));
        if (!json_is_string(json_object_get(function, "description")))
            json_object_set_new(function, "description", json_string(""));
        if (!json_is_object(json_object_get(function, "parameters")))
            json_object_set_new(function, "parameters", json_pack("{sss{}}", "type", "object", "properties"));
        json_object_set_new(tool, "function", function);
        json_array_append_new(complete, tool);
    }
    json_t *guarded = guard_json(guard, complete);
    json_decref(complete);
    return guarded;
}

json_t *adapt_settings(const struct guard *guard, const struct conversation *conversation) {
    const char *effort = conversation->reasoning_effort;
    bool no_effort = effort && strcmp(effort, "none") == 0, keep = conversation->preserve_reasoning;
    json_t *settings = json_pack("{sbsbsbsbsb}", "enable_thinking",
                                 conversation->reasoning != REASONING_OFF && !no_effort, "preserve_thinking", keep,
                                 "clear_thinking", !keep, "truncate_history_thinking", !keep, "drop_thinking", !keep);
    if (effort && !no_effort)
        json_object_set_new(settings, "reasoning_effort", json_string(effort));
    json_object_update(settings, conversation->template_arguments);
    if (json_is_false(json_object_get(settings, "enable_thinking")) && !json_object_get(settings, "thinking"))
        json_object_set_new(settings, "thinking", json_false());
    json_t *guarded = guard_json(guard, settings);
    json_decref(settings);
    return guarded;
}
