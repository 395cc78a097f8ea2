#pragma once

#include "protocol/egress/address.h"

enum {
    EGRESS_MAX_NAME_BYTES = 253
};

/* A name or an address. Equal hosts have equal `text`: a name is in lower case with no trailing
 * dot, and IPv6 is in its short form, in brackets. It is safe in a header, a URL and a log. */
struct egress_host {
    char text[EGRESS_MAX_NAME_BYTES + 1];
    bool is_address;
    struct egress_address address;
};

/* Where a client asks to go. */
struct egress_target {
    struct egress_host host;
    uint16_t port;
};

/* Failures here are ERROR_INVALID, and do not quote the text. */

/* A name has ASCII letters, digits, '-' and '_' between its dots. One that ends in a number must
 * be an IPv4 address in the usual form: 2130706433, 0x7f.1, 0177.0.0.1 and 127.1 are errors, since
 * programs disagree on what they mean. */
bool egress_host_parse(struct bytes text, struct egress_host *host, struct error *err);

/* From 1 to 65535. */
bool egress_port_parse(struct bytes text, uint16_t *port, struct error *err);

/* Cuts HOST[:PORT] in two. `port->data` is NULL when there is no port. */
void egress_target_split(struct bytes text, struct bytes *host, struct bytes *port);

/* Parses HOST[:PORT]. With 0 for `default_port`, the port is required. */
bool egress_target_parse(struct bytes text, uint16_t default_port, struct egress_target *target,
                         struct error *err);
