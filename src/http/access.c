#include "http/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

// Desktop programs built on a browser send these, and no web page can.
static const char *const desktop_schemes[] = {"app://", "tauri://", "vscode-file://", "vscode-webview://"};

static bool same_but_for_case(struct text a, struct text b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

// What follows `prefix`, in any letter case, or NULL.
static const char *after(const char *string, const char *prefix) {
    return string && strncasecmp(string, prefix, strlen(prefix)) == 0 ? string + strlen(prefix) : NULL;
}

// Digests are compared, so that a key's length stays secret too.
static const char *match_key(struct string_list keys, const char *header) {
    if (!header)
        return NULL;
    struct text presented = text_trim(text_of(header));
    unsigned char given[SHA256_DIGEST_LENGTH];
    unsigned char known[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)presented.data, presented.size, given);
    const char *found = NULL;
    for (int i = 0; i < keys.count; i++) {
        SHA256((const unsigned char *)keys.items[i], strlen(keys.items[i]), known);
        if (CRYPTO_memcmp(given, known, sizeof given) == 0)
            found = keys.items[i];
    }
    return found;
}

const char *access_find_key(const struct http_options *options, const char *authorization, const char *api_key) {
    const char *bearer = after(authorization, "Bearer ");
    const char *key = match_key(options->api_keys, bearer ? bearer : authorization);
    return key ? key : match_key(options->api_keys, api_key);
}

// "name" of "name:80", and "::1" of "[::1]:80" or of "::1". Anything else after the name stays, and matches nothing.
static struct text without_port(const char *authority) {
    struct text name = text_of(authority);
    const char *colon = strrchr(authority, ':');
    bool has_port = colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0' &&
                    (colon == strchr(authority, ':') || colon[-1] == ']');
    if (has_port)
        name.size = (size_t)(colon - authority);
    if (text_starts_with(name, TEXT("[")) && text_ends_with(name, TEXT("]")))
        return text_slice(name, 1, name.size - 1);
    return name;
}

enum name_kind { NAME_OTHER, NAME_ADDRESS, NAME_LOOPBACK };

static enum name_kind kind_of(struct text name) {
    char string[INET6_ADDRSTRLEN];
    if (name.size >= sizeof string)
        return NAME_OTHER;
    snprintf(string, sizeof string, "%.*s", (int)name.size, name.data);
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, string, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? NAME_LOOPBACK : NAME_ADDRESS;
    if (inet_pton(AF_INET6, string, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) ? NAME_LOOPBACK : NAME_ADDRESS;
    return strcasecmp(string, "localhost") == 0 ? NAME_LOOPBACK : NAME_OTHER;
}

static bool origin_listed(struct string_list origins, const char *origin) {
    for (int i = 0; i < origins.count; i++) {
        struct text listed = text_trim(text_of(origins.items[i]));
        if (text_ends_with(listed, TEXT("/"))) // as it is copied from an address bar
            listed.size--;
        if (text_equal(listed, TEXT("*")) || same_but_for_case(listed, text_of(origin)))
            return true;
    }
    return false;
}

bool access_origin_allowed(const struct http_options *options, const char *origin, const char *host) {
    if (origin_listed(options->cors_origins, origin))
        return true;
    for (size_t i = 0; i < COUNT_OF(desktop_schemes); i++)
        if (after(origin, desktop_schemes[i]))
            return true;
    const char *authority = after(origin, "http://");
    if (!authority)
        authority = after(origin, "https://");
    if (!authority)
        return false;
    // A page that has rebound its own name to this machine also looks like the server's own, but it has no key.
    bool own = host && strcasecmp(authority, host) == 0;
    return kind_of(without_port(authority)) == NAME_LOOPBACK ||
           (own && (options->api_keys.count > 0 || !access_may_be_rebound(options, host)));
}

static bool host_listed(struct string_list hosts, struct text name) {
    for (int i = 0; i < hosts.count; i++)
        if (strcmp(hosts.items[i], "*") == 0 || same_but_for_case(without_port(hosts.items[i]), name))
            return true;
    return false;
}

bool access_host_allowed(const struct http_options *options, const char *host) {
    struct text name = without_port(host);
    return kind_of(name) == NAME_LOOPBACK || host_listed(options->allowed_hosts, name) ||
           host_listed(options->hosts, name);
}

bool access_may_be_rebound(const struct http_options *options, const char *host) {
    return kind_of(without_port(host)) == NAME_OTHER && !access_host_allowed(options, host);
}
