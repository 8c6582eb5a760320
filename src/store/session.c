#include "store/session.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

enum { POLL_MS = 5 };

struct session *session_new(const struct cluster *cluster, const struct shared_options *server, SSL_CTX *tls,
                            struct patience patience) {
    struct session *session = alloc_zeroed(1, sizeof *session);
    session->server = server;
    session->tls = tls;
    session->patience = patience;
    cluster_copy(&session->cluster, cluster);
    session->connections = alloc_zeroed(cluster->count, sizeof *session->connections);
    return session;
}

void session_free(struct session *session) {
    if (!session)
        return;
    for (size_t i = 0; i < session->cluster.count; i++)
        connection_close(&session->connections[i]);
    free(session->connections);
    cluster_free(&session->cluster);
    free(session);
}

void session_refresh(struct session *session) {
    for (size_t i = 0; i < session->cluster.count; i++) {
        struct pollfd event = connection_poll(&session->connections[i]);
        if (poll(&event, 1, 0) > 0)
            connection_close(&session->connections[i]);
    }
}

static bool is_address(const char *host) {
    struct in6_addr address;
    return inet_pton(AF_INET, host, &address) == 1 || inet_pton(AF_INET6, host, &address) == 1;
}

static void connect_to(struct session *session, size_t number) {
    const struct shared_options *server = session->server;
    const struct endpoint *node = &session->cluster.nodes[number];
    struct connection *connection = &session->connections[number];
    // Nodes are mostly announced by address, and have the certificate of the cluster's name.
    const char *name = is_address(node->host) && !is_address(server->host) ? server->host : node->host;
    if (!connection_open(connection, node, session->tls, name, &session->error))
        return;
    if (server->password) {
        struct valkey_command with_user = {
            {TEXT("AUTH"), text_of(server->user ? server->user : ""), text_of(server->password)}};
        struct valkey_command without = {{TEXT("AUTH"), text_of(server->password)}};
        connection_send(connection, server->user ? &with_user : &without, (struct receiver){0});
    }
    if (server->database)
        connection_send(connection, &(struct valkey_command){{TEXT("SELECT"), text_of(server->database)}},
                        (struct receiver){0});
}

void session_send_to(struct session *session, size_t node, const struct valkey_command *command,
                     struct receiver receiver) {
    if (!session->error.kind && !session->connections[node].stream)
        connect_to(session, node);
    if (!session->error.kind)
        connection_send(&session->connections[node], command, receiver);
}

void session_send(struct session *session, const struct valkey_command *command, struct receiver receiver) {
    session_send_to(session, cluster_owner(&session->cluster, command->words[1]), command, receiver);
}

static size_t unanswered(const struct session *session) {
    size_t count = 0;
    for (size_t i = 0; i < session->cluster.count; i++)
        count += session->connections[i].count - session->connections[i].answered;
    return count;
}

// Returns whether any node had something to say or room for more.
static bool work(struct session *session) {
    struct pollfd events[CLUSTER_NODES_MAX];
    size_t count = session->cluster.count;
    for (size_t i = 0; i < count; i++)
        events[i] = connection_poll(&session->connections[i]);
    if (poll(events, (nfds_t)count, POLL_MS) <= 0)
        return false;
    for (size_t i = 0; i < count && !session->error.kind; i++)
        if (events[i].revents)
            connection_work(&session->connections[i], &session->error);
    return true;
}

bool session_wait(struct session *session, size_t pending) {
    for (double heard = clock_now(); !session->error.kind && unanswered(session) > pending;) {
        if (!session->patience.lasts(session->patience.context))
            fail(&session->error, ERROR_TOO_LONG, "it is too slow");
        else if (work(session))
            heard = clock_now();
        else if (clock_now() - heard > SHARED_SILENCE_SECONDS)
            fail(&session->error, ERROR_UNAVAILABLE, "it has been silent for %d s", SHARED_SILENCE_SECONDS);
    }
    return !session->error.kind;
}
