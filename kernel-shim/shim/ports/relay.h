#pragma once

#include <event2/event.h>

#include "protocol/ipc/port_frames.h"

/* Carries one request from the gateway to a server on the jail's loopback, and its response back,
 * each no faster than it is taken. It frees itself.
 *
 * Takes over `gateway`, a socket that does not block. It adds one to `*count` while it lasts. */
void port_relay_start(struct event_base *loop, int gateway, uint16_t port,
                      enum port_request_kind request, size_t *count);
