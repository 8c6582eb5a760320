// Which Valkey node has which key. A single server is a cluster of one node.
#pragma once

#include <hiredis/hiredis.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/text.h"

enum { CLUSTER_SLOTS = 16384, CLUSTER_NODES_MAX = 1024, HOST_BYTES = 256 };

struct endpoint {
    char host[HOST_BYTES];
    int port;
    struct sockaddr_storage address; // once resolved
    socklen_t address_size;
};

// Zeroed, it has no nodes.
struct cluster {
    struct endpoint *nodes; // owned; the primaries
    size_t count, capacity;
    uint16_t owners[CLUSTER_SLOTS];
};

void cluster_add(struct cluster *cluster, const struct endpoint *node);
void cluster_copy(struct cluster *to, const struct cluster *from);
void cluster_free(struct cluster *cluster);

// Fills an empty cluster, unresolved, from what `asked` answered to CLUSTER SLOTS. Fails unless every slot has a node.
bool cluster_read(struct cluster *cluster, const redisReply *slots, const struct endpoint *asked);

// Adds a node for each address of the endpoint's host, those of IPv4 first. It may wait for a name server.
void cluster_add_resolved(struct cluster *cluster, const struct endpoint *endpoint);

// The key must have no hash tag.
size_t cluster_owner(const struct cluster *cluster, struct text key);
