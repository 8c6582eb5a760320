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

struct debt {
    struct debt *next;
    struct http_server *server;
    struct evhttp_connection *connection;
    struct evbuffer_cb_entry *on_input, *on_output; // owned by the connection's buffers
    struct intake intake;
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

static void count_input(struct evbuffer *buffer, const struct evbuffer_cb_info *change, void *argument) {
    struct debt *debt = argument;
    if (!debt->whole)
        intake_read(&debt->intake, buffer, change->n_added);
    if (!debt->intake.refused)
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
    debt->intake = (struct intake){.options = &server->options, .connection = connection};
    debt->on_input = evbuffer_add_cb(bufferevent_get_input(stream_of(debt)), count_input, debt);
    debt->on_output = evbuffer_add_cb(bufferevent_get_output(stream_of(debt)), count_output, debt);
    server->debts = debt;
}

void backlog_note_request(struct http_server *server, const struct evhttp_connection *connection, bool answered) {
    struct debt *debt = *link_of(server, connection);
    if (!debt)
        return;
    debt->whole = !answered;
    if (answered) {
        set_bytes(debt, &debt->received, 0);
        intake_restart(&debt->intake);
    }
}

void backlog_close(struct http_server *server, const struct evhttp_connection *connection) {
    struct debt **link = link_of(server, connection), *debt = *link;
    if (!debt)
        return;
    *link = debt->next;
    server->backlog -= debt->received + debt->unsent;
    evbuffer_remove_cb_entry(bufferevent_get_input(stream_of(debt)), debt->on_input);
    evbuffer_remove_cb_entry(bufferevent_get_output(stream_of(debt)), debt->on_output);
    framing_free(&debt->intake.framing);
    free(debt);
}

static size_t droppable_bytes(const struct debt *debt) {
    return debt->whole ? debt->unsent : debt->received;
}

void backlog_shed(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct http_server *server = argument;
    while (server->backlog > (size_t)BACKLOG_MIB << 20) {
        struct debt *worst = NULL;
        for (struct debt *debt = server->debts; debt; debt = debt->next)
            worst = droppable_bytes(debt) > (worst ? droppable_bytes(worst) : SPARED_BYTES) ? debt : worst;
        if (!worst)
            return;
        log_line(LOG_WARNING, "clients hold over %d MiB in requests and unread answers, so one with %zu KiB is dropped",
                 BACKLOG_MIB, droppable_bytes(worst) >> 10);
        if (worst->whole || worst->intake.refused) {
            evhttp_connection_free(worst->connection);
        } else {
            set_bytes(worst, &worst->received, 0);
            intake_refuse(&worst->intake, REFUSAL_BACKLOG);
        }
    }
}
