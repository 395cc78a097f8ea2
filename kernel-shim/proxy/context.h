#pragma once

#include <event2/event.h>

#include "kernel-shim/proxy/reporter.h"
#include "kernel-shim/proxy/resolver.h"
#include "kernel-shim/proxy/tls.h"
#include "protocol/egress/control.h"
#include "protocol/egress/secrets.h"
#include "protocol/egress/upstream.h"

/* What all connections share. It lives as long as the process. */
struct proxy_context {
    struct event_base *base;
    struct proxy_resolver *resolver;
    struct proxy_reporter *reporter;
    struct egress_settings settings;
    struct egress_policy policy; /* replaced in place, so read it afresh in each callback */
    struct egress_ranges own_addresses;
    struct egress_upstream upstream;
    struct egress_secrets secrets;
    struct proxy_tls *tls; /* NULL if there are no secrets */
};
