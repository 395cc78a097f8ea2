#pragma once

#include "protocol/ipc/port_frames.h"
#include "sessions/sandbox/shim.h"

/* The gateway's end of one request about a jail's ports: see protocol/ipc/port_frames.h. It may
 * outlive the shim. */
struct port_call;

/* `request` is the header of REQUEST_CALL_PORT or REQUEST_LIST_PORTS. `on_change` runs from the
 * loop when there may be more to read, or room to write. It may free the call. */
struct port_call *port_call_new(struct event_base *loop, struct shim *shim,
                                struct frame_header request, void (*on_change)(void *context),
                                void *context, struct error *err);
void port_call_free(struct port_call *call);

/* Sends a copy. The caller bounds the queue, by waiting while the call is not writable. */
void port_call_write(struct port_call *call, struct bytes bytes);
bool port_call_is_writable(const struct port_call *call);

/* Whether the shim has said all that it will, so that writes are dropped. */
bool port_call_is_closed(const struct port_call *call);

/* The next frame, which lasts until the next read or the loop's next turn; false if none has come.
 * A shim that ends or breaks the rules gives a failure of PORT_SHIM_LOST. Not to read is to slow
 * the server down. */
bool port_call_read(struct port_call *call, struct port_frame *frame);
