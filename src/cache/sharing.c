#include "cache/sharing.h"

#include "cache/internal.h"

enum { EARLIEST_LASTING = 2 }; // a tool list and a system prompt

static bool is_lasting(const struct node *node) {
    return node->checkpoint->kind >= CHECKPOINT_PREAMBLE;
}

// The stable one if the template will rewrite what follows it, or else the last of the prompt.
static const struct node *surest(const struct node *tip) {
    const struct node *last_sent = NULL;
    for (const struct node *node = tip; node; node = node->parent) {
        if (node->checkpoint && node->checkpoint->kind == CHECKPOINT_STABLE &&
            node->checkpoint->standing == STANDING_FRESH)
            return node;
        if (node->checkpoint && !node->generated && !last_sent)
            last_sent = node;
    }
    return last_sent;
}

size_t cache_worth_sharing(const struct cache *cache, int holder,
                           struct shared_checkpoint chosen[SHARED_CHECKPOINTS_MAX]) {
    const struct node *tip = cache->tips[holder], *sure = surest(tip);
    int lasting = 0;
    for (const struct node *node = tip; node; node = node->parent)
        lasting += node->checkpoint && is_lasting(node);
    size_t count = 0;
    int earlier = lasting;
    for (const struct node *node = tip; node; node = node->parent) {
        if (!node->checkpoint)
            continue;
        earlier -= is_lasting(node);
        bool shared = is_lasting(node) && (earlier < EARLIEST_LASTING || earlier == lasting - 1);
        if (!count || node == sure || shared)
            chosen[count++] = (struct shared_checkpoint){node->end, is_lasting(node)};
    }
    return count;
}
