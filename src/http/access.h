// Who may ask what: keys, web origins and host names. Pure functions of the options and one header each.
#pragma once

#include "http/http.h"

// The configured key that one of the two headers presents, or NULL. Either header may be NULL.
// The time taken says nothing of how much of a key was right.
const char *access_find_key(const struct http_options *options, const char *authorization, const char *api_key);

// May a page from `origin` call the server that it knows as `host` (NULL if the request names none)?
bool access_origin_allowed(const struct http_options *options, const char *origin, const char *host);

// Is `host` a name of this machine, or an allowed one? A page that rebinds its own name to loopback fails this.
bool access_host_allowed(const struct http_options *options, const char *host);

// Whether `host` is a name that a web site could own, and have pointed at this machine.
bool access_may_be_rebound(const struct http_options *options, const char *host);
