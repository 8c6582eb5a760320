// One thread's exchange with a Valkey cluster: each command goes to its key's node, and all nodes work at once.
// After one failure, every later call does nothing.
#pragma once

#include "store/connection.h"
#include "store/store.h"

// Asked every few milliseconds while a session waits.
struct patience {
    bool (*lasts)(void *context);
    void *context;
};

struct session {
    struct session *next;                // in the pool
    uint64_t generation;                 // of the cluster
    const struct shared_options *server; // borrowed
    SSL_CTX *tls;                        // borrowed, or NULL
    struct cluster cluster;
    struct connection *connections; // owned; one for each node, opened when first needed
    struct patience patience;
    struct error error; // as from connection_work; ERROR_TOO_LONG if patience ran out
};

struct session *session_new(const struct cluster *cluster, const struct shared_options *server, SSL_CTX *tls,
                            struct patience patience);
void session_free(struct session *session); // accepts NULL

// Closes the connections that their nodes have closed since the session was last used.
void session_refresh(struct session *session);

// The command's second word is its key. Both only queue it.
void session_send(struct session *session, const struct valkey_command *command, struct receiver receiver);
void session_send_to(struct session *session, size_t node, const struct valkey_command *command,
                     struct receiver receiver);

// Works until at most `pending` commands lack their replies. Returns whether all has gone well.
bool session_wait(struct session *session, size_t pending);
