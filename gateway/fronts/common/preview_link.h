#pragma once

#include "gateway/fronts/common/link_grant.h"

/* A link to one port of a session. */

#define PREVIEW_GRANT_NAME "cellblock_preview" /* of the parameter, and of the cookie */

struct preview_wish {
    int64_t port;
    int64_t expires_s; /* 0 for the default */
    const char *path;  /* and any query and fragment; NULL for "/" */
};

/* A new {"url", "port", "expires_at"}. `previews` is NULL where no HTTP is served, which is an
 * ERROR_UNSUPPORTED. `request` is as for preview_domain. */
json_t *preview_link_new(struct previews *previews, const struct http_request *request,
                         const struct owner *caller, const char *session_id,
                         struct preview_wish wish, struct error *err);

/* Who made the grant, if it is genuine and for this port; otherwise NULL. It may have expired. */
struct owner *preview_link_check(const struct previews *previews, const struct record *record,
                                 uint16_t port, const char *grant, int64_t *expires_us);
