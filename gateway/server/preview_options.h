#pragma once

#include <jansson.h>
#include <stdint.h>

#include "protocol/base/error.h"

enum {
    PREVIEW_MAX_DOMAIN_BYTES = 210 /* leaves room for PORT-ID. in a host name */
};

/* The config's keys about previews: see docs/previews.md. */
struct preview_options {
    char domain[PREVIEW_MAX_DOMAIN_BYTES + 1];
    bool is_https;
    bool has_fixed_port; /* otherwise links have the port by which their maker came */
    uint16_t port;       /* 0 for the scheme's own */
    bool e2b_may_be_public;
};

bool preview_options_read(struct preview_options *options, const json_t *config, struct error *err);
