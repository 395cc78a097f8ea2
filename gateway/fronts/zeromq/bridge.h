#pragma once

#include "protocol/jupyter/connection_file.h"
#include "sessions/kernel/public.h"

/* Offers a jailed kernel on the five sockets of a connection file, as though it were the kernel. */
struct bridge;

/* Binds the sockets. Requests wait in them until the loop runs. `on_finish` runs when a client
 * has asked for a shutdown, or when the kernel has ended; restarting it is the client's job. */
struct bridge *bridge_new(struct event_base *loop, const struct connection_file *connection,
                          struct kernel *kernel, void (*on_finish)(bool asked, void *context),
                          void *context, struct error *err);

/* Waits a moment for the last messages to leave. */
void bridge_free(struct bridge *bridge);

void bridge_interrupt(struct bridge *bridge);
