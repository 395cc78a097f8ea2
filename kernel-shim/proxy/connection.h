#pragma once

#include "kernel-shim/proxy/context.h"

/* One client, from its request's first byte to the relay's last. */
struct proxy_connection;

/* Takes `client_fd`, which must not block. The connection frees itself when it is over, and then
 * calls `closed`; never from within this call. */
struct proxy_connection *proxy_connection_new(const struct proxy_context *context, int client_fd,
                                              void (*closed)(void *owner), void *owner);

/* Checks it against a policy that has changed. If that refuses it, its origin gets no more bytes,
 * and `closed` may run before this returns. */
void proxy_connection_review(struct proxy_connection *connection);
