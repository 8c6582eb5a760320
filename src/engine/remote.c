#include "engine/remote.h"

#include <errno.h>
#include <ggml-backend.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/words.h"
#include "engine/backend.h"

// The backend aborts the process if it cannot connect. It speaks only IPv4.
static bool check_reachable(const char *endpoint, struct arena *arena, struct error *error) {
    const char *colon = strchr(endpoint, ':');
    long long port;
    if (!colon || !word_to_integer(colon + 1, &port) || port < 1 || port > UINT16_MAX)
        return fail(error, ERROR_INVALID, "--rpc: '%s' is not HOST:PORT", endpoint);
    const char *host = arena_copy(arena, (struct text){endpoint, (size_t)(colon - endpoint)}).data;
    struct addrinfo *address;
    int status =
        getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, &address);
    if (status != 0)
        return fail(error, ERROR_INVALID, "--rpc: cannot find %s: %s", host, gai_strerror(status));
    int probe = socket(AF_INET, SOCK_STREAM, 0);
    bool reached = (probe >= 0 && connect(probe, address->ai_addr, address->ai_addrlen) == 0) ||
                   fail(error, ERROR_INVALID, "--rpc: cannot connect to %s: %s", endpoint, strerror(errno));
    if (probe >= 0)
        close(probe);
    freeaddrinfo(address);
    return reached;
}

bool remote_add_devices(const char *servers, struct error *error) {
    if (!servers)
        return true;
    typedef ggml_backend_reg_t adder(const char *endpoint);
    ggml_backend_reg_t backend = ggml_backend_reg_by_name("RPC");
    adder *add = backend ? (adder *)ggml_backend_reg_get_proc_address(backend, "ggml_backend_rpc_add_server") : NULL;
    if (!add)
        return fail(error, ERROR_UNSUPPORTED,
                    "--rpc: %s has no RPC backend; install it (Debian: libggml0-backend-rpc), or build llama.cpp with "
                    "-DGGML_RPC=ON",
                    backend_version());
    struct arena arena = {0};
    struct words endpoints = {0};
    words_split(&endpoints, servers, ",", &arena);
    bool added = true;
    for (int i = 0; added && i < endpoints.count; i++) {
        const char *endpoint = endpoints.items[i];
        ggml_backend_reg_t server = NULL;
        added = check_reachable(endpoint, &arena, error) &&
                ((server = add(endpoint)) || fail(error, ERROR_INVALID, "--rpc: %s offers no device", endpoint));
        if (added)
            ggml_backend_register(server);
    }
    arena_free(&arena);
    return added;
}
