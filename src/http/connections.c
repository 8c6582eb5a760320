// Accepted connections: TLS, socket options, and their count, of which libevent 2.1 keeps none.
// Every connection is counted once in `adopt` and uncounted once in `connection_closed`.
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/internal.h"

enum {
    MAX_CONNECTIONS = 4096,
    REFUSED_CONNECTIONS = 64, // so many more are kept long enough to be told why they are refused
    RESERVED_FILES = 192,     // for the model, the logs and the engine's backends
};

struct arrival {
    struct http_server *server;
    struct bufferevent *stream; // one reference is ours
};

void connection_closed(struct evhttp_connection *connection, void *server) {
    backlog_close(server, connection);
    ((struct http_server *)server)->connections--;
}

// Runs before the first read. evhttp has by now made its connection the argument of the stream's callbacks.
static void adopt(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct arrival *arrival = argument;
    struct http_server *server = arrival->server;
    void *connection = NULL;
    bufferevent_getcb(arrival->stream, NULL, NULL, NULL, &connection);
    if (connection) {
        int on = 1;
        setsockopt(bufferevent_getfd(arrival->stream), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        evhttp_connection_set_closecb(connection, connection_closed, server);
        bufferevent_setwatermark(arrival->stream, EV_READ, 0, MAX_REQUEST_BYTES);
        backlog_open(server, connection);
        if (++server->connections > server->connection_limit + REFUSED_CONNECTIONS)
            evhttp_connection_free(connection);
    }
    bufferevent_decref(arrival->stream);
    free(arrival);
}

static struct bufferevent *new_stream(struct event_base *base, void *argument) {
    struct http_server *server = argument;
    struct bufferevent *stream = NULL;
    if (server->tls) {
        SSL *session = SSL_new(server->tls);
        if (session)
            stream =
                bufferevent_openssl_socket_new(base, -1, session, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
    } else {
        stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    }
    if (!stream) { // given NULL, evhttp would go on in plain text
        log_line(LOG_ERROR, "out of memory for a connection");
        abort();
    }
    bufferevent_incref(stream);
    struct arrival arrival = {server, stream};
    event_base_once(base, -1, EV_TIMEOUT, adopt, alloc_copy(&arrival, sizeof arrival), NULL);
    return stream;
}

// Raises the limit on open files as far as we need and may.
static int affordable_connections(void) {
    const rlim_t spare = REFUSED_CONNECTIONS + RESERVED_FILES;
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rlimit raised = {MIN(MAX_CONNECTIONS + spare, files.rlim_max), files.rlim_max};
    if (raised.rlim_cur > files.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    return (int)MIN(MAX_CONNECTIONS, files.rlim_cur > 2 * spare ? files.rlim_cur - spare : files.rlim_cur / 2);
}

bool connections_set_up(struct http_server *server, struct error *error) {
    server->connection_limit = affordable_connections();
    evhttp_set_bevcb(server->http, new_stream, server);
    return tls_set_up(server, error);
}
