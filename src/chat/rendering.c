// A conversation is rendered twice. The plain rendering is the prompt, exactly as Jinja2 would give it. The one with
// brackets says where the messages are, as far as the brackets did not change what the template did.
#include "chat/rendering.h"

#include <string.h>

#include "base/memory.h"
#include "chat/cursor.h"

static bool ends_with_marker(struct text text, const char *marker) {
    return marker && text_ends_with(text_trim(text), text_of(marker));
}

static bool ends_after_reasoning(struct text text, const struct reply_style *style) {
    return !style->close_is_heading && ends_with_marker(text, style->close);
}

static bool render(const struct rendering *rendering, json_t *messages, bool generation_prompt, size_t message_count,
                   struct unmarked *out, struct error *error) {
    const struct adapted *adapted = &rendering->adapted;
    const struct dialect *dialect = &rendering->template->dialect;
    struct template_input input = {messages, adapted->explains_tools ? NULL : adapted->tools, adapted->settings,
                                   generation_prompt, rendering->now};
    struct buffer text = {0};
    bool ok = template_render(rendering->template, &input, &text, error);
    if (adapted->continues_thought && !ends_after_reasoning(buffer_text(&text), dialect->style)) {
        if (!ends_with_marker(buffer_text(&text), dialect->style->open))
            buffer_printf(&text, "%s%s", dialect->style->open, dialect->reasoning_start.glue);
        buffer_append_text(&text, buffer_text(&adapted->thought));
    }
    guard_unmark(buffer_text(&text), message_count, out);
    buffer_free(&text);
    return ok;
}

// Where the two differ, the plain one is taken, with the places that both share, unless only the other is safe.
static void choose(const struct guard *guard, struct unmarked *plain, struct unmarked *bracketed,
                   struct unmarked *chosen) {
    size_t common = text_common(buffer_text(&plain->text), buffer_text(&bracketed->text));
    struct unmarked *choice = bracketed;
    guard_classify(guard, bracketed);
    if (common < MAX(plain->text.size, bracketed->text.size)) {
        guard_classify(guard, plain);
        if (plain->typed.count >= bracketed->typed.count)
            choice = plain;
        for (size_t i = 0; i < plain->message_count; i++)
            if (bracketed->messages[i].to <= common)
                plain->messages[i] = bracketed->messages[i];
    }
    *chosen = *choice;
    *choice = (struct unmarked){0};
}

static enum reply_start find_start(const struct rendering *rendering) {
    const struct reply_style *style = rendering->template->dialect.style;
    const struct unmarked *result = &rendering->result;
    // Only what the template wrote after the client's last byte counts.
    size_t own = result->client.count ? result->client.items[result->client.count - 1].to : 0;
    struct text ending = text_slice(buffer_text(&result->text), MIN(own, result->text.size), result->text.size);
    if (rendering->adapted.continues_text || ends_with_marker(ending, style->text_openers[0]))
        return START_TEXT;
    if (ends_after_reasoning(ending, style))
        return START_ANSWER;
    if (rendering->adapted.continues_thought || ends_with_marker(ending, style->open))
        return START_REASONING;
    return START_OPEN;
}

static bool attempt(const struct template *template, const struct conversation *conversation, bool explain_tools,
                    struct rendering *rendering, struct error *error) {
    *rendering = (struct rendering){.template = template, .now = time(NULL)};
    struct adapted *adapted = &rendering->adapted;
    adapt(template, conversation, explain_tools, adapted);
    size_t count = json_array_size(conversation->messages);
    struct unmarked plain = {0}, bracketed = {0};
    bool ok = render(rendering, adapted->messages, adapted->generation_prompt, count, &plain, error) &&
              render(rendering, adapted->bracketed, adapted->generation_prompt, count, &bracketed, error);
    if (ok && adapted->continues_text && !plain.cut)
        ok = fail(error, ERROR_INVALID,
                  "the chat template does not render the final message, so it cannot be continued");
    if (ok) {
        choose(template->guard, &plain, &bracketed, &rendering->result);
        rendering->start = find_start(rendering);
    }
    unmarked_free(&plain);
    unmarked_free(&bracketed);
    return ok;
}

bool rendering_make(const struct template *template, const struct conversation *conversation,
                    struct rendering *rendering, struct error *error) {
    if (attempt(template, conversation, false, rendering, error))
        return true;
    if (!rendering->adapted.tools || rendering->adapted.explains_tools)
        return false;
    // Templates that take schemas apart fail on valid ones that their authors did not think of.
    rendering_free(rendering);
    return attempt(template, conversation, true, rendering, &(struct error){0});
}

void rendering_free(struct rendering *rendering) {
    adapted_free(&rendering->adapted);
    unmarked_free(&rendering->result);
}

static void append_sample(const struct rendering *rendering, json_t *messages, const char *role) {
    // Real text is unlikely to start like these, so they agree with nothing by chance.
    json_t *message = json_pack("{ssss}", "role", role, "content", "Zq");
    if (strcmp(role, "assistant") == 0 && rendering->start != START_ANSWER)
        json_object_set_new(message, "reasoning_content", json_string("Qz"));
    json_array_append_new(messages, template_shape(&rendering->template->traits, message));
}

// How much of `text` stays when a reply and a user message are added to `messages`: all of it if the template refuses.
static size_t kept_size(const struct rendering *rendering, struct text text, json_t *messages) {
    json_t *longer = json_copy(messages);
    if (!rendering->adapted.continues_text)
        append_sample(rendering, longer, "assistant");
    append_sample(rendering, longer, "user");
    struct unmarked next = {0};
    struct error error = {0};
    size_t size =
        render(rendering, longer, true, 0, &next, &error) ? text_common(text, buffer_text(&next.text)) : text.size;
    unmarked_free(&next);
    json_decref(longer);
    return size;
}

size_t rendering_stable_size(const struct rendering *rendering) {
    struct text text = buffer_text(&rendering->result.text);
    if (!rendering->adapted.generation_prompt && !rendering->adapted.continues_text)
        return text.size;
    return kept_size(rendering, text, rendering->adapted.messages);
}

size_t rendering_stable_ending(const struct rendering *rendering) {
    struct text text = buffer_text(&rendering->result.text);
    struct rendering small = {.template = rendering->template,
                              .adapted = {.settings = rendering->adapted.settings},
                              .now = rendering->now,
                              .start = rendering->start};
    json_t *messages = json_array();
    append_sample(&small, messages, "user");
    struct unmarked sample = {0};
    struct error error = {0};
    size_t size = text.size;
    if (render(&small, messages, true, 0, &sample, &error)) {
        struct text first = buffer_text(&sample.text);
        struct text lost = text_slice(first, kept_size(&small, first, messages), first.size);
        size -= text_ends_with(text, lost) ? lost.size : 0;
    }
    unmarked_free(&sample);
    json_decref(messages);
    return size;
}
