#include "cli/cache_url.h"

#include <curl/curl.h>
#include <stdlib.h>

#include "base/arena_printf.h"

enum { DEFAULT_PORT = 6379, HOST_LENGTH_MAX = 253, SECRET_LENGTH_MIN = 16 };

// NULL if it is missing or empty.
static const char *part_of(CURLU *url, CURLUPart part, struct arena *arena) {
    char *found = NULL;
    curl_url_get(url, part, &found, part == CURLUPART_SCHEME || part == CURLUPART_PORT ? 0 : CURLU_URLDECODE);
    const char *copy = found && *found ? arena_printf(arena, "%s", found) : NULL;
    curl_free(found);
    return copy;
}

static bool is_either(const char *word, const char *first, const char *second) {
    return word && (strcmp(word, first) == 0 || strcmp(word, second) == 0);
}

static bool read_parts(CURLU *url, struct arena *arena, struct shared_options *options) {
    const char *scheme = part_of(url, CURLUPART_SCHEME, arena), *port = part_of(url, CURLUPART_PORT, arena);
    const char *path = part_of(url, CURLUPART_PATH, arena);
    const char *host = part_of(url, CURLUPART_HOST, arena);
    if (!host || !path || part_of(url, CURLUPART_QUERY, arena) || part_of(url, CURLUPART_FRAGMENT, arena))
        return false;
    if (*host == '[')
        host = arena_printf(arena, "%.*s", (int)strlen(host) - 2, host + 1);
    const char *database = path + 1;
    *options = (struct shared_options){
        .host = host,
        .port = port ? (int)strtol(port, NULL, 10) : DEFAULT_PORT,
        .tls = is_either(scheme, "valkeys", "rediss"),
        .user = part_of(url, CURLUPART_USER, arena),
        .password = part_of(url, CURLUPART_PASSWORD, arena),
        .database = database[strspn(database, "0")] ? database : NULL,
    };
    return (options->tls || is_either(scheme, "valkey", "redis")) && strlen(host) <= HOST_LENGTH_MAX && options->port &&
           (options->password || !options->user) && !database[strspn(database, "0123456789")];
}

bool cache_url_read(const char *url, const char *secret, struct arena *arena, struct shared_options *options,
                    struct error *error) {
    CURLU *parsed = curl_url();
    bool valid = curl_url_set(parsed, CURLUPART_URL, url, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK &&
                 read_parts(parsed, arena, options);
    curl_url_cleanup(parsed);
    if (!valid)
        return fail(error, ERROR_INVALID,
                    "--cache-url must be valkey://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or valkeys:// for TLS, "
                    "with any punctuation in the password percent-encoded");
    if (!secret || strlen(secret) < SECRET_LENGTH_MIN)
        return fail(error, ERROR_INVALID,
                    "--cache-url needs REPRISE_CACHE_SECRET, the same on every server and of at least %d characters; "
                    "`openssl rand -hex 32` makes one",
                    SECRET_LENGTH_MIN);
    options->secret = secret;
    return true;
}
