#include "store/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum {
    READ_BYTES = 64 << 10,
    REPLY_BYTES_MAX = 8 << 20, // several times the longest honest reply
    ELEMENTS_MAX = CLUSTER_SLOTS,
    DEPTH_MAX = 6, // a cluster's map has 4; hiredis 1 may take any depth, and frees a reply by recursion
};

#if HIREDIS_MAJOR < 1 // it allocates an array of any length that the peer announces
static redisReplyObjectFunctions plain_functions, bounded_functions;

static void *create_bounded_array(const redisReadTask *task, int elements) {
    return elements <= ELEMENTS_MAX ? plain_functions.createArray(task, elements) : NULL;
}

__attribute__((constructor)) static void bound_functions(void) {
    redisReader *reader = alloc_required(redisReaderCreate());
    plain_functions = bounded_functions = *reader->fn;
    bounded_functions.createArray = create_bounded_array;
    redisReaderFree(reader);
}
#endif

static redisReader *reader_new(void) {
    redisReader *reader = alloc_required(redisReaderCreate());
    reader->maxbuf = 0; // or it would free its buffer after every large reply
#if HIREDIS_MAJOR < 1
    reader->fn = &bounded_functions;
#else
    reader->maxelements = ELEMENTS_MAX;
#endif
    return reader;
}

static bool fail_by_stream(struct error *error) {
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    fail(error, ERROR_UNAVAILABLE, "%s", reason ? reason : errno ? strerror(errno) : "it closed the connection");
    ERR_clear_error();
    return false;
}

static bool start_tls(struct connection *connection, SSL_CTX *tls, const char *name) {
    BIO *filter = alloc_required(BIO_new_ssl(tls, true));
    connection->stream = BIO_push(filter, connection->stream);
    SSL *ssl;
    BIO_get_ssl(filter, &ssl);
    SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_set_quiet_shutdown(ssl, true);
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) ||
           (SSL_set1_host(ssl, name) && SSL_set_tlsext_host_name(ssl, name));
}

struct connection connection_adopt(int descriptor) {
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    fcntl(descriptor, F_SETFL, O_NONBLOCK);
    return (struct connection){.stream = alloc_required(BIO_new_socket(descriptor, BIO_CLOSE)), .reader = reader_new()};
}

bool connection_open(struct connection *connection, const struct endpoint *node, SSL_CTX *tls, const char *name,
                     struct error *error) {
    int descriptor = socket(node->address.ss_family, SOCK_STREAM, 0);
    if (descriptor < 0)
        return fail_by_stream(error);
    *connection = connection_adopt(descriptor);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(descriptor, (const struct sockaddr *)&node->address, node->address_size) != 0 && errno != EINPROGRESS)
        return fail_by_stream(error);
    return !tls || start_tls(connection, tls, name) || fail_by_stream(error);
}

void connection_close(struct connection *connection) {
    BIO_free_all(connection->stream);
    if (connection->reader)
        redisReaderFree(connection->reader);
    buffer_free(&connection->out);
    free(connection->receivers);
    *connection = (struct connection){0};
}

void connection_send(struct connection *connection, const struct valkey_command *command, struct receiver receiver) {
    const char *words[COMMAND_WORDS_MAX];
    size_t sizes[COMMAND_WORDS_MAX];
    int count = 0;
    for (; count < COMMAND_WORDS_MAX && command->words[count].data; count++) {
        words[count] = command->words[count].data;
        sizes[count] = command->words[count].size;
    }
    char *bytes = NULL;
    size_t size = (size_t)redisFormatCommandArgv(&bytes, count, words, sizes);
    buffer_append(&connection->out, alloc_required(bytes), size);
    redisFreeCommand(bytes);
    connection->receivers =
        alloc_grow(connection->receivers, &connection->capacity, connection->count + 1, sizeof receiver);
    connection->receivers[connection->count++] = receiver;
}

struct pollfd connection_poll(const struct connection *connection) {
    bool writes = connection->out.size && !connection->writing_waits;
    return (struct pollfd){connection->stream ? (int)BIO_get_fd(connection->stream, NULL) : -1,
                           POLLIN | (writes ? POLLOUT : 0), 0};
}

// Only an error's code is repeated: the rest is a stranger's text, and may quote a password.
static bool accept_error(const redisReply *reply, struct error *error) {
    static const char *const PASSING[] = {"MOVED",   "ASK",        "TRYAGAIN", "CLUSTERDOWN",
                                          "LOADING", "MASTERDOWN", "READONLY", "BUSY"};
    struct text code = {reply->str, MIN(strspn(reply->str, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), 16)};
    enum error_kind kind = ERROR_INVALID;
    for (size_t i = 0; i < COUNT_OF(PASSING); i++)
        kind = text_equal(code, text_of(PASSING[i])) ? ERROR_UNAVAILABLE : kind;
    const char *hint = text_equal(code, TEXT("OOM")) ? "; it is full, so set its maxmemory-policy to allkeys-lru"
                       : text_equal(code, TEXT("NOAUTH")) || text_equal(code, TEXT("WRONGPASS"))
                           ? "; check the password in --cache-url"
                           : "";
    return text_equal(code, TEXT("WRONGTYPE")) ||
           fail(error, kind, "it answered %.*s%s", (int)code.size, code.data, hint);
}

static bool deliver(struct connection *connection, const redisReply *reply, struct error *error) {
    if (connection->answered == connection->count)
        return fail(error, ERROR_UNAVAILABLE, "it answered what was not asked");
    struct receiver receiver = connection->receivers[connection->answered++];
    if (connection->answered == connection->count)
        connection->answered = connection->count = 0;
    if (reply->type == REDIS_REPLY_ERROR && !receiver.takes_errors && !accept_error(reply, error))
        return false;
    if (receiver.take)
        receiver.take(receiver.context, receiver.number, reply);
    return true;
}

static bool parse(struct connection *connection, const char *bytes, size_t size, struct error *error) {
    connection->unparsed += size;
    redisReaderFeed(connection->reader, bytes, size);
    void *reply;
    while (connection->unparsed <= REPLY_BYTES_MAX && redisReaderGetReply(connection->reader, &reply) == REDIS_OK) {
        if (connection->reader->ridx > DEPTH_MAX) // of a reply that is not yet whole
            break;
        if (!reply)
            return true;
        connection->unparsed = 0;
        bool delivered = deliver(connection, reply, error);
        freeReplyObject(reply);
        if (!delivered)
            return false;
    }
    return fail(error, ERROR_UNAVAILABLE, "it does not answer as Valkey does");
}

static bool read_replies(struct connection *connection, struct error *error) {
    char bytes[READ_BYTES];
    for (;;) {
        errno = 0;
        ERR_clear_error();
        int size = BIO_read(connection->stream, bytes, sizeof bytes);
        if (size <= 0)
            return BIO_should_retry(connection->stream) || fail_by_stream(error);
        if (!parse(connection, bytes, (size_t)size, error))
            return false;
    }
}

static bool write_commands(struct connection *connection, struct error *error) {
    struct buffer *out = &connection->out;
    int size = 1;
    while (connection->sent < out->size && size > 0) {
        size = BIO_write(connection->stream, out->data + connection->sent, (int)(out->size - connection->sent));
        connection->sent += (size_t)MAX(size, 0);
    }
    if (size <= 0 && !BIO_should_retry(connection->stream))
        return fail_by_stream(error);
    connection->writing_waits = size <= 0 && BIO_should_read(connection->stream);
    if (connection->sent > out->size / 2) {
        memmove(out->data, out->data + connection->sent, out->size - connection->sent);
        buffer_truncate(out, out->size - connection->sent);
        connection->sent = 0;
    }
    return true;
}

bool connection_work(struct connection *connection, struct error *error) {
    return read_replies(connection, error) && write_commands(connection, error); // reading may end a handshake
}
