#pragma once

#include "protocol/egress/address.h"

enum egress_class {
    EGRESS_PUBLIC,
    EGRESS_UNSPECIFIED,
    EGRESS_LOOPBACK,
    EGRESS_PRIVATE,
    EGRESS_LINK_LOCAL,
    EGRESS_SHARED, /* carrier-grade NAT */
    EGRESS_MULTICAST,
    EGRESS_RESERVED, /* documentation, benchmarks, protocols, and all that is unassigned */
    EGRESS_OWN,      /* otherwise public, but this host's */
};

/* `own` holds this host's addresses. An IPv6 address that carries IPv4 (NAT64's well-known prefix,
 * 6to4, Teredo) takes the class of what it carries. The deprecated IPv4-compatible form is never
 * public. */
enum egress_class egress_classify(const struct egress_address *address,
                                  const struct egress_ranges *own);

/* For a sentence: "a loopback address". */
const char *egress_class_phrase(enum egress_class class);
