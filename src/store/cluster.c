#include "store/cluster.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void cluster_add(struct cluster *cluster, const struct endpoint *node) {
    cluster->nodes = alloc_grow(cluster->nodes, &cluster->capacity, cluster->count + 1, sizeof *node);
    cluster->nodes[cluster->count++] = *node;
}

void cluster_copy(struct cluster *to, const struct cluster *from) {
    to->count = 0;
    for (size_t i = 0; i < from->count; i++)
        cluster_add(to, &from->nodes[i]);
    memcpy(to->owners, from->owners, sizeof to->owners);
}

void cluster_free(struct cluster *cluster) {
    free(cluster->nodes);
    memset(cluster, 0, sizeof *cluster);
}

static bool is_array(const redisReply *reply, size_t least) {
    return reply->type == REDIS_REPLY_ARRAY && reply->elements >= least;
}

static bool is_within(const redisReply *reply, long long least, long long most) {
    return reply->type == REDIS_REPLY_INTEGER && least <= reply->integer && reply->integer <= most;
}

// A node that does not know its own address gives none, or "?".
static bool read_node(struct endpoint *node, const redisReply *reply, const struct endpoint *asked) {
    static const char ALLOWED[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.:-_";
    if (!is_array(reply, 2) || !is_within(reply->element[1], 1, UINT16_MAX))
        return false;
    const redisReply *named = reply->element[0];
    bool known = named->type == REDIS_REPLY_STRING && *named->str && *named->str != '?';
    *node = (struct endpoint){.port = (int)reply->element[1]->integer};
    return snprintf(node->host, HOST_BYTES, "%s", known ? named->str : asked->host) < HOST_BYTES &&
           !node->host[strspn(node->host, ALLOWED)];
}

static size_t number_of(struct cluster *cluster, const struct endpoint *node) {
    for (size_t i = 0; i < cluster->count; i++)
        if (cluster->nodes[i].port == node->port && strcmp(cluster->nodes[i].host, node->host) == 0)
            return i;
    cluster_add(cluster, node);
    return cluster->count - 1;
}

bool cluster_read(struct cluster *cluster, const redisReply *slots, const struct endpoint *asked) {
    long long covered = 0;
    for (size_t i = 0; is_array(slots, i + 1); i++) {
        const redisReply *range = slots->element[i];
        struct endpoint node;
        if (!is_array(range, 3) || !is_within(range->element[0], 0, CLUSTER_SLOTS - 1) ||
            !is_within(range->element[1], range->element[0]->integer, CLUSTER_SLOTS - 1) ||
            !read_node(&node, range->element[2], asked))
            return false;
        size_t number = number_of(cluster, &node);
        for (long long slot = range->element[0]->integer; slot <= range->element[1]->integer; slot++, covered++)
            cluster->owners[slot] = (uint16_t)number;
        if (cluster->count > CLUSTER_NODES_MAX || covered > CLUSTER_SLOTS)
            return false;
    }
    return covered == CLUSTER_SLOTS;
}

void cluster_add_resolved(struct cluster *cluster, const struct endpoint *endpoint) {
    char port[16];
    snprintf(port, sizeof port, "%d", endpoint->port);
    struct addrinfo *found;
    if (getaddrinfo(endpoint->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return;
    for (int first = 1; first >= 0; first--) {
        for (const struct addrinfo *each = found; each; each = each->ai_next) {
            struct endpoint node = *endpoint;
            memcpy(&node.address, each->ai_addr, each->ai_addrlen);
            node.address_size = each->ai_addrlen;
            if ((each->ai_family == AF_INET) == first)
                cluster_add(cluster, &node);
        }
    }
    freeaddrinfo(found);
}

size_t cluster_owner(const struct cluster *cluster, struct text key) {
    uint16_t sum = 0; // CRC-16/XMODEM
    for (size_t i = 0; cluster->count > 1 && i < key.size; i++) {
        sum ^= (uint16_t)((uint8_t)key.data[i] << 8);
        for (int bit = 0; bit < 8; bit++)
            sum = (uint16_t)(sum << 1 ^ (sum & 0x8000 ? 0x1021 : 0));
    }
    return cluster->owners[sum % CLUSTER_SLOTS];
}
