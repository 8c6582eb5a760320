// Loads the key and the certificate for HTTPS, and says what is wrong with a file that OpenSSL cannot read.
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "http/internal.h"

enum { INSPECTED_BYTES = 16 << 10 }; // more than one PEM block takes

static bool holds(struct text text, const char *part) {
    return text_find(text, text_of(part), 0) != TEXT_NOT_FOUND;
}

// Or NULL. OpenSSL's own words for these are "unsupported", "no start line" and "processing error".
static const char *flaw_of_pem(struct text pem) {
    if (memchr(pem.data, 0, pem.size))
        return "it is DER or UTF-16; save it as PEM text in UTF-8";
    if (holds(pem, "ENCRYPTED"))
        return "it needs a passphrase; remove that with `openssl pkey`";
    if (holds(pem, "\r") && !holds(pem, "\r\n"))
        return "its lines end in CR; save it with LF or CRLF";
    size_t begin = text_find(pem, TEXT("-----BEGIN"), 0), end = text_find(pem, TEXT("-----END"), begin);
    struct text block = end == TEXT_NOT_FOUND ? TEXT("") : text_slice(pem, begin, end);
    return holds(block, "\n\n") || holds(block, "\n\r\n") ? "it has blank lines between BEGIN and END" : NULL;
}

static const char *flaw_of_file(const char *path) {
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rb") : NULL; // a pipe could block
    if (!file)
        return NULL;
    char start[INSPECTED_BYTES];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return flaw_of_pem((struct text){start, size});
}

static bool tls_failure(const char *flag, const char *path, struct error *error) {
    unsigned long code = ERR_get_error();
    bool was_parsed = ERR_GET_LIB(code) == ERR_LIB_X509 || ERR_GET_LIB(code) == ERR_LIB_SSL;
    const char *reason = was_parsed ? NULL : flaw_of_file(path);
    if (!reason)
        reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return fail(error, ERROR_INVALID, "%s: cannot use %s: %s", flag, path, reason ? reason : "not a PEM file");
}

bool tls_set_up(struct http_server *server, struct error *error) {
    const char *key = server->options.ssl_key_file;
    const char *certificate = server->options.ssl_cert_file;
    if (!key && !certificate)
        return true;
    if (!key || !certificate)
        return fail(error, ERROR_INVALID, "--ssl-key-file and --ssl-cert-file must be given together");
    server->tls = SSL_CTX_new(TLS_server_method());
    if (!server->tls)
        return fail(error, ERROR_INTERNAL, "cannot start OpenSSL");
    SSL_CTX_set_min_proto_version(server->tls, TLS1_2_VERSION);
    if (SSL_CTX_use_certificate_chain_file(server->tls, certificate) != 1)
        return tls_failure("--ssl-cert-file", certificate, error);
    if (SSL_CTX_use_PrivateKey_file(server->tls, key, SSL_FILETYPE_PEM) != 1 || !SSL_CTX_check_private_key(server->tls))
        return tls_failure("--ssl-key-file", key, error);
    return true;
}
