#pragma once

#include "protocol/egress/address.h"

/* Finds the addresses that the text of a hosts file gives `name`, in the file's order, and returns
 * how many. Lines that make no sense are passed over. */
size_t proxy_hosts_find(struct bytes text, const char *name, struct egress_address *addresses,
                        size_t capacity);
