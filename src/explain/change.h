// How a prompt differs from an earlier one, and who made it differ: the client or the template.
#pragma once

#include "explain/difference.h"
#include "explain/visit.h"

// Fewer tokens than this are not worth a reason: headings and the distance to a checkpoint come to about as many.
enum { NEGLIGIBLE_TOKENS = 32 };

enum change_kind {
    CHANGE_NONE,        // it goes on from the earlier prompt, or leaves it for new text
    CHANGE_CLOCK,       // in a number in the system prompt
    CHANGE_INSTRUCTION, // elsewhere in the system prompt
    CHANGE_MESSAGE,
    CHANGE_REPLY, // the latest reply came back changed
    CHANGE_TOOL_ORDER,
    CHANGE_TOOLS,
    CHANGE_TEMPLATE,
};

struct change {
    enum change_kind kind;
    bool goes_on; // it is the same conversation
    bool evident; // the change is worth naming however little it costs
    int parted;   // the tokens that the prompts start with in common
    int known;    // the end of what this prompt repeats of the earlier one, changes and all
    int fresh;    // the tokens between those two that are new

    // Where, unless the kind is CHANGE_NONE.
    const char *field; // of the request's body, or NULL
    int message;       // the index in the client's list, or -1
    enum turn_part part;
    char tool[64 + 1]; // the first tool that differs, or empty
    struct difference difference;
};

// A prompt, prepared for comparing with many earlier ones.
struct comparer {
    const struct visit *visit;  // borrowed
    struct hashed_turn *sorted; // owned
    bool *repeated;             // owned; scratch, for each turn
};

struct comparer comparer_new(const struct visit *visit);
void comparer_free(struct comparer *comparer);

// How many tokens of the prompt `old` accounts for. They start with `parted` tokens in common.
int comparer_overlap(struct comparer *comparer, const struct visit *old, int parted);

struct change comparer_explain(struct comparer *comparer, const struct visit *old, int parted,
                               const struct vocab *vocab);
