// Learns a template's traits by rendering made-up conversations and looking for their words in the result.
//
// A script has a letter for each message: System, User, Assistant, Tool, Reasoning with text, Call, Parallel calls, and
// X for reasoning, text and a call. The text of the message at index 2 is "Zq2".
#include <string.h>

#include "base/memory.h"
#include "chat/calls.h"
#include "chat/template.h"

#define SAMPLE_TOOL                                                                                                    \
    "{\"type\": \"function\", \"function\": {\"name\": \"zq_tool\", \"description\": \"ZqPurpose\", \"parameters\": "  \
    "{\"type\": \"object\", \"required\": [\"zq_count\", \"zq_word\"], \"properties\": {"                              \
    "\"zq_count\": {\"type\": \"integer\", \"description\": \"A count\"}, "                                            \
    "\"zq_word\": {\"type\": \"string\", \"description\": \"A word\"}}}}}"
#define SAMPLE_ARGUMENTS "{\"zq_count\": 7, \"zq_word\": \"ZqValue\"}"
#define THOUGHT "ZqThought"

struct probe {
    struct template *template;
    json_t *tools, *settings;
    const char *padding; // goes round the text and the reasoning of an assistant
    struct buffer text;  // the latest rendering
};

static json_t *sample_calls(int count) {
    json_t *calls = json_array();
    for (int i = 0; i < count; i++) {
        json_t *arguments = json_loads(SAMPLE_ARGUMENTS, 0, NULL);
        if (i)
            json_object_set_new(arguments, "zq_word", json_string("ZqOther"));
        json_array_append_new(calls, json_pack("{sssss{ssso}}", "id", i ? "call00001" : "call00000", "type", "function",
                                               "function", "name", "zq_tool", "arguments", arguments));
    }
    return calls;
}

static json_t *sample_message(const struct probe *probe, const char *script, int index) {
    char kind = script[index];
    const char *role = kind == 'S' ? "system" : kind == 'U' ? "user" : kind == 'T' ? "tool" : "assistant";
    const char *padding = strchr("RX", kind) ? probe->padding : "";
    json_t *content = strchr("CP", kind) ? json_string("") : json_sprintf("%sZq%d%s", padding, index, padding);
    json_t *message = json_pack("{ssso}", "role", role, "content", content);
    if (strchr("RX", kind))
        json_object_set_new(message, "reasoning_content", json_sprintf("%s" THOUGHT "%s", padding, padding));
    if (strchr("CPX", kind))
        json_object_set_new(message, "tool_calls", sample_calls(kind == 'P' ? 2 : 1));
    if (kind == 'T') {
        json_object_set_new(message, "tool_call_id", json_string(script[index - 1] == 'T' ? "call00001" : "call00000"));
        json_object_set_new(message, "name", json_string("zq_tool"));
    }
    return template_shape(&probe->template->traits, message);
}

// Leaves the text empty if the template refuses.
static bool renders(struct probe *probe, const char *script, bool with_tools) {
    json_t *messages = json_array();
    for (int i = 0; script[i]; i++)
        json_array_append_new(messages, sample_message(probe, script, i));
    struct template_input input = {.messages = messages,
                                   .tools = with_tools ? probe->tools : NULL,
                                   .settings = probe->settings,
                                   .generation_prompt = strchr("UT", script[strlen(script) - 1]) != NULL};
    struct error error = {0};
    buffer_truncate(&probe->text, 0);
    bool ok = template_render(probe->template, &input, &probe->text, &error);
    if (!ok)
        buffer_truncate(&probe->text, 0);
    json_decref(messages);
    return ok;
}

static size_t find(const struct probe *probe, const char *word) {
    return text_find(buffer_text(&probe->text), text_of(word), 0);
}

static bool shows(struct probe *probe, const char *script, const char *word) {
    bool with_tools = strpbrk(script, "CPX") != NULL; // a template may insist on tools, or fail on them
    return (renders(probe, script, with_tools) || renders(probe, script, !with_tools)) &&
           find(probe, word) != TEXT_NOT_FOUND;
}

// Whether every message is rendered, in order.
static bool shows_in_order(struct probe *probe, const char *script) {
    size_t at = shows(probe, script, "Zq0") ? 0 : TEXT_NOT_FOUND;
    for (int i = 0; script[i] && at != TEXT_NOT_FOUND; i++)
        at = text_find(buffer_text(&probe->text), (struct text){(char[]){'Z', 'q', (char)('0' + i)}, 3}, at);
    return at != TEXT_NOT_FOUND;
}

static void probe_roles(struct probe *probe, struct traits *traits) {
    if (!shows(probe, "U", "Zq0")) {
        traits->content_parts = true;
        traits->content_parts = shows(probe, "U", "Zq0");
    }
    traits->system = shows(probe, "SU", "Zq0");
    traits->late_system =
        shows_in_order(probe, "SSU") && shows_in_order(probe, "SUSAU") && shows_in_order(probe, "UASU");
    traits->alternation = !shows_in_order(probe, "UU") || !shows_in_order(probe, "UAAU");
    traits->user_first = !shows_in_order(probe, "AU");
    traits->needs_user = !shows(probe, "A", "Zq0");
    traits->orphan_results = shows(probe, "UAT", "Zq2");
}

static void probe_tools(struct probe *probe, struct traits *traits) {
    traits->tools = renders(probe, traits->system ? "SU" : "U", true) && find(probe, "ZqPurpose") != TEXT_NOT_FOUND;
    traits->tools_first = traits->tools && find(probe, "ZqPurpose") < find(probe, "Zq0");
    traits->calls = shows(probe, "UCT", "ZqValue");
    if (!traits->calls) {
        traits->string_arguments = true;
        traits->string_arguments = traits->calls = shows(probe, "UCT", "ZqValue");
    }
    traits->user_first = traits->user_first || (traits->calls && !shows(probe, "CTU", "ZqValue"));
    traits->parallel_calls = !traits->calls || shows(probe, "UPTT", "ZqOther");
    traits->results = traits->calls ? shows(probe, "UCT", "Zq2") : traits->orphan_results;
}

static void probe_reasoning(struct probe *probe, struct traits *traits) {
    static const char *const fields[] = {"reasoning_content", "thinking", "reasoning", REASONING_AS_PART};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        traits->reasoning = fields[i];
        // A template that prints a list of parts as it is shows the thought too.
        if ((shows(probe, "UR", THOUGHT) || shows(probe, "UXT", THOUGHT)) &&
            find(probe, "\"thinking\"") == TEXT_NOT_FOUND && find(probe, "'thinking'") == TEXT_NOT_FOUND) {
            traits->text_or_reasoning = traits->calls && !shows(probe, "UXT", "ZqValue");
            return;
        }
    }
    traits->reasoning = NULL;
}

// The white space next to `word`. Its data is NULL if the word is missing.
static struct text blanks_beside(struct probe *probe, const char *script, const char *word, bool after) {
    if (!shows(probe, script, word))
        return (struct text){0};
    struct text text = buffer_text(&probe->text);
    size_t from = find(probe, word) + (after ? strlen(word) : 0), to = from;
    while (after && to < text.size && is_blank(text.data[to]))
        to++;
    while (!after && from > 0 && is_blank(text.data[from - 1]))
        from--;
    return text_slice(text, from, to);
}

static struct edge probe_edge(struct probe *probe, const char *script, const char *word, bool after) {
    struct edge edge = {0};
    struct text glue = blanks_beside(probe, script, word, after);
    if (!glue.data || glue.size >= sizeof edge.glue)
        return edge;
    memcpy(edge.glue, glue.data, glue.size);
    probe->padding = "\n";
    edge.keeps_newlines = blanks_beside(probe, script, word, after).size > glue.size;
    probe->padding = " ";
    edge.keeps_spaces = blanks_beside(probe, script, word, after).size > glue.size;
    probe->padding = "";
    return edge;
}

static void probe_edges(struct probe *probe, struct dialect *dialect) {
    const char *script = shows(probe, "UR", THOUGHT) ? "UR" : "UXT";
    dialect->reasoning_start = probe_edge(probe, script, THOUGHT, false);
    dialect->reasoning_end = probe_edge(probe, script, THOUGHT, true);
    if (shows(probe, script, THOUGHT) && !dialect->style->text_openers[0])
        dialect->text_start = probe_edge(probe, script, "Zq1", false);
    // One that never renders reasoning but opens it with a newline is of R1's kind, whose models space it like this.
    if (!probe->template->traits.reasoning && renders(probe, "U", false) &&
        text_ends_with(buffer_text(&probe->text), TEXT("<think>\n"))) {
        dialect->reasoning_start = dialect->reasoning_end = (struct edge){.glue = "\n"};
        dialect->text_start = (struct edge){.glue = "\n\n"};
    }
    if (shows(probe, "UXT", "ZqValue") && find(probe, "Zq1") < find(probe, "ZqValue"))
        dialect->text_end = probe_edge(probe, "UXT", "Zq1", true);
}

// Whether the sample call can be read from the rendering, after the user's message.
static bool reads_back(const struct probe *probe, const struct call_format *format) {
    json_t *function = json_object_get(json_array_get(probe->tools, 0), "function");
    json_t *toolbox = json_pack("{sO}", "zq_tool", json_object_get(function, "parameters"));
    struct call call = {0};
    bool found = false;
    for (size_t at = find(probe, "Zq0"); at < probe->text.size && !found; at++) {
        for (const struct call_format *row = format; row && !found; row = format_next_spelling(row)) {
            struct cursor cursor = {buffer_text(&probe->text), at};
            found = call_match_start(row, toolbox, &cursor) == MATCH_WHOLE &&
                    call_read(row, toolbox, true, &cursor, &call) && strcmp(call.arguments.data, SAMPLE_ARGUMENTS) == 0;
        }
    }
    buffer_free(&call.arguments);
    json_decref(toolbox);
    return found;
}

static bool is_written_exactly(const struct probe *probe, const struct call_format *format) {
    json_t *calls = sample_calls(1);
    struct buffer written = {0};
    calls_write(format, calls, &written);
    bool exact = find(probe, written.data) != TEXT_NOT_FOUND;
    buffer_free(&written);
    json_decref(calls);
    return exact;
}

static const struct call_format *detect_format(struct probe *probe) {
    bool renders_calls = shows(probe, "UCT", "ZqValue");
    const struct call_format *best = NULL;
    for (const struct call_format *format = format_next(NULL); format; format = format_next(format)) {
        if (!strstr(probe->template->source, format->sign))
            continue;
        if (!renders_calls) // then the sign is all there is to go by
            return probe->template->traits.tools ? format : NULL;
        if (is_written_exactly(probe, format))
            return format;
        if (!best && reads_back(probe, format))
            best = format;
    }
    return best;
}

void template_probe(struct template *template, const struct call_format *format) {
    struct probe probe = {.template = template,
                          .tools = json_loads("[" SAMPLE_TOOL "]", 0, NULL),
                          .settings = json_pack("{sb}", "enable_thinking", true),
                          .padding = ""};
    template->dialect.style = style_detect(text_of(template->source));
    probe_roles(&probe, &template->traits);
    probe_tools(&probe, &template->traits);
    probe_reasoning(&probe, &template->traits);
    probe_edges(&probe, &template->dialect);
    template->dialect.calls = format ? format : detect_format(&probe);
    json_decref(probe.tools);
    json_decref(probe.settings);
    buffer_free(&probe.text);
}
