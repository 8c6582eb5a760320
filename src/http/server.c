// The loop's thread: it starts and stops the parts, and decides for each request who answers it.
#include <event2/thread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/thread.h"
#include "http/access.h"
#include "http/internal.h"

enum {
    DEFAULT_WORKERS = 4,    // a few huge prompts leave room for small ones
    STOP_GRACE_SECONDS = 2, // for clients to read the end of their answers
    STOP_POLL_MICROSECONDS = 10000,
};

struct http_options http_options_defaults(void) {
    return (struct http_options){.port = 9931, .timeout_seconds = 3600, .ping_seconds = 30};
}

static const char *header(const struct http_exchange *exchange, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(exchange->request), name);
}

void http_add_header(struct http_exchange *exchange, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(exchange->request), name, value);
}

// Returns false, having answered.
static bool refuse(struct http_exchange *exchange, int status, const char *message) {
    exchange->server->service.refuse(exchange, status, message);
    return false;
}

static bool check_origin(struct http_exchange *exchange) {
    const char *origin = header(exchange, "Origin");
    http_add_header(exchange, "Vary", "Origin");
    if (!origin)
        return true;
    if (!access_origin_allowed(&exchange->server->options, origin, header(exchange, "Host")))
        return refuse(exchange, 403, "This web origin is not allowed. Name it in --cors-origins to allow it.");
    http_add_header(exchange, "Access-Control-Allow-Origin", origin);
    http_add_header(exchange, "Access-Control-Allow-Credentials", "true");
    return true;
}

// With credentials allowed, browsers take "*" literally, so the headers that were asked for are named.
static void answer_preflight(struct http_exchange *exchange) {
    const char *wanted = header(exchange, "Access-Control-Request-Headers");
    http_add_header(exchange, "Access-Control-Allow-Methods", "GET, POST, OPTIONS");
    http_add_header(exchange, "Access-Control-Allow-Headers", wanted ? wanted : "*");
    http_respond(exchange, HTTP_OK, "text/plain", &(struct buffer){0});
}

static bool check_available(struct http_exchange *exchange) {
    struct http_server *server = exchange->server;
    if (server->stop_deadline > 0 || server->connections > server->connection_limit) {
        http_add_header(exchange, "Connection", "close");
        return refuse(exchange, 503, server->stop_deadline > 0 ? "The server is stopping" : "Too many connections");
    }
    return atomic_load(&server->ready) || refuse(exchange, 503, "Loading model");
}

static bool path_fits(const char *pattern, const char *path) {
    size_t fixed = strcspn(pattern, "*");
    return strncmp(pattern, path, fixed) == 0 && (pattern[fixed] ? !strchr(path + fixed, '/') : !path[fixed]);
}

// The route for the path and the method, or else any for the path, or else NULL.
static const struct http_route *find_route(const struct http_exchange *exchange) {
    const struct http_service *service = &exchange->server->service;
    const char *path = http_path(exchange);
    const struct http_route *found = NULL;
    for (const struct http_route *route = service->routes; route < service->routes + service->route_count; route++)
        if (path_fits(route->path, path) && (!found || strcmp(route->method, exchange->method) == 0))
            found = route;
    return found;
}

static bool check_caller(struct http_exchange *exchange) {
    const struct http_options *options = &exchange->server->options;
    unsigned flags = exchange->route ? exchange->route->flags : 0;
    if (flags & ROUTE_PUBLIC)
        return true;
    if (options->api_keys.count > 0) {
        const char *key = access_find_key(options, header(exchange, "Authorization"), header(exchange, "X-Api-Key"));
        if (!key)
            return refuse(exchange, 401, WRONG_KEY);
        exchange->key = key;
        exchange->sees_prompts = true;
        return true;
    }
    const char *host = header(exchange, "Host");
    exchange->sees_prompts = exchange->server->exposed || !host || access_host_allowed(options, host);
    if (((flags & ROUTE_SHOWS_PROMPTS) && !exchange->sees_prompts) ||
        ((flags & ROUTE_SHOWS_TEXT) && host && access_may_be_rebound(options, host)))
        return refuse(exchange, 403, "This Host may not read this page. Name it in --allowed-hosts to allow it.");
    return true;
}

static bool check_route(struct http_exchange *exchange) {
    if (!exchange->route)
        return refuse(exchange, 404, "File Not Found");
    if (strcmp(exchange->route->method, exchange->method) != 0) {
        http_add_header(exchange, "Allow", exchange->route->method);
        return refuse(exchange, 405, "Method Not Allowed");
    }
    const char *encoding = header(exchange, "Content-Encoding");
    if (encoding && evutil_ascii_strcasecmp(encoding, "identity") != 0)
        return refuse(exchange, 415, "Content-Encoding is not supported: send the body uncompressed");
    return true;
}

static void on_request(struct evhttp_request *request, void *argument) {
    struct http_server *server = argument;
    struct http_exchange *exchange = exchange_new(server, request);
    if (!check_origin(exchange))
        return;
    if (evhttp_request_get_command(request) == EVHTTP_REQ_OPTIONS) {
        answer_preflight(exchange);
        return;
    }
    exchange->route = find_route(exchange);
    if (!check_available(exchange) || !check_caller(exchange) || !check_route(exchange))
        return;
    if (exchange->route->flags & ROUTE_QUICK)
        exchange->route->handle(server->service.context, exchange);
    else
        workers_submit(server->workers, exchange);
}

static void on_stop_timer(evutil_socket_t unused, short what, void *argument) {
    (void)unused, (void)what;
    struct http_server *server = argument;
    if (server->stop_deadline == 0) {
        server->stop_deadline = clock_now() + STOP_GRACE_SECONDS;
        listeners_close(server);
    }
    if (server->exchanges == 0 || (server->unanswered == 0 && clock_now() > server->stop_deadline))
        event_base_loopexit(server->base, NULL);
    else
        event_add(server->stop_timer, &(struct timeval){.tv_usec = STOP_POLL_MICROSECONDS});
}

static void *run_loop(void *base) {
    thread_prefer_latency();
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    return NULL;
}

static void log_libevent(int severity, const char *message) {
    log_line(severity == EVENT_LOG_ERR ? LOG_ERROR : LOG_DEBUG, "libevent: %s", message);
}

static char *tidy_prefix(const char *given) {
    struct text name = text_of(given ? given : "");
    while (text_starts_with(name, TEXT("/")))
        name = text_slice(name, 1, name.size);
    while (text_ends_with(name, TEXT("/")))
        name.size--;
    struct buffer prefix = {0};
    buffer_printf(&prefix, "%s%.*s", name.size ? "/" : "", (int)name.size, name.data);
    return prefix.data;
}

static bool set_up_loop(struct http_server *server, struct error *error) {
    signal(SIGPIPE, SIG_IGN);
    event_set_log_callback(log_libevent);
    evthread_use_pthreads();
    server->base = event_base_new();
    server->http = server->base ? evhttp_new(server->base) : NULL;
    if (!server->http)
        return fail(error, ERROR_INTERNAL, "cannot start libevent");
    server->stop_timer = evtimer_new(server->base, on_stop_timer, server);
    server->shed = event_new(server->base, -1, 0, backlog_shed, server);
    evhttp_set_gencb(server->http, on_request, server);
    evhttp_set_allowed_methods(server->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST | EVHTTP_REQ_OPTIONS |
                                                 EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_PATCH);
    evhttp_set_max_body_size(server->http, MAX_BODY_BYTES);
    evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
    if (server->options.timeout_seconds > 0)
        evhttp_set_timeout(server->http, server->options.timeout_seconds);
    return true;
}

static bool start_threads(struct http_server *server, struct error *error) {
    server->workers = workers_start(server->options.workers > 0 ? server->options.workers : DEFAULT_WORKERS);
    if (!server->workers || !thread_start(&server->thread, run_loop, server->base))
        return fail(error, ERROR_INTERNAL, "cannot start the HTTP threads");
    return true;
}

static void server_free(struct http_server *server) {
    if (server->workers)
        workers_stop(server->workers);
    if (server->http) {
        listeners_close(server);
        evhttp_free(server->http);
        event_free(server->stop_timer);
        event_free(server->shed);
    }
    if (server->base)
        event_base_free(server->base);
    SSL_CTX_free(server->tls);
    buffer_free(&server->url);
    free(server->prefix);
    free(server);
}

struct http_server *http_start(const struct http_options *options, const struct http_service *service,
                               struct error *error) {
    static const char *const loopback[] = {"127.0.0.1"};
    struct http_server *server = alloc_zeroed(1, sizeof *server);
    server->options = *options;
    server->service = *service;
    server->prefix = tidy_prefix(options->api_prefix);
    if (options->hosts.count == 0)
        server->options.hosts = (struct string_list){loopback, 1};
    if (set_up_loop(server, error) && connections_set_up(server, error) && listeners_open(server, error) &&
        start_threads(server, error))
        return server;
    server_free(server);
    return NULL;
}

void http_ready(struct http_server *server) {
    atomic_store(&server->ready, true);
}

const char *http_url(const struct http_server *server) {
    return server->url.data;
}

void http_stop(struct http_server *server) {
    event_active(server->stop_timer, EV_TIMEOUT, 0);
    pthread_join(server->thread, NULL);
    server_free(server);
}
