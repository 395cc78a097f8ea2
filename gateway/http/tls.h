#pragma once

#include <openssl/types.h>

#include "protocol/base/error.h"

/* A server's context for TLS 1.2 and later, from PEM files. Release it with SSL_CTX_free; streams
 * keep their own reference. */
SSL_CTX *tls_context_new(const char *cert_path, const char *key_path, struct error *err);
