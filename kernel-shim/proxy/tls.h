#pragma once

#include <openssl/ssl.h>

#include "protocol/egress/target.h"

/* Both sides of TLS, for the hosts of secrets. It lives as long as the process. */
struct proxy_tls;

/* Reads the system's roots, and those in `ca_file` unless that is NULL. It needs no file
 * afterwards. */
struct proxy_tls *proxy_tls_new(const char *certificate, const char *key, const char *ca_file,
                                struct error *err);

/* Each returns a new connection with no socket, or NULL. The first stands in for `host`. The second
 * fails its handshake unless its peer proves to be `host`. Both speak only HTTP/1.1. */
SSL *proxy_tls_serve(const struct proxy_tls *tls, const struct egress_host *host);
SSL *proxy_tls_connect(const struct proxy_tls *tls, const struct egress_host *host);
