#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "protocol/base/error.h"

/* A listening socket. */
struct listener;

/* `address` is HOST:PORT, [IPV6]:PORT or unix:PATH. `on_accept` takes over a descriptor that does
 * not block, and must not free the listener. With `is_last`, the process has no other left: refuse
 * that client, since the next must wait until it has gone. */
struct listener *listener_new(struct event_base *loop, const char *address,
                              void (*on_accept)(int fd, bool is_last, void *context), void *context,
                              struct error *err);

/* Also removes a unix socket's file, unless it was replaced meanwhile. */
void listener_free(struct listener *listener);

/* As it was given, but with the port that was bound. */
const char *listener_address(const struct listener *listener);
bool listener_is_local(const struct listener *listener);
