// Tokenizes a rendering and finds the places in it where a later prompt may part from it.
#pragma once

#include "chat/chat.h"
#include "chat/rendering.h"

// Fills the prompt's tokens, marks and message starts, after any tokens that it has. `stable` asks for MARK_STABLE.
bool marks_tokenize(const struct rendering *rendering, const struct conversation *conversation, bool stable,
                    struct chat_prompt *prompt, struct error *error);
