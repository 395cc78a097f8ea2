#pragma once

#include <netinet/in.h>
#include <stdint.h>

#include "protocol/base/bytes.h"
#include "protocol/base/error.h"

/* An IP address. IPv4 is held in its mapped form, so ::ffff:10.0.0.1 and 10.0.0.1 are one value. */
struct egress_address {
    uint8_t bytes[16];
};

struct egress_address_text {
    char text[INET6_ADDRSTRLEN];
};

union egress_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Accepts four decimal numbers without leading zeros, or IPv6 without brackets or a zone. */
bool egress_address_parse(struct bytes text, struct egress_address *address);
struct egress_address_text egress_address_format(const struct egress_address *address);

bool egress_address_is_v4(const struct egress_address *address);

/* Unlike EGRESS_LOOPBACK, not for an address that only carries one: packets to that do leave. */
bool egress_address_is_loopback(const struct egress_address *address);

struct egress_address egress_address_from_v4(const uint8_t bytes[4]);

/* False for NULL, and for families other than IPv4 and IPv6. */
bool egress_address_from_sockaddr(const struct sockaddr *from, struct egress_address *address);

/* Returns the length of what it wrote. */
socklen_t egress_address_to_sockaddr(const struct egress_address *address, uint16_t port,
                                     union egress_sockaddr *out);

/* The addresses of one family that share their first `bits` with `base`. An IPv4 range counts the
 * 96 bits of the mapped form too. */
struct egress_range {
    struct egress_address base;
    unsigned bits;
};

/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool egress_range_holds(const struct egress_range *range, const struct egress_address *address);

/* Starts as {0}. */
struct egress_ranges {
    struct egress_range *items;
    size_t count;
};

enum {
    EGRESS_MAX_RANGES = 256
};

/* Adds "10.1.2.3", "10.0.0.0/8" or "fd00::/8". Anything else, a base with bits set past the prefix
 * and one range more than EGRESS_MAX_RANGES are each an ERROR_INVALID that quotes `text`. */
bool egress_ranges_add(struct egress_ranges *ranges, const char *text, struct error *err);

/* Adds the addresses that this host's interfaces have now, however many there are. */
bool egress_ranges_add_interfaces(struct egress_ranges *ranges, struct error *err);

bool egress_ranges_hold(const struct egress_ranges *ranges, const struct egress_address *address);

/* Text that egress_ranges_add accepts. The caller frees it. */
char *egress_range_format(const struct egress_range *range);

void egress_ranges_clear(struct egress_ranges *ranges);
