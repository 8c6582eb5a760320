// The way to a Valkey server or cluster. A thread of its own finds the nodes, watches them and finds them again, so
// that no other thread waits for a name server, or for a store that is known to be down.
#pragma once

#include <stdatomic.h>

#include "store/session.h"

struct valkey_health {
    atomic_bool reachable;
    _Atomic double latency; // seconds for a round trip to all nodes
    _Atomic uint64_t used_bytes;
};

struct valkey;

// It copies what it needs of `options`, and waits up to a second for the first answer.
struct valkey *valkey_open(const struct shared_options *options);
void valkey_close(struct valkey *valkey); // every session must have been ended
const struct valkey_health *valkey_health(const struct valkey *valkey);

// NULL at once if the store is not reachable.
struct session *valkey_begin(struct valkey *valkey, struct patience patience);

// Waits for the session's replies, takes it back, and returns the kind of its failure.
enum error_kind valkey_end(struct valkey *valkey, struct session *session);
