// What the files of http/ share. Unless a field says otherwise, only the loop's thread touches it after the start.
#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "http/exchange.h"
#include "http/framing.h"

enum { MAX_REQUEST_BYTES = MAX_BODY_BYTES + MAX_HEADER_BYTES };

#define WRONG_KEY "Invalid API Key"

struct listener {
    struct evhttp_bound_socket *bound; // owned by the evhttp
    const char *socket_path;           // to remove at the end, or NULL
};

struct http_server {
    struct http_options options; // constant
    struct http_service service; // constant
    char *prefix;                // constant: empty, or with a slash at the start and none at the end
    struct event_base *base;
    struct evhttp *http;
    SSL_CTX *tls; // or NULL
    struct workers *workers;
    pthread_t thread;

    struct listener *listeners; // owned
    size_t listener_count, listener_capacity;
    struct buffer url; // constant
    bool exposed;      // constant: some listener can be reached from another machine

    int connections, connection_limit;
    int unanswered; // exchanges that a handler or an observer owns
    int exchanges;  // those, and the ones whose last bytes are being sent

    struct debt *debts; // owned; one for each connection
    size_t backlog;     // their sum
    struct event *shed;

    atomic_bool ready;
    struct event *stop_timer;
    double stop_deadline; // 0 until the server is stopping
};

// While a worker owns it, the loop touches only the first group of fields.
struct http_exchange {
    struct http_server *server;
    struct evhttp_request *request; // NULL once the client has gone
    bool observed;                  // the loop has received it from http_follow
    bool ended;
    struct event *wake, *heartbeat;

    const char *method;
    char *path;
    struct evkeyvalq query;
    const char *key;
    bool sees_prompts;
    const struct http_route *route; // or NULL
    struct evbuffer *body;          // NULL once the handler has given the exchange up
    double started;
    struct buffer note;

    const struct http_observer *observer;
    void *observer_context;
    int status; // 0 until there is an answer
    const char *content_type;
    struct buffer answer;

    struct http_exchange *next_queued; // guarded by the workers' lock
};

// exchange.c
struct http_exchange *exchange_new(struct http_server *server, struct evhttp_request *request);

// listeners.c
bool listeners_open(struct http_server *server, struct error *error);
void listeners_close(struct http_server *server);

// tls.c
bool tls_set_up(struct http_server *server, struct error *error);

// connections.c
bool connections_set_up(struct http_server *server, struct error *error);
void connection_closed(struct evhttp_connection *connection, void *server);

// workers.c: threads that run the handlers of routes that are not quick, first come first served.
struct workers *workers_start(int count);
void workers_submit(struct workers *workers, struct http_exchange *exchange);
bool workers_withdraw(struct workers *workers, const struct http_exchange *exchange); // false once one has taken it
void workers_stop(struct workers *workers);

// intake.c: the request that is arriving on one connection.
struct intake {
    const struct http_options *options;
    struct evhttp_connection *connection;
    struct framing framing; // owned
    bool has_key, refused;
};
enum refusal { REFUSAL_NONE, REFUSAL_KEY, REFUSAL_HEAD, REFUSAL_BODY, REFUSAL_SIZE_LINE, REFUSAL_BACKLOG };
void intake_read(struct intake *intake, struct evbuffer *input, size_t added); // before evhttp does
void intake_refuse(struct intake *intake, enum refusal refusal);
void intake_restart(struct intake *intake); // once the request has been answered

// backlog.c. A request is noted when it has arrived and when its answer has been sent. The last runs on `shed`.
void backlog_open(struct http_server *server, struct evhttp_connection *connection);
void backlog_note_request(struct http_server *server, const struct evhttp_connection *connection, bool answered);
void backlog_close(struct http_server *server, const struct evhttp_connection *connection);
void backlog_shed(evutil_socket_t unused, short what, void *argument);
