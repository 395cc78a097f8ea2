#pragma once

#include "gateway/fronts/common/previews.h"

enum {
    PREVIEW_KEY_DIGITS = 32
};

/* The host name of a session's port: PORT-ID.DOMAIN, or PORT-ID.KEY.DOMAIN. */
struct preview_address {
    uint16_t port;
    struct uuid id;
    char key[PREVIEW_KEY_DIGITS + 1]; /* in lower-case hex, or empty. Only a gate judges it */
};

/* A number from 1 to 65535, with no sign and no leading zero; otherwise 0. */
uint16_t preview_parse_port(struct bytes text);

/* `host` is a Host header, or a URL with its scheme. It may be NULL. */
bool preview_address_parse(const struct preview_options *options, const char *host,
                           struct preview_address *address);

/* DOMAIN, and the gateway's port unless it goes without saying. `request`, which may be NULL,
 * shows by which port clients come. The caller frees these. */
char *preview_domain(const struct previews *previews, const struct http_request *request);
char *preview_origin(const struct previews *previews, const struct http_request *request,
                     const struct preview_address *address);
