// An HTTP server on libevent: listeners, TLS, limits, keys and the rules for browsers.
// One thread of its own runs the loop. exchange.h is how a route reads a request and answers it.
#pragma once

#include <stddef.h>

#include "base/error.h"

struct http_server;
struct http_exchange;

// Borrowed for the life of the server.
struct string_list {
    const char *const *items;
    int count;
};

// Strings are borrowed for the life of the server. Start from http_options_defaults().
struct http_options {
    struct string_list hosts;         // names, addresses, or paths ending in ".sock"; none means 127.0.0.1
    int port;                         // 0 takes a free one
    const char *api_prefix;           // such as "/llm", or NULL
    const char *ssl_key_file;         // PEM; both or neither
    const char *ssl_cert_file;        //
    struct string_list api_keys;      // none lets everyone in
    struct string_list cors_origins;  // web origins allowed beside loopback's and our own; "*" allows all
    struct string_list allowed_hosts; // Host names that may read prompts, beside loopback's; "*" allows all
    int timeout_seconds;              // for a client that neither sends nor reads; 0 or less for none
    int ping_seconds;                 // between the heartbeats of a silent stream; 0 or less for none
    int workers;                      // threads that parse, render and tokenize; 0 or less picks a number
};

struct http_options http_options_defaults(void);

enum http_route_flags {
    ROUTE_PUBLIC = 1,        // needs no key
    ROUTE_SHOWS_PROMPTS = 2, // closed to a foreign Host on a loopback server without keys
    ROUTE_SHOWS_TEXT = 4,    // on any server without keys, closed to a Host that a web site could have rebound
    ROUTE_QUICK = 8,         // handled on the loop's thread, so it must not wait or work for long
};

struct http_route {
    const char *method; // "GET" (which also serves HEAD) or "POST"
    const char *path;   // a final "*" stands for any one segment
    unsigned flags;
    // Takes the exchange, and must see that it is ended exactly once, then or later, from any thread.
    void (*handle)(void *context, struct http_exchange *exchange);
    const void *detail; // for the handler
};

// What is served. Borrowed for the life of the server.
struct http_service {
    const struct http_route *routes;
    size_t route_count;
    // Answers a request that is turned away before its handler. Called on the loop's thread.
    void (*refuse)(struct http_exchange *exchange, int status, const char *message);
    void *context;
};

// Opens every listener, logs where, and starts the threads. Routes answer 503 until http_ready.
struct http_server *http_start(const struct http_options *options, const struct http_service *service,
                               struct error *error);
void http_ready(struct http_server *server);

// Where the first listener is, such as "http://127.0.0.1:9931", with the prefix. Owned by the server.
const char *http_url(const struct http_server *server);

// Stops listening, waits for every exchange to be ended, gives clients a moment to read the last bytes, and frees.
void http_stop(struct http_server *server);
