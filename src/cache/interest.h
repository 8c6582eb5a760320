// What requests have shown about each path and checkpoint, and from that the chance that it will be used again.
#pragma once

#include "cache/tree.h"

// What is left of `interest` by `now`: from 1 for a conversation that was just continued, down towards 0.
double interest_at(struct interest interest, double now);

// Raises `interest` to what a request shows, unless what is left of it is greater.
void interest_renew(struct interest *interest, struct cache_use use);

// The chance that a later request resumes at the node's checkpoint. `last` says that its path has no later one.
double interest_in_checkpoint(const struct node *node, bool last, double now);

// Whether the checkpoint serves other conversations too.
bool interest_is_shared(const struct checkpoint *checkpoint);

// Whether the checkpoint is one that the next turn of its conversation, or a new conversation, would resume at.
bool interest_awaits_request(const struct checkpoint *checkpoint);

// `checkpoint` is being thinned out. If the next turn was to resume there, it will resume at `previous` instead.
void interest_hand_over(const struct checkpoint *checkpoint, struct checkpoint *previous);

// A request with these marks resumes at `resume`.
void interest_note_request(struct tree *tree, struct cache_key key, int resume, const struct mark *marks,
                           int mark_count, double now);
