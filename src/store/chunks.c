#include "store/chunks.h"

#include <openssl/crypto.h>

#include "base/memory.h"

// Chunks under way: enough to fill 10 Gbit/s over 10 ms, and a bound on what either end buffers.
enum { FETCHES_PENDING = 16, WRITES_PENDING = 8 };

#define UNLISTED_SECONDS "600" // what a server leaves when it dies while writing

struct shared_key shared_key_of(const struct cipher *cipher, const char *suffix) {
    char hex[2 * LABEL_BYTES + 1];
    OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, cipher->label, LABEL_BYTES, '\0');
    struct shared_key key;
    key.size = (size_t)snprintf(key.data, sizeof key.data, "reprise1:%s%s", hex, suffix);
    return key;
}

static size_t count_chunks(const struct copy *copy) {
    return (size_t)((copy->record.bytes + CHUNK_BYTES - 1) / CHUNK_BYTES);
}

static struct shared_key chunk_key(const struct copy *copy, size_t number) {
    char suffix[22];
    snprintf(suffix, sizeof suffix, ":%zu", number);
    return shared_key_of(&copy->cipher, suffix);
}

// What chunk `number` has of a part of `size` bytes that starts at `start` in the record.
struct overlap {
    size_t offset, size;
};

static struct overlap overlap_of(size_t number, size_t start, size_t size) {
    size_t first = MAX(number * CHUNK_BYTES, start), end = MIN((number + 1) * CHUNK_BYTES, start + size);
    return first < end ? (struct overlap){first - start, end - first} : (struct overlap){0};
}

void chunks_send(struct session *session, const struct copy *copy, const char *verb, const char *argument,
                 struct receiver receiver) {
    for (size_t number = 0; number < count_chunks(copy); number++) {
        struct shared_key key = chunk_key(copy, number);
        struct text last = argument ? text_of(argument) : (struct text){0};
        session_send(session, &(struct valkey_command){{text_of(verb), shared_key_text(&key), last}}, receiver);
    }
}

void chunks_write(struct session *session, const struct copy *copy, const struct text *parts, size_t count,
                  _Atomic uint64_t *written) {
    struct buffer sealed = {0};
    for (size_t number = 0; number < count_chunks(copy) && session_wait(session, WRITES_PENDING); number++) {
        struct text shares[BLOCK_TOKENS];
        size_t used = 0;
        for (size_t i = 0, start = 0; i < count; start += parts[i++].size) {
            struct overlap overlap = overlap_of(number, start, parts[i].size);
            if (overlap.size)
                shares[used++] = (struct text){parts[i].data + overlap.offset, overlap.size};
        }
        buffer_truncate(&sealed, 0);
        cipher_seal(&copy->cipher, number, shares, used, &sealed);
        struct shared_key key = chunk_key(copy, number);
        struct valkey_command set = {
            {TEXT("SET"), shared_key_text(&key), buffer_text(&sealed), TEXT("EX"), TEXT(UNLISTED_SECONDS)}};
        session_send(session, &set, (struct receiver){0});
        *written += sealed.size;
    }
    buffer_free(&sealed);
}

static struct room room_in(struct blob *blob, size_t number, size_t start) {
    struct overlap overlap = overlap_of(number, start, blob ? blob->size : 0);
    return (struct room){overlap.size ? blob->data + overlap.offset : NULL, overlap.size};
}

static void take_chunk(void *context, size_t number, const redisReply *reply) {
    struct fetch *fetch = context;
    const struct copy *copy = fetch->copy;
    struct room rooms[] = {room_in(fetch->contents.data, number, 0),
                           room_in(fetch->contents.logits, number, copy->record.bytes - copy->logits_bytes)};
    struct text message = reply->type == REDIS_REPLY_STRING ? (struct text){reply->str, reply->len} : TEXT("");
    *fetch->read += message.size;
    if (cipher_open(&copy->cipher, number, message, rooms, COUNT_OF(rooms)))
        fetch->arrived += rooms[0].size + rooms[1].size;
    else
        fetch->damaged = true;
}

static bool reserve(struct blob **blob, uint64_t size) {
    return !size || (*blob = blob_new_resident(size));
}

void chunks_fetch(struct session *session, struct fetch *fetch) {
    const struct copy *copy = fetch->copy;
    if (session->error.kind || !reserve(&fetch->contents.data, copy->record.bytes - copy->logits_bytes) ||
        !reserve(&fetch->contents.logits, copy->logits_bytes))
        return;
    for (size_t number = 0; number < count_chunks(copy) && session_wait(session, FETCHES_PENDING); number++) {
        struct shared_key key = chunk_key(copy, number);
        session_send(session, &(struct valkey_command){{TEXT("GET"), shared_key_text(&key)}},
                     (struct receiver){take_chunk, fetch, number, false});
    }
}
