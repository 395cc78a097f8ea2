#pragma once

#include <openssl/x509.h>

#include "protocol/base/buffer.h"
#include "protocol/egress/target.h"

/* A certificate authority for one session. The gateway makes it, the jail trusts its certificate,
 * and the proxy uses its key to stand in for the hosts of the session's secrets. */
struct egress_authority;

/* Appends the PEM text of a new one's two halves. */
bool egress_authority_make(struct buffer *certificate, struct buffer *key, struct error *err);

struct egress_authority *egress_authority_load(const char *certificate, const char *key,
                                               struct error *err);
void egress_authority_free(struct egress_authority *authority);

/* A new certificate for `host`, or NULL. Its key is egress_authority_host_key, which is lent. */
X509 *egress_authority_issue(const struct egress_authority *authority,
                             const struct egress_host *host);
EVP_PKEY *egress_authority_host_key(const struct egress_authority *authority);
