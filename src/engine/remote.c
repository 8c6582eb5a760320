#include "engine/remote.h"

#include <ggml-backend.h>

#include "base/words.h"
#include "engine/backend.h"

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
        ggml_backend_reg_t server = add(endpoints.items[i]);
        if (server)
            ggml_backend_register(server);
        else
            added = fail(error, ERROR_INVALID, "--rpc: no RPC server answers at %s", endpoints.items[i]);
    }
    arena_free(&arena);
    return added;
}
