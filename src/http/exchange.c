// The life of an exchange: from the loop to a handler, back to the loop, and out to the client.
// It is freed when it has been ended and its bytes have been sent or its client has gone, whichever comes last.
// Other threads reach the loop only by activating `wake`; evhttp is called on the loop's thread alone.
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "http/internal.h"

enum {
    MAX_UNREAD_BYTES = 32 << 20, // of a stream: over 100,000 tokens' events
    MAX_EARLY_BYTES = 64 << 10,  // of a next request, read while this one is being answered
};

static struct bufferevent *stream_of(const struct http_exchange *exchange) {
    return evhttp_connection_get_bufferevent(evhttp_request_get_connection(exchange->request));
}

static void drop_body(struct http_exchange *exchange) {
    if (exchange->body)
        evbuffer_free(exchange->body);
    exchange->body = NULL;
}

static void exchange_free(struct http_exchange *exchange) {
    exchange->server->exchanges--;
    event_free(exchange->wake);
    event_free(exchange->heartbeat);
    evhttp_clear_headers(&exchange->query);
    buffer_free(&exchange->note);
    buffer_free(&exchange->answer);
    free(exchange->path);
    free(exchange);
}

// A client that waits in silence is not idle, so only writing can time out while it waits.
static void set_timeouts(struct http_exchange *exchange, bool waiting) {
    struct timeval timeout = {.tv_sec = exchange->server->options.timeout_seconds};
    if (timeout.tv_sec > 0)
        bufferevent_set_timeouts(stream_of(exchange), waiting ? NULL : &timeout, &timeout);
}

static void on_closed(struct evhttp_connection *connection, void *argument) {
    struct http_exchange *exchange = argument;
    connection_closed(connection, exchange->server);
    // evhttp frees a request with its connection, unless it has detached it as unfinished and so left it to us.
    if (!evhttp_request_get_connection(exchange->request))
        evhttp_request_free(exchange->request);
    exchange->request = NULL;
    if (exchange->ended)
        exchange_free(exchange);
    else if (exchange->observed)
        http_wake(exchange);
    else if (workers_withdraw(exchange->server->workers, exchange))
        http_respond(exchange, HTTP_SERVUNAVAIL, "text/plain", &(struct buffer){0});
}

static void on_sent(struct evhttp_request *request, void *argument) {
    struct http_exchange *exchange = argument;
    evhttp_connection_set_closecb(evhttp_request_get_connection(request), connection_closed, exchange->server);
    backlog_note_request(exchange->server, evhttp_request_get_connection(request), true);
    bufferevent_setwatermark(stream_of(exchange), EV_READ, 0, MAX_REQUEST_BYTES);
    set_timeouts(exchange, false);
    exchange_free(exchange);
}

// A disconnect is only seen by reading. evhttp's reader must not run meanwhile: it ends the process if bytes arrive
// before the answer has begun. evhttp puts it back for the next request.
static void watch_connection(struct http_exchange *exchange) {
    struct bufferevent *stream = stream_of(exchange);
    bufferevent_data_cb on_write;
    bufferevent_event_cb on_event;
    void *connection;
    bufferevent_getcb(stream, NULL, &on_write, &on_event, &connection);
    bufferevent_setcb(stream, NULL, on_write, on_event, connection);
    bufferevent_setwatermark(stream, EV_READ, 0, MAX_EARLY_BYTES);
    bufferevent_enable(stream, EV_READ);
    set_timeouts(exchange, true); // only now: a disabled event keeps its timeout, and the next byte would restart it
    evhttp_connection_set_closecb(connection, on_closed, exchange);
    backlog_note_request(exchange->server, connection, false);
    evhttp_request_set_on_complete_cb(exchange->request, on_sent, exchange);
}

// Monitors poll several times a second, so what merely looks is logged only on request.
static void log_exchange(const struct http_exchange *exchange) {
    bool polled = strcmp(exchange->method, "POST") != 0 && (exchange->status < 400 || exchange->status == 503);
    char status[16] = "closed";
    if (exchange->request)
        snprintf(status, sizeof status, "%d", exchange->status);
    log_line(polled ? LOG_DEBUG : LOG_INFO, "%s %.100s %s in %.2f s%s%s", exchange->method, exchange->path, status,
             http_age(exchange), exchange->note.size ? ": " : "", buffer_text(&exchange->note).data);
}

// Returns whether a client is left to send the end to. If not, the exchange has been freed.
static bool mark_ended(struct http_exchange *exchange) {
    log_exchange(exchange);
    exchange->ended = true;
    exchange->server->unanswered--;
    event_del(exchange->wake);
    event_del(exchange->heartbeat);
    if (exchange->request)
        return true;
    exchange_free(exchange);
    return false;
}

static void release_bytes(const void *data, size_t size, void *owned) {
    (void)data, (void)size;
    free(owned);
}

static void send_answer(struct http_exchange *exchange) {
    if (!mark_ended(exchange))
        return;
    struct evhttp_request *request = exchange->request;
    struct buffer *answer = &exchange->answer;
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", exchange->content_type);
    if (answer->size > 0 && evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
        evbuffer_add_reference(evhttp_request_get_output_buffer(request), answer->data, answer->size, release_bytes,
                               answer->data);
        *answer = (struct buffer){0};
    }
    evhttp_send_reply(request, exchange->status, NULL, NULL);
}

static void on_wake(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct http_exchange *exchange = argument;
    exchange->observed = exchange->observer != NULL;
    if (exchange->observer)
        exchange->observer->wake(exchange->observer_context);
    else
        send_answer(exchange);
}

static void on_heartbeat(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct http_exchange *exchange = argument;
    if (exchange->request)
        exchange->observer->heartbeat(exchange->observer_context);
}

static const char *method_name(enum evhttp_cmd_type method) {
    switch (method) {
    case EVHTTP_REQ_GET:
    case EVHTTP_REQ_HEAD:
        return "GET";
    case EVHTTP_REQ_POST:
        return "POST";
    case EVHTTP_REQ_OPTIONS:
        return "OPTIONS";
    case EVHTTP_REQ_PUT:
        return "PUT";
    case EVHTTP_REQ_DELETE:
        return "DELETE";
    default:
        return "PATCH";
    }
}

// evhttp drops the whole query if one argument has no name or no "=", so those are left out or completed first.
static void parse_query(const char *query, struct evkeyvalq *arguments) {
    struct buffer tidy = {0};
    while (query && *query) {
        size_t size = strcspn(query, "&");
        if (size && *query != '=')
            buffer_printf(&tidy, "%.*s%s&", (int)size, query, memchr(query, '=', size) ? "" : "=");
        query += size + (query[size] == '&');
    }
    evhttp_parse_query_str(buffer_text(&tidy).data, arguments);
    buffer_free(&tidy);
}

struct http_exchange *exchange_new(struct http_server *server, struct evhttp_request *request) {
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(request);
    const char *path = evhttp_uri_get_path(uri);
    struct http_exchange *exchange = alloc_zeroed(1, sizeof *exchange);
    *exchange = (struct http_exchange){
        .server = server,
        .request = request,
        .wake = event_new(server->base, -1, 0, on_wake, exchange),
        .heartbeat = event_new(server->base, -1, EV_PERSIST, on_heartbeat, exchange),
        .method = method_name(evhttp_request_get_command(request)),
        .path = alloc_string(path ? path : ""),
        .key = "",
        .body = evbuffer_new(),
        .started = clock_now(),
    };
    parse_query(evhttp_uri_get_query(uri), &exchange->query);
    evbuffer_add_buffer(exchange->body, evhttp_request_get_input_buffer(request));
    server->exchanges++;
    server->unanswered++;
    watch_connection(exchange);
    return exchange;
}

const char *http_path(const struct http_exchange *exchange) {
    const char *prefix = exchange->server->prefix;
    return text_starts_with(text_of(exchange->path), text_of(prefix)) ? exchange->path + strlen(prefix) : "";
}

const char *http_query(const struct http_exchange *exchange, const char *name) {
    return evhttp_find_header(&exchange->query, name);
}

double http_age(const struct http_exchange *exchange) {
    return clock_now() - exchange->started;
}

bool http_may_see_prompts(const struct http_exchange *exchange) {
    return exchange->sees_prompts;
}

const char *http_key(const struct http_exchange *exchange) {
    return exchange->key;
}

const void *http_route_detail(const struct http_exchange *exchange) {
    return exchange->route ? exchange->route->detail : NULL;
}

struct text http_body(struct http_exchange *exchange) {
    const char *data = (const char *)evbuffer_pullup(exchange->body, -1);
    return data ? (struct text){data, evbuffer_get_length(exchange->body)} : TEXT("");
}

void http_note(struct http_exchange *exchange, const char *format, ...) {
    char note[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    buffer_printf(&exchange->note, "%s%s", exchange->note.size ? ", " : "", note);
}

void http_respond(struct http_exchange *exchange, int status, const char *content_type, struct buffer *body) {
    drop_body(exchange);
    exchange->status = status;
    exchange->content_type = content_type;
    exchange->answer = *body;
    *body = (struct buffer){0};
    exchange->observer = NULL;
    http_wake(exchange);
}

void http_follow(struct http_exchange *exchange, const struct http_observer *observer, void *context) {
    drop_body(exchange);
    exchange->observer = observer;
    exchange->observer_context = context;
    http_wake(exchange);
}

void http_wake(struct http_exchange *exchange) {
    event_active(exchange->wake, 0, 0);
}

// An event that is merely activated runs before the loop next looks at its sockets, and a timer does not.
void http_wake_later(struct http_exchange *exchange) {
    event_add(exchange->wake, &(struct timeval){0});
}

bool http_client_gone(const struct http_exchange *exchange) {
    return !exchange->request;
}

static void postpone_heartbeat(struct http_exchange *exchange) {
    struct timeval interval = {.tv_sec = exchange->server->options.ping_seconds};
    if (interval.tv_sec > 0)
        event_add(exchange->heartbeat, &interval);
}

void http_stream_begin(struct http_exchange *exchange) {
    exchange->status = HTTP_OK;
    if (!exchange->request)
        return;
    struct evkeyvalq *headers = evhttp_request_get_output_headers(exchange->request);
    evhttp_add_header(headers, "Content-Type", "text/event-stream");
    evhttp_add_header(headers, "Cache-Control", "no-cache");
    evhttp_add_header(headers, "X-Accel-Buffering", "no");
    // An HTTP/1.0 client gets no chunks, so only the close can tell it where the stream ends.
    struct evkeyvalq *asked = evhttp_request_get_input_headers(exchange->request);
    const char *wish = evhttp_find_header(asked, "Connection");
    if (wish && evutil_ascii_strcasecmp(wish, "close") != 0)
        evhttp_remove_header(asked, "Connection");
    evhttp_send_reply_start(exchange->request, HTTP_OK, NULL);
    postpone_heartbeat(exchange);
}

// Takes `chunk`.
static void send_chunk(struct http_exchange *exchange, struct evbuffer *chunk) {
    if (exchange->request && evbuffer_get_length(bufferevent_get_output(stream_of(exchange))) > MAX_UNREAD_BYTES) {
        http_note(exchange, "the client fell over %d MiB behind", MAX_UNREAD_BYTES >> 20);
        evhttp_connection_free(evhttp_request_get_connection(exchange->request));
    }
    if (exchange->request) {
        evhttp_send_reply_chunk(exchange->request, chunk);
        postpone_heartbeat(exchange);
    }
    evbuffer_free(chunk);
}

void http_stream_event(struct http_exchange *exchange, const char *name, struct text data) {
    struct evbuffer *chunk = evbuffer_new();
    if (name)
        evbuffer_add_printf(chunk, "event: %s\n", name);
    evbuffer_add_printf(chunk, "data: ");
    evbuffer_add(chunk, data.data, data.size);
    evbuffer_add_printf(chunk, "\n\n");
    send_chunk(exchange, chunk);
}

void http_stream_comment(struct http_exchange *exchange) {
    struct evbuffer *chunk = evbuffer_new();
    evbuffer_add_printf(chunk, ":\n\n");
    send_chunk(exchange, chunk);
}

void http_stream_end(struct http_exchange *exchange) {
    if (mark_ended(exchange))
        evhttp_send_reply_end(exchange->request);
}
