// One transfer at a time, on the calling thread.
#include "cli/download.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/size.h"

enum {
    CONNECT_SECONDS = 10,   // this is how long a start without a network waits before it uses the cache
    SILENCE_SECONDS = 20,   // then a transfer is taken for dead
    MOST_REDIRECTS = 10,    // the Hub uses two
    MOST_PAGE_MIB = 32,     // a page of 1,000 files is under 1 MiB
    RECEIVE_BYTES = 524288, // fewer system calls on a fast link
    LOG_SECONDS = 5,        // between lines of progress in a log
    REDRAWS_A_SECOND = 5,   // of the progress line on a terminal
};

struct transfer {
    const struct download *download;
    CURL *curl;          // owned
    struct error *error; // set by a callback that gives up
    struct buffer *body; // a page goes here,
    FILE *file;          // and a file here
    uint64_t size, held, resumed_at;
    double started, shown;
};

static long status_of(const struct transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static void show_progress(struct transfer *transfer) {
    double now = clock_now();
    bool terminal = isatty(STDERR_FILENO);
    if (!log_enabled(LOG_INFO) || now - transfer->shown < (terminal ? 1.0 / REDRAWS_A_SECOND : LOG_SECONDS))
        return;
    transfer->shown = now;
    double rate = (double)(transfer->held - transfer->resumed_at) / (now - transfer->started);
    char line[128];
    snprintf(line, sizeof line, "%.0f%%: %s of %s, %s/s", 100 * (double)transfer->held / (double)transfer->size,
             size_name(transfer->held).text, size_name(transfer->size).text, size_name((uint64_t)rate).text);
    if (terminal)
        log_progress("%s", line);
    else
        log_line(LOG_INFO, "%s", line);
}

static int on_progress(void *context, curl_off_t total, curl_off_t now, curl_off_t up_total, curl_off_t up_now) {
    (void)total, (void)now, (void)up_total, (void)up_now;
    struct transfer *transfer = context;
    if (transfer->file)
        show_progress(transfer);
    return *transfer->download->stop;
}

static bool receive_page(struct transfer *transfer, const char *data, size_t size) {
    buffer_append(transfer->body, data, size);
    return transfer->body->size <= (size_t)MOST_PAGE_MIB << 20 ||
           fail(transfer->error, ERROR_INVALID, "the reply is larger than %d MiB", MOST_PAGE_MIB);
}

static bool cannot_write(struct error *error) {
    return fail(error, ERROR_INTERNAL, "cannot write the download: %s", strerror(errno));
}

static bool receive_file(struct transfer *transfer, const char *data, size_t size) {
    if (transfer->resumed_at && status_of(transfer) != 206) { // the server ignored the range and starts over
        transfer->held = transfer->resumed_at = 0;
        if (ftruncate(fileno(transfer->file), 0) != 0)
            return cannot_write(transfer->error);
    }
    if (size > transfer->size - transfer->held)
        return fail(transfer->error, ERROR_INVALID, "the server sends more than the file's listed size");
    transfer->held += size;
    return fwrite(data, 1, size, transfer->file) == size || cannot_write(transfer->error);
}

static size_t on_data(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct transfer *transfer = context;
    return (transfer->file ? receive_file : receive_page)(transfer, data, size) ? size : 0;
}

static bool prepare(struct transfer *transfer) {
    CURL *curl = transfer->curl = curl_easy_init();
    if (!curl)
        return fail(transfer->error, ERROR_INTERNAL, "libcurl does not start");
    curl_easy_setopt(curl, CURLOPT_URL, transfer->download->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "reprise/" REPRISE_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_SECONDS);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    const char *authorities = getenv("SSL_CERT_FILE"); // as huggingface_hub does; libcurl itself does not read it
    if (authorities && *authorities)
        curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
    if (transfer->download->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, transfer->download->token);
    }
    return true;
}

static bool fail_with_status(const struct transfer *transfer) {
    long status = status_of(transfer);
    if (status == 401 || status == 403 || status == 404)
        return fail(transfer->error, ERROR_INVALID, "HTTP %ld: it does not exist, or it is private or gated and %s",
                    status, transfer->download->token ? "the token gives no access" : "needs --hf-token or HF_TOKEN");
    bool passing = status >= 500 || status == 408 || status == 429;
    return fail(transfer->error, passing ? ERROR_UNAVAILABLE : ERROR_INVALID, "the server answered HTTP %ld", status);
}

// Messages hold no address, since one can carry a password or a signature.
static bool perform(struct transfer *transfer) {
    transfer->error->kind = ERROR_NONE;
    transfer->started = transfer->shown = clock_now();
    CURLcode code = curl_easy_perform(transfer->curl);
    log_end_progress();
    if (code == CURLE_OK || transfer->error->kind != ERROR_NONE)
        return code == CURLE_OK;
    if (code == CURLE_HTTP_RETURNED_ERROR)
        return fail_with_status(transfer);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail(transfer->error, ERROR_INVALID,
                    "the server's certificate cannot be verified; SSL_CERT_FILE must name a PEM file of the "
                    "authorities to trust, or be unset to trust the system's");
    return fail(transfer->error, ERROR_UNAVAILABLE, "the transfer from the Hub failed: %s", curl_easy_strerror(code));
}

// From a header such as: Link: <ADDRESS>; rel="next"
static void find_next_page(CURL *curl, struct buffer *next) {
    struct curl_header *link;
    if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &link) != CURLHE_OK)
        return;
    const char *end = strstr(link->value, ">; rel=\"next\""), *start = end;
    while (start && start > link->value && start[-1] != '<')
        start--;
    if (end)
        buffer_append(next, start, (size_t)(end - start));
}

bool download_page(const struct download *download, struct buffer *body, struct buffer *next, struct error *error) {
    struct transfer transfer = {.download = download, .error = error, .body = body};
    bool ok = prepare(&transfer) && perform(&transfer);
    if (ok)
        find_next_page(transfer.curl, next);
    curl_easy_cleanup(transfer.curl);
    return ok;
}

static bool fetch_rest(struct transfer *transfer) {
    if (!prepare(transfer))
        return false;
    char range[32];
    snprintf(range, sizeof range, "%llu-", (unsigned long long)transfer->held);
    transfer->resumed_at = transfer->held;
    if (transfer->held) {
        log_line(LOG_INFO, "resuming after %s", size_name(transfer->held).text);
        curl_easy_setopt(transfer->curl, CURLOPT_RANGE, range);
    }
    return perform(transfer) &&
           (transfer->held == transfer->size || fail(transfer->error, ERROR_UNAVAILABLE, "the transfer ended early"));
}

static bool complete_file(struct transfer *transfer) {
    FILE *file = transfer->file;
    off_t held = lseek(fileno(file), 0, SEEK_END);
    transfer->held = held < 0 || (uint64_t)held > transfer->size ? 0 : (uint64_t)held;
    if (ftruncate(fileno(file), (off_t)transfer->held) != 0)
        return cannot_write(transfer->error);
    return (transfer->held == transfer->size || fetch_rest(transfer)) &&
           ((fflush(file) == 0 && fsync(fileno(file)) == 0) || cannot_write(transfer->error));
}

bool download_file(const struct download *download, const char *path, uint64_t size, struct error *error) {
    struct transfer transfer = {.download = download, .error = error, .file = fopen(path, "ab"), .size = size};
    if (!transfer.file)
        return fail(error, ERROR_INTERNAL, "cannot write %s: %s", path, strerror(errno));
    bool ok = complete_file(&transfer);
    curl_easy_cleanup(transfer.curl);
    fclose(transfer.file);
    return ok;
}
