#pragma once

#include "gateway/fronts/common/previews.h"

/* A link is a URL with a *grant* in its query: EXPIRY.SIGNATURE.NAME. The signature covers the
 * session, the subject, the expiry and the token of that name, and is keyed by the session. So
 * nothing is stored for each link, and it ends with that token, or when the session's key is
 * dropped. A subject is a port's number, or a file's absolute path. */

enum {
    LINK_DEFAULT_EXPIRY_S = 3600,
    LINK_LONGEST_EXPIRY_S = 7 * 86400,
};

/* The moment that lies `expires_s` ahead, as a grant can hold it. */
int64_t link_grant_expiry_us(int64_t expires_s);

/* The session must have its key: see ops_grant_port. The caller frees the result. */
char *link_grant_write(const struct previews *previews, const struct record *record,
                       const char *subject, int64_t expires_us, const struct owner *maker,
                       struct error *err);

/* Who made the grant, if it is genuine and for this subject; otherwise NULL. It may have expired.
 */
struct owner *link_grant_check(const struct previews *previews, const struct record *record,
                               const char *subject, const char *grant, int64_t *expires_us);
