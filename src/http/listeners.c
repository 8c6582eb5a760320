// The listening sockets: every address of every host, and Unix sockets. All TCP listeners share one port.
#include <errno.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/internal.h"

// Returns false with errno set.
static bool listen_at(struct http_server *server, const struct sockaddr *address, socklen_t size, const char *path) {
    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE;
    if (address->sa_family == AF_INET6 && server->options.hosts.count > 1) // so that "0.0.0.0,::" does not collide
        flags |= LEV_OPT_BIND_IPV6ONLY;
    struct evconnlistener *listener =
        evconnlistener_new_bind(server->base, NULL, NULL, flags, SOMAXCONN, address, (int)size);
    if (!listener)
        return false;
    server->listeners =
        alloc_grow(server->listeners, &server->listener_capacity, server->listener_count + 1, sizeof(struct listener));
    server->listeners[server->listener_count++] = (struct listener){evhttp_bind_listener(server->http, listener), path};
    return true;
}

// A server that was killed leaves its socket behind. Nothing else is ever removed.
static void remove_if_stale(const struct sockaddr_un *address) {
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

static bool open_unix(struct http_server *server, const char *path, struct buffer *url, struct error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail(error, ERROR_INVALID, "--host: a socket's path must be under %zu bytes", sizeof address.sun_path);
    memcpy(address.sun_path, path, strlen(path));
    remove_if_stale(&address);
    if (!listen_at(server, (struct sockaddr *)&address, sizeof address, path))
        return fail(error, ERROR_INVALID, "--host: cannot listen on %s: %s", path, strerror(errno));
    buffer_printf(url, "unix://%s", path);
    return true;
}

static in_port_t *port_of(struct sockaddr *address) {
    return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port
                                          : &((struct sockaddr_in *)address)->sin_port;
}

static bool is_loopback_address(const struct sockaddr *address) {
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

// Returns 0 or an errno. The first listener settles a port that was left to the system.
static int open_address(struct http_server *server, struct addrinfo *address) {
    *port_of(address->ai_addr) = htons((uint16_t)server->options.port);
    if (!listen_at(server, address->ai_addr, address->ai_addrlen, NULL))
        return errno;
    evutil_socket_t socket = evhttp_bound_socket_get_fd(server->listeners[server->listener_count - 1].bound);
    if (getsockname(socket, address->ai_addr, &address->ai_addrlen) != 0)
        return errno;
    server->options.port = ntohs(*port_of(address->ai_addr));
    server->exposed |= !is_loopback_address(address->ai_addr);
    return 0;
}

static bool listed_earlier(const struct addrinfo *first, const struct addrinfo *address) {
    for (; first != address; first = first->ai_next) {
        *port_of(address->ai_addr) = *port_of(first->ai_addr);
        if (first->ai_addrlen == address->ai_addrlen && !memcmp(first->ai_addr, address->ai_addr, first->ai_addrlen))
            return true;
    }
    return false;
}

static bool open_host(struct http_server *server, const char *host, struct buffer *url, struct error *error) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE};
    struct addrinfo *addresses;
    int status = getaddrinfo(host, NULL, &hints, &addresses);
    if (status != 0)
        return fail(error, ERROR_INVALID, "--host: cannot resolve %s: %s", host, gai_strerror(status));
    size_t before = server->listener_count;
    int cause = 0;
    for (struct addrinfo *address = addresses; address && cause != EADDRINUSE; address = address->ai_next)
        if (!listed_earlier(addresses, address))
            cause = open_address(server, address);
    freeaddrinfo(addresses);
    // A name may have an IPv6 address on a machine without IPv6, so one listener is enough.
    if (cause == EADDRINUSE || server->listener_count == before)
        return fail(error, ERROR_INVALID, "cannot listen on %s port %d: %s (see --host and --port)", host,
                    server->options.port, strerror(cause));
    bool brackets = strchr(host, ':');
    buffer_printf(url, "%s://%s%s%s:%d%s", server->tls ? "https" : "http", brackets ? "[" : "", host,
                  brackets ? "]" : "", server->options.port, server->prefix);
    return true;
}

bool listeners_open(struct http_server *server, struct error *error) {
    struct string_list hosts = server->options.hosts;
    for (int i = 0; i < hosts.count; i++) {
        struct buffer url = {0};
        bool is_unix = text_ends_with(text_of(hosts.items[i]), TEXT(".sock"));
        if (!(is_unix ? open_unix : open_host)(server, hosts.items[i], &url, error))
            return false;
        log_line(LOG_INFO, "listening on %s", url.data);
        if (i == 0)
            server->url = url;
        else
            buffer_free(&url);
    }
    if (server->exposed && server->options.api_keys.count == 0)
        log_line(LOG_WARNING, "other machines can reach this server, and it has no --api-key");
    return true;
}

void listeners_close(struct http_server *server) {
    for (size_t i = 0; i < server->listener_count; i++) {
        evhttp_del_accept_socket(server->http, server->listeners[i].bound);
        if (server->listeners[i].socket_path)
            unlink(server->listeners[i].socket_path);
    }
    free(server->listeners);
    server->listeners = NULL;
    server->listener_count = 0;
}
