#include "cache/interest.h"

#include "base/memory.h"

enum { SEQUEL_TOKENS = 32 }; // enough to reach past the header that every next message starts with

// Agents come back after a median of 20 s and people after minutes. The tail is long, so interest fades as 1/age.
static const double HALVES_AFTER_SECONDS = 120;

// A prompt that is mostly new is often a title, a summary or another request that never comes back.
static const float ONE_OFF_WEIGHT = 0.25F;

// A conversation seldom returns to a branch that it has left: a dropped reasoning, a suggestion, an edited message.
static const float ABANDONED_WEIGHT = 0.05F;

// The chance that a request on a path resumes at a checkpoint that has later ones, soon after it was made or used.
// Clients often rewrite the end of what they sent last, so even a batch's edge has a fair chance at first.
static const double RESUME_CHANCE[] = {
    [CHECKPOINT_EDGE] = 0.1,      [CHECKPOINT_MESSAGE] = 0.1,  [CHECKPOINT_REPLY_PART] = 0.2,
    [CHECKPOINT_REPLY_END] = 0.2, [CHECKPOINT_TURN] = 0.1,     [CHECKPOINT_PROMPT_END] = 0.2,
    [CHECKPOINT_STABLE] = 0.8,    [CHECKPOINT_PREAMBLE] = 0.5, [CHECKPOINT_FORK] = 0.5,
};

// The chance of an edit just behind any one checkpoint of a path that is in use.
static const double EDIT_CHANCE = 0.02;

double interest_at(struct interest interest, double now) {
    return interest.weight / (1 + MAX(0, now - interest.at) / HALVES_AFTER_SECONDS);
}

void interest_renew(struct interest *interest, struct cache_use use) {
    float weight = use.continued ? 1 : ONE_OFF_WEIGHT;
    if (weight >= interest_at(*interest, use.now))
        *interest = (struct interest){use.now, weight};
}

double interest_in_checkpoint(const struct node *node, bool last, double now) {
    const struct checkpoint *checkpoint = node->checkpoint;
    double path = interest_at(node->interest, now);
    double chance = EDIT_CHANCE * path + RESUME_CHANCE[checkpoint->kind] * interest_at(checkpoint->interest, now);
    // The last one on a path is where it goes on, unless its prompt is still being read.
    return last && !(node->holds && checkpoint->kind <= CHECKPOINT_MESSAGE) ? MAX(chance, path) : chance;
}

bool interest_is_shared(const struct checkpoint *checkpoint) {
    return checkpoint->kind >= CHECKPOINT_PREAMBLE;
}

bool interest_awaits_request(const struct checkpoint *checkpoint) {
    if (interest_is_shared(checkpoint))
        return true;
    return checkpoint->standing == STANDING_FRESH && checkpoint->kind >= CHECKPOINT_REPLY_END &&
           checkpoint->kind != CHECKPOINT_TURN;
}

void interest_hand_over(const struct checkpoint *checkpoint, struct checkpoint *previous) {
    if (checkpoint->kind == CHECKPOINT_PROMPT_END && checkpoint->standing == STANDING_FRESH &&
        previous->standing == STANDING_FRESH)
        previous->kind = MAX(previous->kind, CHECKPOINT_PROMPT_END);
}

static void abandon_branch(struct node *branch) {
    const struct node *end = tree_after(branch);
    for (struct node *node = branch; node != end; node = tree_next(node)) {
        node->interest.weight = MIN(node->interest.weight, ABANDONED_WEIGHT);
        if (node->checkpoint) {
            node->checkpoint->standing = STANDING_ABANDONED;
            node->checkpoint->interest.weight = MIN(node->checkpoint->interest.weight, ABANDONED_WEIGHT);
        }
    }
}

static void note_resumed(struct checkpoint *checkpoint, struct cache_key key, int resume, double now) {
    checkpoint->interest = (struct interest){now, 1};
    if (resume == key.count) {
        checkpoint->standing = STANDING_FRESH;
        return;
    }
    // The turn that it waited for has come, and it now guards the start of that turn. Two different ones show a fork.
    uint32_t sequel = 1;
    for (int at = resume; at < MIN(key.count, resume + SEQUEL_TOKENS); at++)
        sequel = sequel * 31 + (uint32_t)key.tokens[at];
    if (!interest_is_shared(checkpoint))
        checkpoint->kind = checkpoint->sequel && checkpoint->sequel != sequel ? CHECKPOINT_FORK : CHECKPOINT_TURN;
    checkpoint->sequel = sequel;
    checkpoint->standing = STANDING_PASSED;
}

static void note_passed(struct checkpoint *checkpoint) {
    checkpoint->standing = STANDING_PASSED;
    if (!interest_is_shared(checkpoint))
        checkpoint->interest.weight /= 2;
}

// The request names places in what it did not have to read. The checkpoint at or before each serves it still.
static void renew_marked(struct node *node, int resume, const struct mark *marks, int mark_count, double now) {
    for (int i = mark_count; i-- > 0;) {
        if (marks[i].kind == MARK_MESSAGE || marks[i].position > resume)
            continue;
        while (node && !(node->checkpoint && node->end <= marks[i].position))
            node = node->parent;
        if (!node)
            return;
        node->checkpoint->kind = MAX(node->checkpoint->kind, checkpoint_kind_at(marks[i].kind));
        node->checkpoint->interest = (struct interest){now, 1};
        node->checkpoint->standing = STANDING_FRESH;
    }
}

void interest_note_request(struct tree *tree, struct cache_key key, int resume, const struct mark *marks,
                           int mark_count, double now) {
    // Below a checkpoint that belongs to one conversation, whatever is off the request's path is that conversation's
    // past. Below one that others share, it may be anyone's present.
    bool own = false;
    struct node *reached = NULL;
    for (struct node *node = tree_root(tree, key.tenant), *next; node; node = next) {
        bool whole = !node->tokens || tree_common(node, key) == node->end;
        if (!whole) {
            if (own)
                abandon_branch(node);
            break;
        }
        struct checkpoint *checkpoint = node->end <= resume ? node->checkpoint : NULL;
        if (checkpoint) {
            own = !interest_is_shared(checkpoint) && (own || checkpoint->kind >= CHECKPOINT_REPLY_PART);
            if (node->end == resume)
                note_resumed(checkpoint, key, resume, now);
            else
                note_passed(checkpoint);
            reached = node;
        }
        next = tree_step(node, key);
        for (struct node *child = node->child; own && child; child = child->sibling)
            if (child != next)
                abandon_branch(child);
    }
    renew_marked(reached, resume, marks, mark_count, now);
}
