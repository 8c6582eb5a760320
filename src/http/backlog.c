// One limit on the bytes that all clients together make the server hold: their requests until these are answered, and
// the output that they have not read. Past it, the largest upload or the furthest laggard goes.
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/internal.h"

enum {
    BACKLOG_MIB = 1024,      // a thousand agents, each waiting with 250,000 tokens
    SPARED_BYTES = 64 << 10, // a client that holds less is never dropped, so /health always answers
};

static const char REFUSAL[] =
    "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nRetry-After: 5\r\nConnection: close\r\n\r\n"
    "{\"error\":{\"code\":503,\"message\":\"Too many bytes of requests are waiting\",\"type\":\"unavailable_error\"}}";

struct debt {
    struct debt *next;
    struct http_server *server;
    struct evhttp_connection *connection;
    struct evbuffer_cb_entry *on_input, *on_output; // owned by the connection's buffers
    size_t received, unsent;
    bool whole; // its request has all arrived, and is kept until it is answered
};

static struct bufferevent *stream_of(const struct debt *debt) {
    return evhttp_connection_get_bufferevent(debt->connection);
}

static void set_bytes(struct debt *debt, size_t *count, size_t bytes) {
    struct http_server *server = debt->server;
    server->backlog += bytes - *count;
    if (bytes > *count && server->backlog > (size_t)BACKLOG_MIB << 20)
        event_active(server->shed, 0, 0); // a connection cannot be freed from within its own buffer's callback
    *count = bytes;
}

// evhttp discards a body that is too large as it comes.
static void count_input(struct evbuffer *buffer, const struct evbuffer_cb_info *change, void *argument) {
    (void)buffer;
    struct debt *debt = argument;
    set_bytes(debt, &debt->received, MIN(debt->received + change->n_added, MAX_REQUEST_BYTES));
}

static void count_output(struct evbuffer *buffer, const struct evbuffer_cb_info *change, void *argument) {
    (void)change;
    struct debt *debt = argument;
    set_bytes(debt, &debt->unsent, evbuffer_get_length(buffer));
}

static struct debt **link_of(struct http_server *server, const struct evhttp_connection *connection) {
    struct debt **link = &server->debts;
    while (*link && (*link)->connection != connection)
        link = &(*link)->next;
    return link;
}

void backlog_open(struct http_server *server, struct evhttp_connection *connection) {
    struct debt *debt = alloc_zeroed(1, sizeof *debt);
    *debt = (struct debt){.next = server->debts, .server = server, .connection = connection};
    debt->on_input = evbuffer_add_cb(bufferevent_get_input(stream_of(debt)), count_input, debt);
    debt->on_output = evbuffer_add_cb(bufferevent_get_output(stream_of(debt)), count_output, debt);
    server->debts = debt;
}

void backlog_note_request(struct http_server *server, const struct evhttp_connection *connection, bool answered) {
    struct debt *debt = *link_of(server, connection);
    if (!debt)
        return;
    debt->whole = !answered;
    if (answered)
        set_bytes(debt, &debt->received, 0);
}

void backlog_close(struct http_server *server, const struct evhttp_connection *connection) {
    struct debt **link = link_of(server, connection), *debt = *link;
    if (!debt)
        return;
    *link = debt->next;
    server->backlog -= debt->received + debt->unsent;
    evbuffer_remove_cb_entry(bufferevent_get_input(stream_of(debt)), debt->on_input);
    evbuffer_remove_cb_entry(bufferevent_get_output(stream_of(debt)), debt->on_output);
    free(debt);
}

static void close_when_sent(struct bufferevent *stream, void *connection) {
    (void)stream;
    evhttp_connection_free(connection);
}

static void close_on_fault(struct bufferevent *stream, short what, void *connection) {
    (void)what;
    close_when_sent(stream, connection);
}

// evhttp hands a request over only once it is whole, so this answer goes past it.
static void refuse_upload(struct http_server *server, struct evhttp_connection *connection) {
    struct bufferevent *stream = evhttp_connection_get_bufferevent(connection);
    backlog_close(server, connection);
    bufferevent_disable(stream, EV_READ);
    bufferevent_setcb(stream, NULL, close_when_sent, close_on_fault, connection);
    bufferevent_set_timeouts(stream, NULL, &(struct timeval){.tv_sec = 1});
    bufferevent_write(stream, REFUSAL, sizeof REFUSAL - 1);
    bufferevent_enable(stream, EV_WRITE);
}

static size_t droppable_bytes(const struct debt *debt) {
    return debt->whole ? debt->unsent : debt->received;
}

void backlog_shed(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct http_server *server = argument;
    while (server->backlog > (size_t)BACKLOG_MIB << 20) {
        const struct debt *worst = NULL;
        for (const struct debt *debt = server->debts; debt; debt = debt->next)
            worst = droppable_bytes(debt) > (worst ? droppable_bytes(worst) : SPARED_BYTES) ? debt : worst;
        if (!worst)
            return;
        log_line(LOG_WARNING, "clients hold over %d MiB in requests and unread answers, so one with %zu KiB is dropped",
                 BACKLOG_MIB, droppable_bytes(worst) >> 10);
        if (worst->whole)
            evhttp_connection_free(worst->connection);
        else
            refuse_upload(server, worst->connection);
    }
}
