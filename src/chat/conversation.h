// A chat request in the one form that every wire dialect is translated to.
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "engine/image.h"

enum tool_choice { TOOL_CHOICE_AUTO, TOOL_CHOICE_NONE, TOOL_CHOICE_REQUIRED };
enum reasoning_mode { REASONING_AUTO, REASONING_ON, REASONING_OFF };

enum reasoning_format {
    REASONING_FORMAT_APART,  // in its own field (llama-server's `deepseek` and `auto`)
    REASONING_FORMAT_INLINE, // left in the text (`none`)
    REASONING_FORMAT_BOTH,   // `deepseek-legacy`
};

// Whoever fills it owns what it points to, and keeps that alive until the reply is freed.
struct conversation {
    // Objects with `role` (system, developer, user, assistant or tool) and `content`, always a string.
    // Any may add `name`: of the speaker, or of the tool.
    // An assistant message may add `reasoning_content` and `tool_calls`:
    //   [{"id", "type": "function", "function": {"name", "arguments": the client's string, or an object}}].
    // A tool message adds `tool_call_id`. It may add `loaded_tools`, in the form of `tools`:
    // these can be called from then on, and are rendered in that message, not in the tool list.
    json_t *messages;
    struct images images; // those that a `content` holds, each as IMAGE_MARKER and its label
    json_t *tools;        // [{"type": "function", "function": {"name", "description", "parameters"}}], or NULL
    enum tool_choice tool_choice;
    const char *required_tool; // with TOOL_CHOICE_REQUIRED, the only tool allowed; or NULL
    bool parallel_tool_calls;

    json_t *template_arguments; // chat_template_kwargs, the request's over the server's; or NULL
    bool add_generation_prompt;
    bool continue_final_message;

    enum reasoning_mode reasoning;
    enum reasoning_format reasoning_format;
    const char *reasoning_effort; // or NULL
    int reasoning_budget;         // tokens; negative for no limit
    bool preserve_reasoning;

    uint8_t tenant[32]; // the digest of whoever asks: tenants share no memory of tokenized text
};
