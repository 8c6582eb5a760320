// One pipelined connection to a Valkey node, which never blocks. hiredis writes the commands and reads the replies.
// The bytes pass through OpenSSL's streams, because hiredis has no TLS before version 1.
#pragma once

#include <openssl/ssl.h>
#include <poll.h>

#include "base/buffer.h"
#include "base/error.h"
#include "store/cluster.h"

// What becomes of a reply, which is borrowed for the call. Zeroed, it only checks for an error.
struct receiver {
    void (*take)(void *context, size_t number, const redisReply *reply);
    void *context;
    size_t number;
    bool takes_errors; // otherwise only WRONGTYPE, which is damage to one key, does not fail the connection
};

// Zeroed, it is closed.
struct connection {
    BIO *stream;         // owned, with its socket
    redisReader *reader; // owned
    struct buffer out;
    size_t sent;                // of `out`
    bool writing_waits;         // for the peer's part of a handshake
    size_t unparsed;            // bytes since the last whole reply
    struct receiver *receivers; // owned; those from `answered` on are waiting
    size_t answered, count, capacity;
};

// Takes over a socket.
struct connection connection_adopt(int descriptor);

// With `tls`, the peer's certificate must be for `name`.
bool connection_open(struct connection *connection, const struct endpoint *node, SSL_CTX *tls, const char *name,
                     struct error *error);
void connection_close(struct connection *connection);

enum { COMMAND_WORDS_MAX = 6 };

// The words end at the first that has no data.
struct valkey_command {
    struct text words[COMMAND_WORDS_MAX];
};

void connection_send(struct connection *connection, const struct valkey_command *command, struct receiver receiver);
struct pollfd connection_poll(const struct connection *connection);

// Moves what bytes it can. Fails with ERROR_UNAVAILABLE if the node is gone or is not the one to ask, and with
// ERROR_INVALID if it refuses a command.
bool connection_work(struct connection *connection, struct error *error);
