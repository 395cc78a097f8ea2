#pragma once

#include "kernel-shim/proxy/context.h"

/* Acknowledges the first policy, `serial`, then serves EGRESS_LISTENER_FD and EGRESS_CONTROL_FD
 * until it is time to exit. Neither may block. After a failure connections may still be open, and
 * the process must exit. */
bool proxy_server_run(struct proxy_context *context, int64_t serial, struct error *err);
