// Each rule looks only at a message and what comes before it, so adding messages never changes how the earlier ones
// are adapted, except that a late system message may join the one before it.
#include "chat/adapt.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "chat/adapt_values.h"
#include "chat/calls.h"

#define FILLER "..." // stands for an assistant's turn that a template insists on

struct adapter {
    const struct template *template;
    const struct traits *traits;
    const struct guard *guard;
    const json_t *messages; // the conversation's
    struct adapted *out;

    json_t *turn;          // the message being built, without its content; or NULL
    struct buffer content; // its content, with brackets
    struct buffer reasoning;
    bool started; // a user or an assistant has had a turn
    bool has_user;
    size_t call_count;
};

static void append_message(const struct adapter *adapter, json_t *list, struct text content) {
    json_t *message = json_copy(adapter->turn);
    json_object_set_new(message, "content", marked_string(content));
    json_array_append_new(list, template_shape(adapter->traits, message));
}

static void end_turn(struct adapter *adapter) {
    if (!adapter->turn)
        return;
    if (adapter->traits->alternation && has_role(adapter->turn, "assistant") && !adapter->content.size &&
        !json_object_get(adapter->turn, "tool_calls"))
        buffer_append_string(&adapter->content, FILLER);
    if (adapter->reasoning.size)
        json_object_set_new(adapter->turn, "reasoning_content", marked_string(buffer_text(&adapter->reasoning)));
    buffer_truncate(&adapter->reasoning, 0);
    struct buffer plain = {0};
    guard_drop_brackets(buffer_text(&adapter->content), &plain);
    append_message(adapter, adapter->out->bracketed, buffer_text(&adapter->content));
    append_message(adapter, adapter->out->messages, buffer_text(&plain));
    buffer_free(&plain);
    buffer_truncate(&adapter->content, 0);
    json_decref(adapter->turn);
    adapter->turn = NULL;
}

static void start_turn(struct adapter *adapter, const char *role) {
    end_turn(adapter);
    adapter->turn = json_pack("{sssn}", "role", role, "content");
}

static void start_paragraph(struct adapter *adapter) {
    if (adapter->content.size)
        buffer_append_string(&adapter->content, "\n\n");
}

// Starts a turn, or with `join` a paragraph in the current turn if that has the role and no calls.
static void enter_role(struct adapter *adapter, const char *role, bool join) {
    if (join && has_role(adapter->turn, role) && !json_object_get(adapter->turn, "tool_calls"))
        start_paragraph(adapter);
    else
        start_turn(adapter, role);
}

static void enter_user(struct adapter *adapter, bool join) {
    if (adapter->traits->alternation && has_role(adapter->turn, "tool"))
        start_turn(adapter, "assistant");
    // Until the first user message, a user turn holds only the instructions of a template with no system role.
    enter_role(adapter, "user", join || adapter->traits->alternation || !adapter->started);
    adapter->started = true;
}

static void add_empty_user(struct adapter *adapter) {
    if (!has_role(adapter->turn, "user"))
        start_turn(adapter, "user");
}

static void enter_preamble(struct adapter *adapter) {
    enter_role(adapter, adapter->traits->system ? "system" : "user", !adapter->traits->late_system);
}

static void append_tool_list(struct adapter *adapter, json_t *tools) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = guard_json(adapter->guard, json_array_get(tools, i));
        buffer_append_byte(&adapter->content, '\n');
        jinja_write_json(tool, &adapter->content);
        json_decref(tool);
    }
}

static void append_text(struct adapter *adapter, size_t index, const char *before, const char *after) {
    const json_t *message = json_array_get(adapter->messages, index);
    json_t *loaded = json_object_get(message, "loaded_tools");
    struct text text = member_text(message, "content");
    buffer_append_string(&adapter->content, before);
    guard_message(adapter->guard, text, index, &adapter->content);
    if (json_array_size(loaded)) {
        buffer_printf(&adapter->content, "%sThese tools can now be called:", text.size ? "\n\n" : "");
        append_tool_list(adapter, loaded);
    }
    buffer_append_string(&adapter->content, after);
}

// A turn that joins several messages has the name of the first.
static void name_speaker(struct adapter *adapter, size_t index) {
    const json_t *message = json_array_get(adapter->messages, index);
    if (member_text(message, "name").size && !adapter->content.size)
        json_object_set_new(adapter->turn, "name", guard_json(adapter->guard, json_object_get(message, "name")));
}

static void add_instruction(struct adapter *adapter, size_t index) {
    bool late = adapter->started && !adapter->traits->late_system;
    if (late ? has_role(adapter->turn, "tool") : index == 0 && adapter->out->explains_tools)
        start_paragraph(adapter); // after the result, or after our own list of tools
    else if (late)
        enter_user(adapter, true);
    else
        enter_preamble(adapter);
    if (has_role(adapter->turn, "system"))
        name_speaker(adapter, index);
    append_text(adapter, index, late ? "<system>\n" : "", late ? "\n</system>" : "");
}

// `call` is what it answers, as given to the template, or NULL.
static void add_result(struct adapter *adapter, size_t index, const json_t *call) {
    bool orphan_fits = adapter->traits->orphan_results && !adapter->traits->alternation &&
                       (has_role(adapter->turn, "assistant") || has_role(adapter->turn, "tool"));
    if (!(call ? adapter->traits->results : orphan_fits)) {
        enter_user(adapter, true);
        append_text(adapter, index, "<tool_response>\n", "\n</tool_response>");
        return;
    }
    start_turn(adapter, "tool");
    json_t *name = json_object_get(json_array_get(adapter->messages, index), "name");
    json_object_set_new(adapter->turn, "name",
                        call                   ? json_incref(json_object_get(json_object_get(call, "function"), "name"))
                        : json_is_string(name) ? guard_json(adapter->guard, name)
                                               : json_string("tool"));
    json_object_set_new(adapter->turn, "tool_call_id",
                        call ? json_incref(json_object_get(call, "id")) : json_string("unmatched"));
    append_text(adapter, index, "", "");
}

// Calls are numbered anew, so the client's ids never reach the prompt. Mistral's templates want nine characters.
static json_t *adapt_call(struct adapter *adapter, const json_t *call) {
    const json_t *function = json_object_get(call, "function");
    const struct call_format *format = adapter->template->dialect.calls;
    struct text name = member_text(function, "name");
    size_t number = adapter->call_count++;
    json_t *id = format && format->named_ids ? json_sprintf("functions.%s:%zu", name.data, number)
                                             : json_sprintf("call%05zu", number % 100000);
    json_t *raw = json_pack("{sosss{soso}}", "id", id, "type", "function", "function", "name", marked_string(name),
                            "arguments", parse_arguments(json_object_get(function, "arguments")));
    json_t *guarded = guard_json(adapter->guard, raw);
    json_decref(raw);
    return guarded;
}

// Reasoning that was left in the text keeps its tags, which the template may look for. Returns the rest.
static struct text append_inline_reasoning(struct adapter *adapter, struct text text) {
    const struct reply_style *style = adapter->template->dialect.style;
    size_t close = style->open && !style->text_openers[0] ? text_find(text, text_of(style->close), 0) : TEXT_NOT_FOUND;
    if (close == TEXT_NOT_FOUND)
        return text;
    struct cursor cursor = {text_slice(text, 0, close), 0};
    if (cursor_take(&cursor, style->open))
        buffer_append_string(&adapter->content, style->open);
    guard_text(adapter->guard, cursor_rest(&cursor), &adapter->content);
    buffer_append_string(&adapter->content, style->close);
    return text_slice(text, close + strlen(style->close), text.size);
}

static void add_reasoning(struct adapter *adapter, struct text reasoning) {
    if (!reasoning.size)
        return;
    buffer_append_string(&adapter->reasoning, adapter->reasoning.size ? "\n\n" : "");
    guard_text(adapter->guard, reasoning, &adapter->reasoning);
}

static void add_speech(struct adapter *adapter, size_t index) {
    const json_t *message = json_array_get(adapter->messages, index);
    struct text text = member_text(message, "content"), reasoning = member_text(message, "reasoning_content");
    if (!adapter->started && (adapter->traits->user_first || (adapter->traits->needs_user && !adapter->has_user)))
        add_empty_user(adapter);
    adapter->started = true;
    enter_role(adapter, "assistant", adapter->traits->alternation);
    name_speaker(adapter, index);
    add_reasoning(adapter, reasoning);
    if (reasoning.size && adapter->traits->text_or_reasoning && json_array_size(json_object_get(message, "tool_calls")))
        add_reasoning(adapter, text);
    else
        guard_message(adapter->guard, reasoning.size ? text : append_inline_reasoning(adapter, text), index,
                      &adapter->content);
}

// Puts the calls into the current turn, as a field or else as text. Takes `calls`.
static void add_calls(struct adapter *adapter, json_t *calls) {
    const struct call_format *format = adapter->template->dialect.calls;
    if (adapter->traits->calls)
        json_object_set(adapter->turn, "tool_calls", calls);
    else
        calls_write(format ? format : format_named("hermes"), calls, &adapter->content);
    json_decref(calls);
}

static void add_other(struct adapter *adapter, size_t index) {
    const json_t *message = json_array_get(adapter->messages, index);
    if (is_instruction(message)) {
        add_instruction(adapter, index);
    } else if (has_role(message, "tool")) {
        add_result(adapter, index, NULL);
    } else {
        enter_user(adapter, false);
        name_speaker(adapter, index);
        append_text(adapter, index, "", "");
    }
}

// Adds an assistant's calls and their results, in the order of the calls. Returns the index of the next message.
static size_t add_exchange(struct adapter *adapter, const json_t *calls, size_t from, size_t limit) {
    size_t to = from, count = json_array_size(calls);
    while (to < limit && (has_role(json_array_get(adapter->messages, to), "tool") ||
                          is_instruction(json_array_get(adapter->messages, to))))
        to++;
    bool *used = alloc_zeroed(to - from + 1, sizeof *used);
    size_t *answers = pair_results(adapter->messages, calls, from, to, used);
    size_t group = adapter->traits->parallel_calls ? count : 1;
    for (size_t first = 0; first < count; first += group) {
        json_t *adapted = json_array();
        for (size_t i = 0; i < group; i++)
            json_array_append_new(adapted, adapt_call(adapter, json_array_get(calls, first + i)));
        if (first)
            start_turn(adapter, "assistant");
        add_calls(adapter, json_incref(adapted));
        for (size_t i = 0; i < group; i++)
            if (answers[first + i])
                add_result(adapter, answers[first + i], json_array_get(adapted, i));
        json_decref(adapted);
    }
    for (size_t at = from; at < to; at++)
        if (!used[at - from])
            add_other(adapter, at);
    free(answers);
    free(used);
    return to;
}

// For a template that does not render the tools.
static void explain_tools(struct adapter *adapter) {
    enter_preamble(adapter);
    buffer_append_string(&adapter->content, "You can call these tools:");
    append_tool_list(adapter, adapter->out->tools);
    buffer_append_string(&adapter->content, "\n\nTo call one, write:\n");
    json_t *example = json_pack("[{sss{sss{ss}}}]", "id", "call00000", "function", "name", "tool_name", "arguments",
                                "parameter_name", "value");
    calls_write(adapter->template->dialect.calls, example, &adapter->content);
    json_decref(example);
}

// Decides how a final assistant message is continued, and returns how many messages are to be rendered.
static size_t plan_ending(struct adapter *adapter, const struct conversation *conversation) {
    size_t count = json_array_size(conversation->messages);
    const json_t *last = json_array_get(conversation->messages, count - 1);
    const struct reply_style *style = adapter->template->dialect.style;
    struct adapted *out = adapter->out;
    out->generation_prompt = conversation->add_generation_prompt || conversation->continue_final_message;
    if (!conversation->continue_final_message || !has_role(last, "assistant") ||
        json_array_size(json_object_get(last, "tool_calls")))
        return count;
    struct cursor text = {member_text(last, "content"), 0};
    bool open = style->open && text_find(text.text, text_of(style->close), 0) == TEXT_NOT_FOUND &&
                cursor_take(&text, style->open);
    if (text.text.size && !open) {
        out->continues_text = true;
        out->generation_prompt = false;
        return count;
    }
    cursor_skip_blanks(&text);
    guard_text(adapter->guard, open ? cursor_rest(&text) : member_text(last, "reasoning_content"), &out->thought);
    out->continues_thought = style->open && (open || out->thought.size);
    return count - 1;
}

void adapt(const struct template *template, const struct conversation *conversation, bool explain,
           struct adapted *out) {
    *out = (struct adapted){
        .messages = json_array(), .bracketed = json_array(), .settings = adapt_settings(template->guard, conversation)};
    struct adapter adapter = {.template = template,
                              .traits = &template->traits,
                              .guard = template->guard,
                              .messages = conversation->messages,
                              .out = out};
    size_t count = plan_ending(&adapter, conversation);
    for (size_t i = 0; i < count; i++)
        adapter.has_user = adapter.has_user || has_role(json_array_get(adapter.messages, i), "user");
    if (json_array_size(conversation->tools) && template->dialect.calls)
        out->tools = adapt_tools(template->guard, conversation->tools);
    out->explains_tools = out->tools && (explain || !template->traits.tools);
    if (out->explains_tools)
        explain_tools(&adapter);
    for (size_t i = 0; i < count; i++) {
        const json_t *message = json_array_get(adapter.messages, i), *calls = json_object_get(message, "tool_calls");
        if (!has_role(message, "assistant")) {
            add_other(&adapter, i);
            continue;
        }
        add_speech(&adapter, i);
        if (json_array_size(calls))
            i = add_exchange(&adapter, calls, i + 1, count) - 1;
    }
    if (!adapter.started && (template->traits.needs_user || !adapter.turn))
        add_empty_user(&adapter);
    if (out->continues_text)
        guard_cut_here(&adapter.content);
    end_turn(&adapter);
    buffer_free(&adapter.content);
    buffer_free(&adapter.reasoning);
}

void adapted_free(struct adapted *adapted) {
    json_decref(adapted->messages);
    json_decref(adapted->bracketed);
    json_decref(adapted->tools);
    json_decref(adapted->settings);
    buffer_free(&adapted->thought);
}
