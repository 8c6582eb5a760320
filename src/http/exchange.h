// One request and its answer. The handler owns it until it calls http_respond or http_follow; an observer owns it
// until it calls http_respond or http_stream_end. After those two the exchange must not be touched.
#pragma once

#include "base/buffer.h"
#include "http/http.h"

// What was asked. All of it lives as long as the exchange.
const char *http_path(const struct http_exchange *exchange);                    // without the prefix and the query
const char *http_query(const struct http_exchange *exchange, const char *name); // or NULL
const char *http_key(const struct http_exchange *exchange);                     // "" on a server without keys
const void *http_route_detail(const struct http_exchange *exchange);            // NULL if it has no route
double http_age(const struct http_exchange *exchange);                          // seconds since it arrived

// Whether the caller would be let into a route that shows prompts.
bool http_may_see_prompts(const struct http_exchange *exchange);

// Valid until the handler gives the exchange up.
struct text http_body(struct http_exchange *exchange);

// Adds to the request's line in the log.
void http_note(struct http_exchange *exchange, const char *format, ...) __attribute__((format(printf, 2, 3)));

// For quick routes only.
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);

// Ends the exchange with a whole answer. Takes the contents of `body`; `content_type` is a constant.
void http_respond(struct http_exchange *exchange, int status, const char *content_type, struct buffer *body);

// Both run on the loop's thread, so neither may wait or work for long.
struct http_observer {
    void (*wake)(void *context);      // after http_follow, after http_wake, and when the client has gone
    void (*heartbeat)(void *context); // a stream has been silent for the ping interval
};

// Hands the exchange to an observer, for an answer that takes a while.
void http_follow(struct http_exchange *exchange, const struct http_observer *observer, void *context);

// From any thread, once the observer has first been woken. The caller sees that the exchange does not end meanwhile.
void http_wake(struct http_exchange *exchange);

// The rest is for observers. Output to a client that has gone is dropped.
bool http_client_gone(const struct http_exchange *exchange);

// Wakes the observer again once other clients have had their turn.
void http_wake_later(struct http_exchange *exchange);

void http_stream_begin(struct http_exchange *exchange);

// One server-sent event. `name` may be NULL, and `data` holds no line break. A client too far behind is dropped.
void http_stream_event(struct http_exchange *exchange, const char *name, struct text data);
void http_stream_comment(struct http_exchange *exchange);
void http_stream_end(struct http_exchange *exchange);
