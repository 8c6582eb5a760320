// Turns a request away while it is still arriving. evhttp has not handed it over yet, so the answer goes past evhttp,
// and the connection ends with it.
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "http/access.h"
#include "http/internal.h"

enum {
    KEYLESS_BYTES = 64 << 10, // of a body; a smaller one is read, and refused by its route
    LINGER_SECONDS = 5,       // of silence from a refused client
};

// The body is at once in llama-server's form and in Anthropic's.
static const struct {
    int status;
    const char *phrase, *type, *message;
} refusals[] = {
    [REFUSAL_KEY] = {401, "Unauthorized", "authentication_error", WRONG_KEY},
    [REFUSAL_HEAD] = {431, "Request Header Fields Too Large", "invalid_request_error", "The headers exceed 64 KiB"},
    [REFUSAL_BODY] = {413, "Content Too Large", "request_too_large", "The body exceeds 64 MiB"},
    [REFUSAL_SIZE_LINE] = {400, "Bad Request", "invalid_request_error", "A chunk's size line exceeds 1024 bytes"},
    [REFUSAL_BACKLOG] = {503, "Service Unavailable", "unavailable_error", "Too many bytes of requests are waiting"},
};

static void discard(struct bufferevent *stream, void *connection) {
    (void)connection;
    struct evbuffer *input = bufferevent_get_input(stream);
    evbuffer_drain(input, evbuffer_get_length(input));
}

static void hang_up(struct bufferevent *stream, void *connection) {
    (void)stream;
    evhttp_connection_free(connection);
}

static void hang_up_on_event(struct bufferevent *stream, short what, void *connection) {
    (void)what;
    hang_up(stream, connection);
}

static void write_refusal(const struct intake *intake, enum refusal refusal, struct evbuffer *out) {
    int status = refusals[refusal].status;
    struct buffer body = {0};
    buffer_printf(&body, "{\"type\":\"error\",\"error\":{\"code\":%d,\"message\":\"%s\",\"type\":\"%s\"}}", status,
                  refusals[refusal].message, refusals[refusal].type);
    evbuffer_add_printf(out, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n%s", status,
                        refusals[refusal].phrase, body.size, refusal == REFUSAL_BACKLOG ? "Retry-After: 5\r\n" : "");
    const char *origin = framing_header(&intake->framing, "Origin");
    if (origin && !strchr(origin, '\r') &&
        access_origin_allowed(intake->options, origin, framing_header(&intake->framing, "Host")))
        evbuffer_add_printf(out, "Access-Control-Allow-Origin: %s\r\nAccess-Control-Allow-Credentials: true\r\n",
                            origin);
    evbuffer_add_printf(out, "Connection: close\r\n\r\n%s", body.data);
    buffer_free(&body);
}

// Many clients read nothing until they have sent everything, so what still comes is thrown away. That is not done if
// the aim is to free what evhttp holds.
void intake_refuse(struct intake *intake, enum refusal refusal) {
    struct bufferevent *stream = evhttp_connection_get_bufferevent(intake->connection);
    struct timeval linger = {.tv_sec = LINGER_SECONDS};
    intake->refused = true;
    log_line(LOG_INFO, "%d to a request that was still arriving: %s", refusals[refusal].status,
             refusals[refusal].message);
    bufferevent_setcb(stream, discard, refusal == REFUSAL_BACKLOG ? hang_up : NULL, hang_up_on_event,
                      intake->connection);
    bufferevent_set_timeouts(stream, &linger, &linger);
    write_refusal(intake, refusal, bufferevent_get_output(stream));
    bufferevent_enable(stream, EV_READ | EV_WRITE);
}

static enum refusal judge(struct intake *intake) {
    const struct framing *framing = &intake->framing;
    if (framing->part == FRAMING_LONG_HEAD)
        return REFUSAL_HEAD;
    if (framing->part == FRAMING_LONG_SIZE_LINE)
        return REFUSAL_SIZE_LINE;
    if (intake->options->api_keys.count && !intake->has_key &&
        MAX(framing->announced, framing->arrived) > KEYLESS_BYTES) {
        intake->has_key = access_find_key(intake->options, framing_header(framing, "Authorization"),
                                          framing_header(framing, "X-Api-Key"));
        if (!intake->has_key)
            return REFUSAL_KEY;
    }
    return framing->announced > MAX_BODY_BYTES ? REFUSAL_BODY : REFUSAL_NONE;
}

// Of the last `count` bytes of `input`. Finding a place takes a walk over all before it, which skipping spares.
static void watch(struct intake *intake, struct evbuffer *input, size_t count) {
    while (count -= framing_skip(&intake->framing, count)) {
        struct evbuffer_ptr place;
        struct evbuffer_iovec piece;
        evbuffer_ptr_set(input, &place, evbuffer_get_length(input) - count, EVBUFFER_PTR_SET);
        evbuffer_peek(input, 1, &place, &piece, 1);
        framing_read(&intake->framing, (struct text){piece.iov_base, piece.iov_len});
        count -= piece.iov_len;
    }
}

void intake_read(struct intake *intake, struct evbuffer *input, size_t added) {
    if (intake->refused || !added)
        return;
    watch(intake, input, added);
    enum refusal refusal = judge(intake);
    if (refusal != REFUSAL_NONE)
        intake_refuse(intake, refusal);
}

// What was sent early is judged with the next bytes, since evhttp is about to set its own callbacks.
void intake_restart(struct intake *intake) {
    struct evbuffer *input = bufferevent_get_input(evhttp_connection_get_bufferevent(intake->connection));
    framing_free(&intake->framing);
    intake->has_key = false;
    watch(intake, input, evbuffer_get_length(input));
}
