// What an untrusted store may send: any bytes as replies, each of which is then taken for a cluster's map.
#include <assert.h>
#include <unistd.h>

#include "store/connection.h"

enum { INPUT_MAX = 4096, REPLIES = 4 }; // the input fits a socket's buffer

static void take_map(void *context, size_t number, const redisReply *reply) {
    (void)context, (void)number;
    struct cluster cluster = {0};
    if (cluster_read(&cluster, reply, &(struct endpoint){.host = "asked", .port = 1}))
        for (size_t slot = 0; slot < CLUSTER_SLOTS; slot++)
            assert(cluster.owners[slot] < cluster.count);
    cluster_free(&cluster);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2];
    if (size > INPUT_MAX || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return 0;
    struct connection connection = connection_adopt(ends[0]);
    for (int i = 0; i < REPLIES; i++)
        connection_send(&connection, &(struct valkey_command){{TEXT("PING")}}, (struct receiver){.take = take_map});
    struct error error = {0};
    if (write(ends[1], data, size) == (ssize_t)size && !connection_work(&connection, &error))
        assert(error.kind == ERROR_INVALID || error.kind == ERROR_UNAVAILABLE);
    connection_close(&connection);
    close(ends[1]);
    return 0;
}
