#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/error.h"

enum {
    PREVIEW_MAX_DOMAIN_BYTES = 177 /* leaves room for PORT-ID.KEY. in a host name */
};

/* What a visitor must know to reach an E2B sandbox that is public. */
enum public_traffic {
    PUBLIC_BY_KEY, /* the key in its host names */
    PUBLIC_BY_ID,
    PUBLIC_NONE,
};

/* The config's keys about previews: see docs/previews.md. */
struct preview_options {
    char domain[PREVIEW_MAX_DOMAIN_BYTES + 1];
    bool is_https;
    bool has_fixed_port; /* otherwise links have the port by which their maker came */
    uint16_t port;       /* 0 for the scheme's own */
    enum public_traffic public_traffic;
};

bool preview_options_read(struct preview_options *options, const json_t *config, struct error *err);
