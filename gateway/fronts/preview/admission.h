#pragma once

#include "gateway/fronts/common/preview_address.h"

/* Who may visit a port's host name. */
struct admission {
    struct owner *caller; /* on whose behalf; borrowed */
    bool bears_token;
    int64_t link_expires_us;  /* 0 unless a link admitted it */
    const char *grant_in_url; /* if that is where the link's grant was */
};

/* Answers the request itself when it returns false. Only the holder of a token is told whether the
 * session exists. */
bool admission_decide(const struct previews *previews, struct http_request *request,
                      const struct preview_address *address, struct admission *admission);
