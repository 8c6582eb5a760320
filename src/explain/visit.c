#include "explain/visit.h"

#include <stdlib.h>
#include <string.h>

#include "base/checksum.h"
#include "base/memory.h"
#include "chat/adapt.h"
#include "chat/cursor.h"
#include "jinja/jinja.h"

// Clients write the same arguments with other spacing.
static void append_compact(struct buffer *out, struct text json) {
    char *room = buffer_extend(out, json.size);
    size_t size = 0;
    bool quoted = false, escaped = false;
    for (size_t i = 0; i < json.size; i++) {
        char byte = json.data[i];
        if (quoted || !is_blank(byte))
            room[size++] = byte;
        quoted ^= byte == '"' && !escaped;
        escaped = byte == '\\' && !escaped;
    }
    buffer_truncate(out, out->size - json.size + size);
}

static struct text spell_calls(struct arena *arena, const json_t *calls) {
    struct buffer text = {0}, written = {0};
    for (size_t i = 0; i < json_array_size(calls); i++) {
        const json_t *function = json_object_get(json_array_get(calls, i), "function");
        const json_t *arguments = json_object_get(function, "arguments");
        buffer_truncate(&written, 0);
        if (json_is_object(arguments))
            jinja_write_json(arguments, &written);
        buffer_printf(&text, "%s%s ", i ? "\n" : "", member_text(function, "name").data);
        append_compact(&text, json_is_object(arguments) ? buffer_text(&written) : member_text(function, "arguments"));
    }
    struct text kept = arena_copy(arena, buffer_text(&text));
    buffer_free(&text);
    buffer_free(&written);
    return kept;
}

// Of an image, only the label stays.
static struct text spell_content(struct arena *arena, struct text content) {
    char *kept = arena_alloc(arena, content.size + 1);
    size_t size = 0;
    for (size_t from = 0, to; from < content.size; from = to + 1) {
        to = MIN(content.size, text_find(content, (struct text){&(char){(char)IMAGE_MARKER}, 1}, from));
        memcpy(kept + size, content.data + from, to - from);
        size += to - from;
    }
    kept[size] = '\0';
    return (struct text){kept, size};
}

static struct turn turn_of(struct arena *arena, const json_t *message) {
    struct turn turn = {
        .kind = is_instruction(message)          ? TURN_INSTRUCTION
                : has_role(message, "user")      ? TURN_USER
                : has_role(message, "assistant") ? TURN_ASSISTANT
                                                 : TURN_RESULT,
        .parts[PART_REASONING] = arena_copy(arena, text_trim(member_text(message, "reasoning_content"))),
        .parts[PART_CONTENT] = spell_content(arena, member_text(message, "content")),
        .parts[PART_CALLS] = spell_calls(arena, json_object_get(message, "tool_calls")),
    };
    if (turn.kind == TURN_ASSISTANT && text_trim(turn.parts[PART_CONTENT]).size == 0)
        turn.parts[PART_CONTENT].size = 0; // some clients send blank text back, and some do not
    turn.hash = turn.kind;
    for (int part = 0; part < PART_COUNT; part++) {
        turn.hash = XXH3_64bits_withSeed(turn.parts[part].data, turn.parts[part].size, turn.hash);
        turn.size += turn.parts[part].size;
    }
    return turn;
}

// A message that the template left out or moved back gets no tokens of its own.
static void add_turns(struct visit *visit, const struct chat_prompt *prompt, const json_t *messages,
                      const struct origin *origins) {
    int count = visit->turn_count = visit->prompt_turns = (int)json_array_size(messages);
    visit->turns = arena_alloc(&visit->arena, ((size_t)count + 1) * sizeof *visit->turns);
    for (int i = count - 1, end = visit->prompt_count; i >= 0; i--) {
        struct turn *turn = &visit->turns[i];
        *turn = turn_of(&visit->arena, json_array_get(messages, (size_t)i));
        turn->origin = origins[i];
        turn->to = end;
        turn->from = end = prompt->message_heads[i] < 0 ? end : MIN(end, prompt->message_heads[i]);
    }
}

static void add_tools(struct visit *visit, const json_t *tools) {
    visit->tool_count = (int)json_array_size(tools);
    visit->tools = arena_alloc(&visit->arena, ((size_t)visit->tool_count + 1) * sizeof *visit->tools);
    struct buffer text = {0};
    for (int i = 0; i < visit->tool_count; i++) {
        const json_t *function = json_object_get(json_array_get(tools, (size_t)i), "function");
        buffer_truncate(&text, 0);
        jinja_write_json(function, &text);
        visit->tools[i] = (struct listed_tool){arena_copy(&visit->arena, member_text(function, "name")),
                                               arena_copy(&visit->arena, buffer_text(&text))};
        uint64_t hash = XXH3_64bits(text.data, text.size);
        visit->tool_set_hash += hash;
        visit->tool_list_hash = XXH3_64bits_withSeed(&hash, sizeof hash, visit->tool_list_hash);
    }
    buffer_free(&text);
}

struct visit *visit_new(const struct tenant *tenant, const struct chat_prompt *prompt,
                        const struct conversation *conversation, const struct origin *origins) {
    struct visit *visit = alloc_zeroed(1, sizeof *visit);
    visit->tenant = *tenant;
    visit->prompt_count = prompt->tokens.count;
    tokens_append(&visit->tokens, prompt->tokens.ids, prompt->tokens.count);
    add_turns(visit, prompt, conversation->messages, origins);
    add_tools(visit, conversation->tools);
    return visit;
}

void visit_free(struct visit *visit) {
    if (!visit)
        return;
    tokens_free(&visit->tokens);
    arena_free(&visit->arena);
    free(visit);
}

void visit_add_reply(struct visit *visit, const json_t *message, const struct tokens *generated) {
    if (generated->count > 1) // the last token was chosen but not read
        tokens_append(&visit->tokens, generated->ids, generated->count - 1);
    if (visit->prompt_turns == 0)
        return;
    struct turn *turn = &visit->turns[visit->turn_count++];
    *turn = turn_of(&visit->arena, message);
    turn->from = visit->prompt_count;
    turn->to = visit->tokens.count;
}

void visit_cut(struct visit *visit, int count) {
    visit->tokens.count = visit->prompt_count = MIN(count, visit->prompt_count);
}

size_t visit_bytes(const struct visit *visit) {
    return sizeof *visit + visit->tokens.capacity * sizeof(token_id) + visit->arena.bytes;
}
