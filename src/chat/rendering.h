// A conversation as text, with what is known about where its parts went.
#pragma once

#include "base/tokens.h"
#include "chat/adapt.h"

struct rendering {
    const struct template *template; // borrowed
    struct adapted adapted;
    time_t now;
    struct unmarked result; // classified
    enum reply_start start;
};

// Free it whether or not this succeeds.
bool rendering_make(const struct template *template, const struct conversation *conversation,
                    struct rendering *rendering, struct error *error);
void rendering_free(struct rendering *rendering);

// How much of the text the template keeps once a reply and a user message follow. It costs one more rendering.
size_t rendering_stable_size(const struct rendering *rendering);

// The same, going only by what the template does to the generation prompt. It costs next to nothing.
size_t rendering_stable_ending(const struct rendering *rendering);
